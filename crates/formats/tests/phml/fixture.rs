//! Writes PHML from a short notation, with each quantity and edge on a line of its own.

use blastema_diagnostics::Problems;
use blastema_formats::Loaded;
use blastema_model::Model;

/// MathML from prefix notation: `(plus x 1)`. Capitalised functions are symbols, and `(d x)` is a derivative.
pub fn math(formula: &str) -> String {
    let spaced = formula.replace('(', " ( ").replace(')', " ) ");
    let mut words = spaced.split_whitespace();
    let (mut text, mut open) = (String::new(), Vec::new());
    while let Some(word) = words.next() {
        text += &match word {
            "(" => {
                let head = words.next().unwrap();
                let is_container =
                    matches!(head, "piecewise" | "piece" | "otherwise" | "vector" | "matrix" | "matrixrow");
                open.push(if is_container { head } else { "apply" });
                match head {
                    _ if is_container => format!("<{head}>"),
                    "d" => "<apply><diff/><bvar><ci>time</ci></bvar>".to_owned(),
                    _ if head.starts_with(char::is_uppercase)
                        || head.contains('_')
                        || matches!(head, "is" | "differential") =>
                    {
                        format!("<apply><csymbol> {head} </csymbol>")
                    }
                    _ => format!("<apply><{head}/>"),
                }
            }
            ")" => format!("</{}>", open.pop().unwrap()),
            _ if word.parse::<f64>().is_ok() => format!("<cn>{word}</cn>"),
            _ => format!("<ci>{word}</ci>"),
        };
    }
    format!("<math>{text}</math>")
}

pub fn equation(left: &str, right: &str) -> String {
    format!("<definition>{}</definition>", math(&format!("(eq {left} {right})")))
}

/// Each case is a condition, which may be empty, and a right side.
pub fn cases(left: &str, cases: &[(&str, &str)]) -> String {
    let case = |(condition, right): &(&str, &str)| {
        format!("<case><condition>{}</condition>{}</case>", math(condition), equation(left, right))
    };
    format!("<definition><case-set>{}</case-set></definition>", cases.iter().map(case).collect::<String>())
}

#[derive(Clone)]
pub struct Quantity {
    kind: String,
    name: String,
    implementation: String,
    other: String,
}

pub fn quantity(kind: &str, name: &str, implementation: &str) -> Quantity {
    Quantity { kind: kind.into(), name: name.into(), implementation: implementation.into(), other: String::new() }
}

pub fn state(name: &str, initial: &str, rate: &str) -> Quantity {
    quantity("state", name, &equation(&format!("(d {name})"), rate)).starting(initial)
}

pub fn variable(name: &str, value: &str) -> Quantity {
    quantity("variable-parameter", name, &equation(name, value))
}

pub fn constant(name: &str, value: &str) -> Quantity {
    quantity("static-parameter", name, &equation(name, value))
}

/// Reads the port whose id is its own place in the module, from 1.
pub fn input(name: &str) -> Quantity {
    quantity("variable-parameter", name, r#"<definition type="assign"><reference port-id="OWN"/></definition>"#)
}

impl Quantity {
    pub fn with(mut self, element: &str) -> Self {
        self.other += element;
        self
    }

    pub fn starting(self, initial: &str) -> Self {
        let definition = equation(&self.name, initial);
        self.with(&format!("<initial-value>{definition}</initial-value>"))
    }

    /// One column makes a vector.
    pub fn sized(self, rows: u32, columns: u32) -> Self {
        let kind = if columns == 1 { "vector" } else { "matrix" };
        self.with(&format!("<dimension type='{kind}'><col>{columns}</col><row>{rows}</row></dimension>"))
    }

    pub fn of_type(self, kind: &str) -> Self {
        Self { kind: kind.into(), ..self }
    }

    pub fn assigned(self, order: &str, definition: &str) -> Self {
        self.extra(&format!(r#"type="instantaneous" order="{order}""#), definition)
    }

    pub fn reduced(self, reduction: &str) -> Self {
        let definition = format!(r#"<definition type="reduction" sub-type="{reduction}"/>"#);
        self.extra(r#"type="multiple-input-assignment""#, &definition)
    }

    fn extra(mut self, attributes: &str, definition: &str) -> Self {
        self.implementation += &format!("<extra-implementation {attributes}>{definition}</extra-implementation>");
        self
    }
}

#[derive(Clone, Default)]
pub struct File {
    /// Further children of the root.
    pub sections: String,
    pub modules: Vec<String>,
    pub edges: Vec<String>,
    templates: String,
    instances: String,
}

impl File {
    pub fn of(quantities: &[Quantity]) -> Self {
        let mut file = Self::default();
        file.module("m", quantities);
        file
    }

    /// `path` is `id`, or `capsule/id`, with `*` in front inside a template. The name is the id up to any `#`.
    /// Port n belongs to the nth quantity, from 1. A module without quantities is a capsule with two ports.
    pub fn module(&mut self, path: &str, quantities: &[Quantity]) -> &mut Self {
        let (is_template, path) = (path.starts_with('*'), path.trim_start_matches('*'));
        let (parent, id) = path.split_once('/').unwrap_or(("", path));
        let (mut ports, mut body) = (String::new(), String::new());
        for (n, Quantity { kind, name, implementation, other }) in (1..).zip(quantities) {
            let direction = if implementation.contains("OWN") { "in" } else { "out" };
            ports += &format!(r#"<port port-id="{n}" direction="{direction}" ref-physical-quantity-id="{n}"/>"#);
            body += &format!(
                "\n<physical-quantity physical-quantity-id='{n}' type='{kind}'><name> {name} </name>{other}\
                 <implementation>{}</implementation></physical-quantity>",
                implementation.replace("OWN", &n.to_string())
            );
        }
        let kind = if quantities.is_empty() { "capsule" } else { "functional-unit" };
        if quantities.is_empty() {
            ports = r#"<port port-id="1" direction="in"/><port port-id="2" direction="out"/>"#.into();
        }
        let name = id.split('#').next().unwrap();
        self.modules.push(format!(
            "\n<module module-id='{id}' type='{kind}'><property><name>{name}</name>\
             <capsulation><capsulated-by module-id='{parent}'/></capsulation><template state='{is_template}'/></property>\
             <port-set>{ports}</port-set><physical-quantity-set>{body}</physical-quantity-set></module>"
        ));
        if is_template && parent.is_empty() {
            self.templates += &format!("<template template-id='{id}' ref-module-id='{id}'/>");
        }
        self
    }

    /// Each end is `module:port`.
    pub fn edge(&mut self, tail: &str, head: &str) -> &mut Self {
        let end = |end: &str| format!("module-id='{}'", end.replace(':', "' port-id='"));
        self.edges.push(format!("\n<edge type='functional'><tail {}/><head {}/></edge>", end(tail), end(head)));
        self
    }

    /// `id` may end in `=label`. An override is a module, the place of a quantity in it and a definition.
    pub fn instance(&mut self, id: &str, template: &str, overrides: &[(&str, u32, String)]) -> &mut Self {
        let target = |(module, quantity, definition): &(&str, u32, String)| {
            format!(
                "<target-module module-id='{module}'><target-physical-quantity-set>\
                 <target-physical-quantity physical-quantity-id='{quantity}'><initial-value>{definition}</initial-value>\
                 </target-physical-quantity></target-physical-quantity-set></target-module>"
            )
        };
        self.instances += &format!(
            "\n<instance module-id='{}'><instance-of template-id='{template}'/>\
             <target-module-set>{}</target-module-set></instance>",
            id.replace('=', "' label='"),
            overrides.iter().map(target).collect::<String>()
        );
        self
    }

    pub fn text(&self) -> String {
        let Self { sections, modules, edges, templates, instances } = self;
        format!(
            "<insilico-model xmlns='http://www.physiome.jp/ns/insilicoml'>{sections}<module-set>{}</module-set>\
             <template-set>{templates}</template-set><instance-set>{instances}</instance-set>\
             <edge-set>{}</edge-set></insilico-model>",
            modules.concat(),
            edges.concat()
        )
    }

    pub fn model(&self) -> Model {
        load(&self.text()).unwrap_or_else(|problems| panic!("{problems}")).model
    }
}

pub fn load(text: &str) -> Result<Loaded, Problems> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    blastema_formats::load(file.path())
}
