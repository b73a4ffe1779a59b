//! ISD, `convert`, `-headless` and sweeps.

use crate::phml::with_model;
use crate::phml_fixture::*;
use crate::{Folder, Outcome};

const ID: &str = "0a1b2c3d-0000-4000-8000-00000000000f";

/// x = x₀ + k·time, and y = 2x, with x₀ computed from `start`.
pub fn line() -> Folder {
    let mut file = File::default();
    let quantities =
        [variable("y", "(times 2 x)"), state("x", "(plus start 1)", "k"), constant("k", "1"), constant("start", "0")];
    file.module(ID, &quantities).module("0", &[variable("v", "(vector 1 time)").sized(2, 1)]);
    file.sections =
        "<unit-set><unit unit-id='1'><name>second</name></unit></unit-set><header><numerical-configuration>\
        <time-discretization unit-id='1'><step>0.5</step></time-discretization>\
        <simulation-time-span unit-id='1'>2</simulation-time-span></numerical-configuration></header>"
            .into();
    with_model(&file)
}

#[test]
fn isd_and_csv_convert_to_each_other_with_the_same_bits() {
    let folder = line();
    let direct = folder.call("run m.phml --step 0.1").exits(0).stdout;
    folder.call("run m.phml --step 0.1 -o a.isd").exits(0);
    folder.call("convert a.isd b.csv").exits(0);
    assert!(folder.read("b.csv").starts_with("time (second),"));
    folder.call("convert b.csv c.isd").exits(0);
    assert_eq!(folder.call("convert c.isd").stdout, folder.read("b.csv"));
    assert_eq!(folder.call("convert c.isd --no-units").stdout, direct);
    folder.call("convert c.isd c.isd").exits(1).says("would overwrite an input");
}

#[test]
fn headless_takes_flints_flags_and_writes_its_titles() {
    let folder = line();
    folder.call("-headless m.phml out.dat -g 2 -e errors").exits(0);
    let table = folder.call("convert out.dat --no-units");
    assert_eq!(table.header(), format!("time,0:v,0:v,{ID}:y,{ID}:x"));
    assert_eq!(table.rows(), [[1.0, 0.0, 2.0, 1.0], [1.0, 1.0, 4.0, 2.0], [1.0, 2.0, 6.0, 3.0]]);
    assert_eq!(folder.read("errors"), "");

    folder.write("columns", format!("{ID} k\r\n{ID}:nothing\r\n{ID},x\r\n"));
    folder.call("-headless m.phml out.isd -s columns").exits(0).says("columns:2: ignored");
    assert_eq!(folder.call("convert out.isd --no-units").header(), format!("time,{ID}:x,{ID}:k"));

    let list = format!("\u{feff}00000000-0000-0000-0000-000000000000 time\r{ID} rise_time\r{ID} y");
    folder.write("columns", list.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let outcome = folder.call("-headless m.phml out.isd -s columns").exits(0).says("columns:2: ignored");
    assert_eq!(outcome.stderr.lines().count(), 1);
    assert_eq!(folder.call("convert out.isd --no-units").header(), format!("time,{ID}:y"));

    folder.call("-headless absent.phml out.isd -e errors").exits(1);
    assert!(folder.read("errors").contains("absent.phml: cannot read"));
    folder.call("-headless m.phml").exits(1);
}

/// `k` is set to `a`, and `start` to `10·b`.
pub fn sweep(folder: &Folder, parameters: &str, course: &str, options: &str) -> Outcome {
    let target = |id, value| {
        format!("<target module-id='{ID}' physical-quantity-id='{id}'><value>{}</value></target>", math(value))
    };
    let targets = target(3, "a") + &target(4, "(times 10 b)");
    let sets = format!("<parameter-set>{parameters}</parameter-set><target-set>{targets}</target-set>");
    folder.write("s.phsp", format!("<phsp><model iref='m.phml' format='phml'>{sets}</model></phsp>"));
    folder.write(
        "s.xml",
        format!(
            "<sedML xmlns='http://sed-ml.org/' xmlns:flint='urn:flint'><listOfSimulations>\
             <uniformTimeCourse id='s' outputEndTime='2' numberOfPoints='4' {course}>\
             <algorithm kisaoID='KISAO:0000030'/></uniformTimeCourse></listOfSimulations>\
             <listOfModels><model id='m' source='m.phml'/></listOfModels>\
             <listOfTasks><task id='t' modelReference='m' simulationReference='s'/></listOfTasks>\
             <listOfDataGenerators><dataGenerator><listOfVariables><variable taskReference='t' target='{ID}:x'/>\
             </listOfVariables></dataGenerator></listOfDataGenerators></sedML>"
        ),
    );
    folder.call(&format!("run s.phsp --sedml s.xml --device interpreter {options}"))
}

pub const A: &str = "<parameter name='a'><range type='enum'>1, 2</range></parameter>";
pub const B: &str = "<parameter name='b'><range type='interval' lower='0.1' upper='0.3' step='0.1'/></parameter>";

#[test]
fn a_product_varies_its_first_parameter_fastest() {
    let table = sweep(&line(), &format!("{A}{B}"), "outputStartTime='1' flint:granularity='2'", "");
    assert_eq!(table.header(), format!("job,a,b,time,{ID}:x"));
    let jobs = [0.1, 0.2, 0.3].into_iter().flat_map(|b| [(1.0, b), (2.0, b)]);
    let rows = jobs.flat_map(|(a, b)| [1.0, 2.0].map(|time| vec![a, b, time, 10.0 * b + 1.0 + a * time]));
    assert_eq!(table.rows(), rows.collect::<Vec<_>>());
}

#[test]
fn a_zip_ends_with_its_shortest_part_and_draws_follow_the_seed() {
    let (folder, random) =
        (line(), "<parameter type='random' name='b'><uniform min='3' max='4' count='5'/></parameter>");
    let draws = |seed| sweep(&folder, &format!("<zip>{A}{random}</zip>"), "outputStartTime='2'", seed).column(1);
    let first = draws("--seed 1");
    assert!(first.len() == 2 && first[0] != first[1] && first.iter().all(|b| (3.0..4.0).contains(b)));
    assert!(first == draws("--seed 1") && first != draws("--seed 2"));
}

#[test]
fn jobs_get_flints_folders_and_are_compared_with_target_data() {
    let folder = line();
    folder.write("data.csv", format!("time,{ID}:y\n0,6\n0.75,9\n2,15\n"));
    folder.call("convert data.csv data.isd").exits(0);
    let outcome = sweep(&folder, &format!("{A}{B}"), "flint:dpsPath='data.isd'", "--jobs out").exits(0);
    assert_eq!(outcome.says("job 4 fits best, with a sum of squares of 1.0, a = 2, b = 0.2").stdout, "");
    assert_eq!(folder.read("out/1/00/00/00/03/values.txt"), "a=1\nb=0.2\n");
    assert_eq!(folder.read("out/1/00/00/00/03/sum_of_squares.txt"), "27.25\n");
    assert_eq!(folder.call("convert out/1/00/00/00/06/out.isd").rows(), [[4.0], [5.0], [6.0], [7.0], [8.0]]);

    sweep(&folder, &format!("<zip>{A}{B}</zip>"), "", "--jobs out").exits(0).says("03` and any later jobs are left");
    assert!(!folder.path("out/1/00/00/00/02/sum_of_squares.txt").exists());
}

#[test]
fn a_parameter_cannot_be_taken_for_the_time() {
    let table = sweep(&line(), &format!("{A}{B}{}", A.replace("'a'", "'time'")), "", "");
    assert_eq!(table.header(), format!("job,a,b,parameter:time,time,{ID}:x"));
}

#[test]
fn a_sweep_reaches_into_imported_sbml() {
    let folder = line();
    let import = "<import type='internal' format='sbml'>\
        <sbml xmlns='http://www.sbml.org/sbml/level2/version4' level='2' version='4'><model>\
        <listOfCompartments><compartment id='c' size='2'/></listOfCompartments>\
        <listOfSpecies><species id='S' compartment='c' initialAmount='7'/></listOfSpecies></model></sbml></import>";
    folder.write("m.phml", folder.read("m.phml").replacen("</module>", &format!("{import}</module>"), 1));
    sweep(&folder, &format!("<zip>{A}{B}</zip>"), "outputStartTime='2'", "").exits(0);
    folder.write("s.phsp", folder.read("s.phsp").replace("physical-quantity-id='3'", "species-id='S'"));
    let table = folder.call(&format!("run s.phsp --sedml s.xml --record {ID}:sbml:S --record {ID}:sbml:S.amount"));
    assert_eq!((table.column(3), table.column(4)), (vec![1.0, 2.0], vec![2.0, 4.0]));
}

#[test]
fn an_editors_placeholders_change_nothing() {
    let folder = line();
    let expected = folder.call("run m.phml").exits(0).stdout;
    let filled = [
        ("</definition>", "<reference port-id=''/><graph><node-set><node node-id=''/></node-set></graph>"),
        ("</implementation>", "<bridge type='' direction=' '><connector type=''/></bridge><extra-implementation/>"),
        ("</module>", "<import format='' type=''> </import><timeseries-set><timeseries iref=''/></timeseries-set>"),
    ];
    let fill = |text: String, (end, placeholders): &(&str, &str)| text.replace(end, &format!("{placeholders}{end}"));
    folder.write("m.phml", filled.iter().fold(folder.read("m.phml"), fill));
    assert_eq!(folder.call("run m.phml").exits(0).stdout, expected);

    let stray = "</implementation><extra-implementation type='instantaneous'/>";
    folder.write("m.phml", folder.read("m.phml").replacen("</implementation>", stray, 1));
    folder.call("run m.phml").exits(0).says("belongs inside the `<implementation>`");
}

#[test]
fn faulty_sweeps_are_refused() {
    let folder = line();
    sweep(&folder, A, "", "").exits(1).says("the sweep has no parameter `b`");
    sweep(&folder, &format!("{A}{}", B.replace("step='0.1'", "step='0'")), "", "").exits(1).says("does not lead");
    sweep(&folder, &format!("{A}{}", B.replace("step='0.1'", "step='1e-20'")), "", "")
        .exits(1)
        .says("the sweep has over");
    folder.call("run s.phsp").exits(1).says("--sedml");
}
