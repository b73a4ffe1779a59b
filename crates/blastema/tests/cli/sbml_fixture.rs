//! Short ways to write small SBML files.

use crate::{Folder, Outcome};

/// MathML from prefix notation, such as `(times k (delay x 1))`. `time` and `avogadro` are SBML's symbols, and a
/// function that starts with a capital is the model's own.
pub fn content(prefix: &str) -> String {
    let symbol = |name| format!("<csymbol definitionURL='http://www.sbml.org/sbml/symbols/{name}'>s</csymbol>");
    let token = |word: &str| match word.strip_prefix('(') {
        Some(name @ ("delay" | "rateOf")) => format!("<apply>{}", symbol(name.to_owned())),
        Some(name) if name.starts_with(char::is_uppercase) => format!("<apply><ci>{name}</ci>"),
        Some(name) => format!("<apply><{name}/>"),
        None if word == ")" => "</apply>".into(),
        None if word == "time" || word == "avogadro" => symbol(word.to_owned()),
        None if word.parse::<f64>().is_ok() => format!("<cn>{word}</cn>"),
        None => format!("<ci>{word}</ci>"),
    };
    prefix.replace(')', " ) ").split_whitespace().map(token).collect()
}

/// Turns each `{prefix notation}` into a `math` element.
pub fn with_math(text: &str) -> String {
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => part.to_owned(),
        _ if part.starts_with('<') => format!("<math xmlns='http://www.w3.org/1998/Math/MathML'>{part}</math>"),
        _ => with_math(&format!("{{{}}}", content(part))),
    };
    text.split(['{', '}']).enumerate().map(part).collect()
}

/// Puts each line's element into the list that it belongs in, on a line of its own.
pub fn body(lines: &str) -> String {
    let listed = |line: &str| {
        let tag = line[1..].split([' ', '>']).next().unwrap();
        let list = match tag {
            "species" => "Species".to_owned(),
            _ if tag.ends_with("Rule") => "Rules".to_owned(),
            _ => format!("{}{}s", tag[..1].to_uppercase(), &tag[1..]),
        };
        format!("\n<listOf{list}>{}</listOf{list}>", with_math(line))
    };
    lines.lines().map(str::trim).filter(|line| !line.is_empty()).map(listed).collect()
}

/// The body starts on line 2. `definitions` follow the model.
pub fn document(lines: &str, definitions: &str) -> String {
    let namespace = "http://www.sbml.org/sbml/level3/version2/core";
    format!("<sbml xmlns='{namespace}' level='3' version='2'><model id='m'>{}</model>{definitions}</sbml>", body(lines))
}

pub fn definition(id: &str, lines: &str) -> String {
    format!(
        "<listOfModelDefinitions><modelDefinition id='{id}'>{}</modelDefinition></listOfModelDefinitions>",
        body(lines)
    )
}

/// Species are written like `2*A B`.
pub fn reaction(attributes: &str, reactants: &str, products: &str, law: &str) -> String {
    let reference = |word: &str| {
        let (count, species) = word.split_once('*').unwrap_or(("1", word));
        format!("<speciesReference species='{species}' stoichiometry='{count}'/>")
    };
    let [reactants, products] =
        [reactants, products].map(|side| side.split_whitespace().map(reference).collect::<String>());
    let sides = format!("<listOfReactants>{reactants}</listOfReactants><listOfProducts>{products}</listOfProducts>");
    format!("\n<reaction {attributes}>{sides}<kineticLaw>{law}</kineticLaw></reaction>\n")
}

pub fn function(id: &str, parameter: &str, value: &str) -> String {
    let lambda = format!("<lambda><bvar><ci>{parameter}</ci></bvar>{}</lambda>", content(value));
    format!("\n<functionDefinition id='{id}'>{{{lambda}}}</functionDefinition>\n")
}

/// With the model called `m.xml`.
pub fn folder(document: &str) -> Folder {
    let folder = Folder::new();
    folder.write("m.xml", document);
    folder
}

/// Rows at the times 0, 1 and 2, of the names in `recorded`.
pub fn run(document: &str, recorded: &str, options: &str) -> Outcome {
    let recorded: String = recorded.split_whitespace().map(|name| format!(" --record {name}")).collect();
    let method = if options.contains("--method") { "" } else { "--rtol 1e-10 --atol 1e-13" };
    folder(document).call(&format!("run m.xml --device interpreter --length 2 --every 1 {method} {options}{recorded}"))
}

#[track_caller]
pub fn assert_near(actual: &[f64], expected: &[f64]) {
    let near = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-7 * b.abs() + 1e-9;
    assert!(actual.len() == expected.len() && actual.iter().zip(expected).all(near), "{actual:?} is not {expected:?}");
}
