//! One CellML file as plain data: its imports, units, components, hierarchy and connections.

use std::collections::BTreeMap;
use std::rc::Rc;

use blastema_diagnostics::{Location, Problem};

use super::Report;
use super::component::Component;
use super::units::Definition;
use crate::xml::{self, Node, XmlFile};

const NAMESPACES: [&str; 3] =
    ["http://www.cellml.org/cellml/1.0#", "http://www.cellml.org/cellml/1.1#", "http://www.cellml.org/cellml/2.0#"];

#[derive(Default)]
pub struct Document {
    pub name: String,
    pub imports: Vec<Import>,
    pub units: Table<Source<Definition>>,
    pub components: Table<Source<Rc<Component>>>,
    /// For each component, the one that encapsulates it. There is no cycle.
    pub parents: Vec<Option<usize>>,
    pub children: Vec<Vec<usize>>,
    pub connections: Vec<Connection>,
}

pub struct Import {
    pub href: String,
    pub location: Location,
}

pub enum Source<T> {
    Here(T),
    /// By its name in the file of one of the document's imports.
    Imported {
        import: usize,
        name: String,
    },
}

pub struct Connection {
    pub location: Location,
    pub components: [usize; 2],
    pub variables: Vec<([String; 2], Location)>,
}

/// Things with unique names, in the order of their declaration.
pub struct Table<T> {
    pub entries: Vec<Entry<T>>,
    indices: BTreeMap<String, usize>,
}

pub struct Entry<T> {
    pub name: String,
    pub location: Location,
    pub value: T,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), indices: BTreeMap::new() }
    }
}

impl<T> Table<T> {
    /// Adds `value` under the `name` attribute of `node`.
    pub fn declare(&mut self, reader: &mut Reader, node: Node, value: T) {
        let Some(name) = reader.required(node, "name") else { return };
        let (kind, location) = (xml::tag(node), reader.file.location(node));
        if let Some(first) = self.index(name) {
            let line = self.entries[first].location.line;
            return reader.error(node, format!("{kind} `{name}` is declared twice, first on line {line}"));
        }
        if kind != "units" && !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
            reader.error(node, format!("the {kind} name `{name}` may only have letters, digits and `_`"));
        }
        self.indices.insert(name.to_owned(), self.entries.len());
        self.entries.push(Entry { name: name.to_owned(), location, value });
    }

    pub fn index(&self, name: &str) -> Option<usize> {
        self.indices.get(name).copied()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| &*entry.name)
    }

    /// The index of `name`, or a problem that says what is `missing` and suggests the nearest name.
    pub fn find(&self, name: &str, missing: impl FnOnce() -> String) -> Result<usize, Problem> {
        self.index(name).ok_or_else(|| Problem::new(format!("{} `{name}`", missing())).suggest(name, self.names()))
    }
}

pub struct Reader<'a> {
    pub file: &'a XmlFile,
    pub report: &'a mut Report,
}

impl Reader<'_> {
    pub fn error(&mut self, node: Node, message: impl Into<String>) {
        self.report.error(&self.file.location(node), message);
    }

    pub fn note<T>(&mut self, node: Node, result: Result<T, Problem>) -> Option<T> {
        self.report.errors.note(result.map_err(|problem| problem.at(self.file.location(node))))
    }

    pub fn required<'a>(&mut self, node: Node<'a, '_>, name: &str) -> Option<&'a str> {
        self.report.errors.note(self.file.required(node, name))
    }

    /// The children that have one of the `known` names. Those in other namespaces are metadata.
    pub fn children<'a, 'input>(&mut self, parent: Node<'a, 'input>, known: &[&str]) -> Vec<Node<'a, 'input>> {
        let mut found = Vec::new();
        for node in xml::elements(parent) {
            let (tag, namespace) = (xml::tag(node), node.tag_name().namespace().unwrap_or(""));
            let is_ours = namespace.is_empty() || NAMESPACES.contains(&namespace);
            if !(is_ours || tag == "math" || namespace == "http://www.w3.org/1998/Math/MathML") {
                continue;
            }
            if known.contains(&tag) {
                found.push(node);
                continue;
            }
            let problem = self.file.problem(node, format!("`<{tag}>` does not belong in `<{}>`", xml::tag(parent)));
            match tag {
                // Published files sometimes forget the namespace of their metadata.
                "documentation" | "RDF" => self.report.warnings.push(problem),
                _ => self.report.errors.push(problem.suggest(tag, known)),
            }
        }
        found
    }
}

impl Document {
    pub fn read(file: &XmlFile, root: Node, report: &mut Report) -> Result<Self, Problem> {
        let namespace = root.tag_name().namespace().unwrap_or("");
        if xml::tag(root) != "model" || !NAMESPACES.contains(&namespace) {
            let message = format!("not CellML: the root is `<{}>` in the namespace `{namespace}`", xml::tag(root));
            let help = format!("CellML has `<model>` in one of {}", NAMESPACES.join(", "));
            return Err(file.problem(root, message).help(help));
        }
        let reader = &mut Reader { file, report };
        let mut document = Self { name: xml::attribute(root, "name").unwrap_or_default().into(), ..Self::default() };
        let nodes = reader.children(root, &["import", "units", "component", "group", "encapsulation", "connection"]);
        for &node in &nodes {
            match xml::tag(node) {
                "import" => document.read_import(reader, node),
                "units" => document.units.declare(reader, node, Source::Here(Definition::read(file, node))),
                "component" => {
                    document.components.declare(reader, node, Source::Here(Component::read(file, node).into()));
                }
                _ => {}
            }
        }
        document.parents = vec![None; document.components.entries.len()];
        document.children = vec![Vec::new(); document.parents.len()];
        for node in nodes {
            match xml::tag(node) {
                "group" if !is_encapsulation(node) => {}
                "group" | "encapsulation" => document.read_hierarchy(reader, node, None),
                "connection" => {
                    let connection = document.read_connection(reader, node);
                    document.connections.extend(connection);
                }
                _ => {}
            }
        }
        Ok(document)
    }

    fn read_import(&mut self, reader: &mut Reader, node: Node) {
        let href = node.attributes().find(|attribute| attribute.name() == "href").map_or("", |a| a.value().trim());
        let import = self.imports.len();
        self.imports.push(Import { href: href.into(), location: reader.file.location(node) });
        for child in reader.children(node, &["component", "units"]) {
            let Some(name) = reader.required(child, &format!("{}_ref", xml::tag(child))) else { continue };
            match xml::tag(child) {
                "units" => self.units.declare(reader, child, Source::Imported { import, name: name.into() }),
                _ => self.components.declare(reader, child, Source::Imported { import, name: name.into() }),
            }
        }
    }

    fn read_hierarchy(&mut self, reader: &mut Reader, node: Node, parent: Option<usize>) {
        for reference in reader.children(node, &["component_ref", "relationship_ref"]) {
            if xml::tag(reference) == "component_ref" {
                let child = self.component(reader, reference, "component");
                if let (Some(parent), Some(child)) = (parent, child) {
                    reader.note(reference, self.encapsulate(parent, child));
                }
                self.read_hierarchy(reader, reference, child);
            }
        }
    }

    fn encapsulate(&mut self, parent: usize, child: usize) -> Result<(), Problem> {
        let name = |index: usize| &self.components.entries[index].name;
        match self.parents[child] {
            Some(known) if known == parent => {}
            Some(known) => {
                let (child, known, parent) = (name(child), name(known), name(parent));
                return Err(Problem::new(format!("`{child}` is encapsulated by both `{known}` and `{parent}`")));
            }
            // Only a component with children can be an ancestor, so a deep hierarchy is not climbed at each level.
            None if parent == child
                || !self.children[child].is_empty() && self.lineage(parent).any(|it| it == child) =>
            {
                return Err(Problem::new(format!("`{}` encapsulates itself", name(child))));
            }
            None => {
                self.parents[child] = Some(parent);
                self.children[parent].push(child);
            }
        }
        Ok(())
    }

    /// A component, then its parent, and so on up.
    fn lineage(&self, component: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(component), |&child| self.parents[child])
    }

    fn read_connection(&self, reader: &mut Reader, node: Node) -> Option<Connection> {
        let (ends, pairs): (Vec<Node>, Vec<Node>) = (reader.children(node, &["map_components", "map_variables"]))
            .into_iter()
            .partition(|&child| xml::tag(child) == "map_components");
        if let Some(&second) = ends.get(1) {
            reader.error(second, "a connection has only one `<map_components>`");
        }
        // CellML 2.0 names the components on the connection itself.
        let ends = ends.first().copied().unwrap_or(node);
        let [first, second] = ["component_1", "component_2"].map(|end| self.component(reader, ends, end));
        let pairs = pairs.into_iter().filter_map(|pair| {
            let [first, second] = ["variable_1", "variable_2"].map(|end| reader.required(pair, end));
            Some(([first?.to_owned(), second?.to_owned()], reader.file.location(pair)))
        });
        Some(Connection {
            variables: pairs.collect(),
            components: [first?, second?],
            location: reader.file.location(ends),
        })
    }

    fn component(&self, reader: &mut Reader, node: Node, attribute: &str) -> Option<usize> {
        let name = reader.required(node, attribute)?;
        reader.note(node, self.components.find(name, || "there is no component".into()))
    }
}

/// Containment and relationships of an author's own have no bearing on the mathematics.
fn is_encapsulation(group: Node) -> bool {
    xml::children(group, "relationship_ref").any(|node| xml::attribute(node, "relationship") == Some("encapsulation"))
}
