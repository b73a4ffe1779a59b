//! Short ways to write small CellML files.

use blastema_diagnostics::Problems;
use blastema_formats::Loaded;

use crate::evaluate::Evaluator;

/// The body starts on line 2.
pub fn model(version: &str, body: &[String]) -> String {
    let namespaces =
        format!("xmlns='http://www.cellml.org/cellml/{version}#' xmlns:xlink='http://www.w3.org/1999/xlink'");
    format!("<model name='m' {namespaces}>\n{}\n</model>\n", body.join("\n"))
}

/// Takes a line for its opening, one for each variable, and one for each equation.
/// A variable is `name units`, then its initial value or `-`, then any further attributes.
pub fn component(name: &str, variables: &[&str], equations: &[&str]) -> String {
    let mut text = format!("<component name='{name}'>");
    for variable in variables {
        let words: Vec<&str> = variable.splitn(4, ' ').collect();
        let initial = words.get(2).filter(|&&word| word != "-").map(|word| format!("initial_value='{word}'"));
        let rest = words.get(3).unwrap_or(&"interface='public_and_private'");
        text +=
            &format!("\n<variable name='{}' units='{}' {} {rest}/>", words[0], words[1], initial.unwrap_or_default());
    }
    for equation in equations {
        text += &format!("\n<math xmlns='http://www.w3.org/1998/Math/MathML'>{}</math>", mathml(equation));
    }
    text + "</component>"
}

/// MathML from prefix notation, such as `(eq x/t (times 2 x))`, where `x/t` is a derivative. Text that starts with
/// `<` is MathML already.
pub fn mathml(prefix: &str) -> String {
    if prefix.starts_with('<') {
        return prefix.into();
    }
    let token = |word: &str| match (word.strip_prefix('('), word.split_once('/')) {
        (Some(operator), _) => format!("<apply><{operator}/>"),
        (_, Some((of, by))) => format!("<apply><diff/><bvar><ci>{by}</ci></bvar><ci>{of}</ci></apply>"),
        _ if word == ")" => "</apply>".into(),
        _ if word.parse::<f64>().is_ok() => format!("<cn>{word}</cn>"),
        _ => format!("<ci>{word}</ci>"),
    };
    prefix.replace(')', " ) ").split_whitespace().map(token).collect()
}

/// A CellML 2.0 connection, on one line, of variables that have the same name on both sides.
pub fn connect(first: &str, second: &str, variables: &[&str]) -> String {
    let pairs = variables.iter().map(|name| format!("<map_variables variable_1='{name}' variable_2='{name}'/>"));
    format!("<connection component_1='{first}' component_2='{second}'>{}</connection>", pairs.collect::<String>())
}

pub fn units(name: &str, factors: &[&str]) -> String {
    format!("<units name='{name}'>{}</units>", factors.iter().map(|f| format!("<unit {f}/>")).collect::<String>())
}

/// Loads the first of some files.
pub fn load_files(files: &[(&str, impl AsRef<[u8]>)]) -> Result<Loaded, Problems> {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    blastema_formats::load(&folder.path().join(files[0].0))
}

pub fn load(content: impl AsRef<[u8]>) -> Result<Loaded, Problems> {
    load_files(&[("main", content)])
}

pub fn at(loaded: &Loaded, time: f64) -> Evaluator<'_> {
    Evaluator { model: &loaded.model, time }
}

/// Asserts that there are just these problems, each with its line and a part of its text.
#[track_caller]
pub fn assert_problems(problems: &Problems, expected: &[(u32, &str)]) {
    assert_eq!(problems.0.len(), expected.len(), "{problems}");
    for (problem, (line, text)) in problems.0.iter().zip(expected) {
        assert_eq!(problem.location.as_ref().unwrap().line, *line, "{problem}");
        assert!(problem.to_string().contains(text), "`{text}` is not in: {problem}");
    }
}

#[track_caller]
pub fn assert_refused(content: impl AsRef<[u8]>, expected: &[(u32, &str)]) {
    assert_problems(&load(content).unwrap_err(), expected);
}

#[track_caller]
pub fn assert_close(actual: f64, expected: f64) {
    assert!((actual - expected).abs() <= 1e-13 * expected.abs(), "{actual} is not {expected}");
}
