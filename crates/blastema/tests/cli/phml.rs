//! PHML's arrays, graphs, time series, archives and SBML imports.

use std::io::Write;

use crate::phml_fixture::*;
use crate::{Folder, Outcome};

pub fn with_model(file: &File) -> Folder {
    let folder = Folder::new();
    folder.write("m.phml", file.text());
    folder
}

pub fn record(names: &str) -> String {
    names.split(' ').map(|name| format!(" --record m.{name}")).collect()
}

fn run(file: &File, options: &str) -> Outcome {
    with_model(file).call(&format!("run m.phml --device interpreter {options}"))
}

/// Adds to the first module, after its quantities.
fn holding(mut file: File, element: &str) -> File {
    file.modules[0] = file.modules[0].replace("</module>", &format!("{element}</module>"));
    file
}

#[test]
fn array_operators() {
    let file = File::of(&[
        constant("A", "(matrix (matrixrow 1 2 0) (matrixrow 3 4 1) (matrixrow 0 5 6))").sized(3, 3),
        constant("u", "(vector 1 2 3)").sized(3, 1),
        variable("p", "(minus (times 2 A u) (vectorproduct u (vector 0 1 0)))").sized(3, 1),
        variable("a", "(plus (selector A 1 2) (times 10 (selector (transpose A) 1 2)))"),
        variable("b", "(determinant A)"),
        variable("c", "(abs (scalarproduct u (minus u)))"),
        variable("e", "(selector (outerproduct u (vector 5 7)) (plus 2 time) 2)"),
    ]);
    let rows = run(&file, &format!("--length 1 --step 1{}", record("p[0] p[1] p[2] a b c e A[1]"))).rows();
    assert_eq!(rows[0], [13.0, 28.0, 55.0, 32.0, -17.0, 14.0, 14.0, 2.0]);
    assert_eq!(rows[1][6], 21.0);
}

#[test]
fn arrays_pass_through_ports_cases_and_overrides() {
    let mut file = File::of(&[input("total").sized(2, 1)]);
    let reset = cases("v", &[("(gt (selector v 1) 3.5)", "(vector 0 0)")]);
    file.module("*t", &[state("v", "(vector 1 2)", "(vector 1 10)").sized(2, 1).assigned("after", &reset)]);
    file.instance("i", "t", &[]).instance("j", "t", &[("t", 1, equation("v", "(vector 2 -5)"))]).edge("t:1", "m:1");
    let rows = run(&file, &format!("--length 2 --step 1{}", record("total[0] total[1]"))).rows();
    assert_eq!(rows, [[3.0, -3.0], [5.0, 17.0], [3.0, 22.0]]);
}

#[test]
fn a_mass_matrix_multiplies_the_rates() {
    // The rates are (-y₀, y₀) exactly if the matrix is not read as its transpose.
    let system = equation("(times M (d y))", "(times (selector y 1) (vector 1 1))");
    let file = File::of(&[
        constant("M", "(matrix (matrixrow 1 2) (matrixrow 3 4))").sized(2, 2),
        quantity("state", "y", &system).starting("(vector 1 0)").sized(2, 1),
        quantity("state", "z", &equation("(times 4 (d z))", "1")).starting("0"),
    ]);
    let last = &run(&file, "--method adaptive --rtol 1e-9 --length 1 --every 1").rows()[1];
    let decayed = (-1.0_f64).exp();
    assert!(last.iter().zip([decayed, 1.0 - decayed, 0.25]).all(|(got, right)| (got - right).abs() < 1e-7), "{last:?}");
}

/// Each arc is its two ends, its type and its mathematics. Node n is named `n1`, `n2` and so on; it starts at 1.
pub fn graph(name: &str, arcs: &[(u32, u32, &str, &str)], event: &str) -> Quantity {
    let nodes: String = (1..=3).map(|id| format!("<node node-id='{id}'><name>n{id}</name></node>")).collect();
    let arc = |(tail, head, kind, value): &(u32, u32, &str, &str)| {
        format!(
            "<arc tail-node-id='{tail}' head-node-id='{head}'><transition type='{kind}'>{}</transition></arc>",
            math(value)
        )
    };
    let (arcs, event) = (arcs.iter().map(arc).collect::<String>(), math(event));
    let parts =
        format!("<node-set>{nodes}</node-set><event-condition>{event}</event-condition><arc-set>{arcs}</arc-set>");
    let start = format!("<initial-value><definition>{}</definition></initial-value>", math(&format!("(is {name} n1)")));
    quantity("state", name, &format!("<definition type='graph'><graph>{parts}</graph></definition>")).with(&start)
}

#[test]
fn a_graph_takes_the_first_true_arc_before_each_step() {
    let arcs = [
        (1, 3, "condition", "(gt time 9)"),
        (1, 2, "condition", "1"),
        (1, 3, "condition", "1"),
        (2, 3, "condition", "1"),
    ];
    let file = File::of(&[
        graph("g", &arcs, "(geq time 1)"),
        state("spent", "0", "(piecewise (piece 1 (is g n2)) (otherwise 0))"),
    ]);
    assert_eq!(run(&file, "--length 3 --step 1").rows(), [[1.0, 0.0], [1.0, 0.0], [2.0, 1.0], [3.0, 1.0]]);
}

fn driven(source: &str) -> File {
    let series = quantity("timeseries", "s", "<definition><reference timeseries-id='1' element-id='x'/></definition>");
    let declared = format!("<timeseries-set><timeseries timeseries-id='1' {source}/></timeseries-set>");
    holding(File::of(&[series, state("area", "0", "s")]), &declared)
}

const SAMPLES: &str = "Pulse\ntime (ms);note;x\n1;start;2\n2;;3,0\n4;;-1\n4;jump;5\n";

#[test]
fn a_series_is_joined_by_lines_and_held_at_its_ends() {
    let folder = with_model(&driven("iref='s.csv'"));
    folder.write("s.csv", SAMPLES);
    for device in ["interpreter", "cpu"] {
        let values = folder.call(&format!("run m.phml --length 5 --step 0.5 --record m.s --device {device}")).column(0);
        assert_eq!(values, [2.0, 2.0, 2.0, 2.5, 3.0, 2.0, 1.0, 0.0, 5.0, 5.0, 5.0]);
    }
    let area = folder.call("run m.phml --method adaptive --length 5 --every 5 --device interpreter").column(0)[1];
    assert!((area - 11.5).abs() < 1e-5, "{area}");
    folder.call("run m.phml -o s.csv").exits(1).says("would overwrite an input");
    folder.write("s.csv", "time,xx\n0,1\n");
    folder.call("check m.phml").exits(1).says("has no column `x`");
}

#[test]
fn an_archive_holds_the_model_and_its_series() {
    let folder = Folder::new();
    let pack = |source: &str| {
        let mut zip = zip::ZipWriter::new(std::fs::File::create(folder.path("m.phz")).unwrap());
        zip.add_directory("/", zip::write::SimpleFileOptions::default()).unwrap();
        for (name, content) in [("model.phml", &*driven(source).text()), ("data/s.csv", SAMPLES)] {
            zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(content.as_bytes()).unwrap();
        }
        zip.finish().unwrap();
        folder.call("run m.phz --length 1 --step 1 --record m.s --device interpreter")
    };
    folder.write("beside.csv", "time,x\n0,7\n");
    assert_eq!(pack("zref='data/s.csv'").column(0), [2.0, 2.0]);
    assert_eq!(pack("zref='data/s.csv' iref='beside.csv'").column(0), [7.0, 7.0]);
    pack("zref='../beside.csv'").exits(1).says("leads out of the archive");
}

#[test]
fn bridges_get_and_set_sbml_values() {
    let sbml = format!(
        "<sbml xmlns='http://www.sbml.org/sbml/level2' level='2' version='1'><model>\
         <listOfCompartments><compartment id='c' size='2'/></listOfCompartments><listOfSpecies>\
         <species id='A' compartment='c' initialConcentration='100'/>\
         <species id='B' compartment='c' initialConcentration='1'/></listOfSpecies>\
         <listOfParameters><parameter id='k' value='4'/></listOfParameters><listOfReactions><reaction id='r'>\
         <listOfReactants><speciesReference species='A'/></listOfReactants>\
         <listOfProducts><speciesReference species='B'/></listOfProducts>\
         <kineticLaw>{}</kineticLaw></reaction></listOfReactions></model></sbml>",
        math("(times k A)").replace("<math>", "<math xmlns='http://www.w3.org/1998/Math/MathML'>")
    );
    let bridge =
        |direction, id| format!("<bridge direction='{direction}'><connector type='species'>{id}</connector></bridge>");
    let quantities = [
        quantity("state", "a", &(equation("(d a)", "1") + &bridge("set", "A"))).starting("3"),
        quantity("variable-parameter", "b", &bridge("get", "B")),
    ];
    for import in [format!("type='internal'>{sbml}</import>"), "type='external' iref='c.sbml'/>".into()] {
        let folder = with_model(&holding(File::of(&quantities), &format!("<import format='sbml' {import}")));
        folder.write("c.sbml", &sbml);
        let outcome =
            folder.call(&format!("run m.phml --method euler --step 1 --length 2{}", record("sbml:A sbml:r b")));
        assert_eq!(outcome.rows(), [[3.0, 12.0, 1.0], [4.0, 16.0, 7.0], [5.0, 20.0, 15.0]]);
    }
}
