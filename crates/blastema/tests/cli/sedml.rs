//! SED-ML and COMBINE archives, on a model in which [A] = 3·exp(−k·t) in a volume of 2.

use std::f64::consts::E;
use std::io::{Cursor, Write};

use crate::sbml::decay;
use crate::sbml_fixture::{assert_near, folder, with_math};
use crate::{Folder, Outcome};

const SPECIES: &str = "/sbml:sbml/sbml:model/sbml:listOfSpecies/sbml:species[@id='A']";
const RATE: &str = "//sbml:reaction[@id='r']/sbml:kineticLaw/*/sbml:localParameter[@id='k']";
const TO_1: &str = "<uniformTimeCourse id='s' initialTime='0' outputStartTime='0' outputEndTime='1' numberOfSteps='1'>";

/// The report has time and `A`, of the task `top` if `tasks` has one, else of the plain task `t`.
fn sedml(changes: &str, simulation: &str, tasks: &str) -> String {
    let task = if tasks.is_empty() { "t" } else { "top" };
    let kind = simulation[1..].split(' ').next().unwrap();
    let generator = |id: &str, source: &str| {
        let variable = format!("<variable id='v' taskReference='{task}' {source}/>");
        format!("<dataGenerator id='{id}'><listOfVariables>{variable}</listOfVariables>{{v}}</dataGenerator>")
    };
    let (time, species) =
        (generator("time", "symbol='urn:sedml:symbol:time'"), generator("a", &format!("target=\"{SPECIES}\"")));
    with_math(&format!(
        "<sedML xmlns='http://sed-ml.org/sed-ml/level1/version4' level='1' version='4'>
        <listOfModels><model id='original' language='urn:sedml:language:sbml' source='m.xml'/>
        <model id='m' source='#original'><listOfChanges>{changes}</listOfChanges></model></listOfModels>
        <listOfSimulations>{simulation}<algorithm kisaoID='KISAO:0000019'><listOfAlgorithmParameters>
        <algorithmParameter kisaoID='KISAO:0000209' value='1e-10'/><algorithmParameter kisaoID='KISAO:0000211' value='1e-13'/>
        </listOfAlgorithmParameters></algorithm></{kind}></listOfSimulations>
        <listOfTasks><task id='t' modelReference='m' simulationReference='s'/>{tasks}</listOfTasks>
        <listOfDataGenerators>{time}{species}</listOfDataGenerators>
        <listOfOutputs><report id='report'><listOfDataSets>
        <dataSet label='t' dataReference='time'/><dataSet label='A' dataReference='a'/>
        </listOfDataSets></report></listOfOutputs></sedML>"
    ))
}

fn prepared(description: &str) -> Folder {
    let folder = folder(&decay());
    folder.write("s.sedml", description);
    folder
}

fn run(description: &str) -> Outcome {
    prepared(description).call("run s.sedml --device interpreter")
}

/// With the first column, unlike [`Outcome::rows`].
fn numbers(csv: &str) -> Vec<f64> {
    csv.lines().skip(1).flat_map(|line| line.split(',')).filter_map(|field| field.parse().ok()).collect()
}

fn repeated(id: &str, resets: bool, range: &str, changes: &str, subtask: &str) -> String {
    format!(
        "<repeatedTask id='{id}' range='i' resetModel='{resets}'><listOfRanges>{range}</listOfRanges>
        <listOfChanges>{changes}</listOfChanges><listOfSubTasks><subTask task='{subtask}'/></listOfSubTasks></repeatedTask>"
    )
}

fn set(target: &str, value: &str) -> String {
    format!("<setValue modelReference='m' target=\"{target}\">{{{value}}}</setValue>")
}

#[test]
fn a_time_course_reports_from_its_own_start() {
    let plain = run(&sedml("", TO_1, "")).exits(0);
    assert_eq!(plain.header(), "t,A");
    assert_near(&numbers(&plain.stdout), &[0.0, 3.0, 1.0, 3.0 / E]);
    // The first row is a whole number of intervals after the start, and then is not.
    for start in [9.0_f64, 9.3] {
        let late = format!(
            "<uniformTimeCourse id='s' initialTime='{start}' outputStartTime='11' outputEndTime='12' numberOfPoints='1'>"
        );
        let expected = [11.0, 3.0 * (start - 11.0).exp(), 12.0, 3.0 * (start - 12.0).exp()];
        assert_near(&numbers(&run(&sedml("", &late, "")).exits(0).stdout), &expected);
    }
}

#[test]
fn changes_edit_the_model() {
    let cell = "<variable id='size' modelReference='m' target=\"//compartment[@id='cell']\"/>";
    let marked = "<localParameter name='a> xmlns:y ' xmlns:x='x' x:a='1' y:a='1' id='k' value='2'/>";
    let rule =
        "<listOfInitialAssignments><initialAssignment symbol='A'>{k}</initialAssignment></listOfInitialAssignments>";
    for (change, expected) in [
        (format!("<changeAttribute target=\"{RATE}/@value\" newValue='2'/>"), 3.0 / E / E),
        (format!("<changeAttribute target=\"{SPECIES}/@initialAmount\" newValue='10'/>"), 5.0 / E),
        (format!("<removeXML target=\"{RATE}\"/><changeAttribute target=\"//parameter[1]\" newValue='0'/>"), 3.0),
        (format!("<addXML target='/sbml:sbml/sbml:model'><newXML>{rule}</newXML></addXML>"), 100.0 / E),
        (format!("<changeAttribute target=\"{SPECIES}/@boundaryCondition\" newValue='true'/>"), 3.0),
        (format!("<changeXML target=\"{RATE}\"><newXML xmlns:y='y'>{marked}</newXML></changeXML>"), 3.0 / E / E),
        ("<changeXML target='//kineticLaw/math'><newXML>{2}</newXML></changeXML>".to_owned(), 2.0),
        (
            format!(
                "<computeChange target=\"{SPECIES}\"><listOfVariables>{cell}</listOfVariables>{{(times size 4)}}</computeChange>"
            ),
            8.0 / E,
        ),
    ] {
        assert_near(&run(&sedml(&change, TO_1, "")).column(0)[1..], &[expected]);
    }
}

#[test]
fn nested_tasks_scan_with_resets() {
    let inner = repeated(
        "inner",
        true,
        "<vectorRange id='i'><value>0</value><value>2</value></vectorRange>",
        &set(RATE, "i"),
        "t",
    );
    let ranges = "<functionalRange id='twice' range='i'>{(times 2 i)}</functionalRange>
        <uniformRange id='i' start='1' end='100' numberOfSteps='2' type='log'/>";
    let outcome = run(&sedml("", TO_1, &(inner + &repeated("top", true, ranges, &set(SPECIES, "twice"), "inner"))));
    assert_eq!(outcome.header(), "run,t,A");
    let expected: Vec<f64> =
        [2.0, 20.0, 200.0].into_iter().flat_map(|first| [first, first, first, first / E / E]).collect();
    assert_near(&outcome.column(1), &expected);
}

#[test]
fn a_task_without_resets_goes_on_from_where_it_ended() {
    let range = "<vectorRange id='i'><value>1</value><value>0</value><value>2</value></vectorRange>";
    let outcome = run(&sedml("", "<oneStep id='s' step='1'>", &repeated("top", false, range, &set(RATE, "i"), "t")));
    assert_eq!(outcome.column(0), [1.0, 2.0, 3.0]);
    assert_near(&outcome.column(1), &[3.0 / E, 3.0 / E, 3.0 / E.powi(3)]);
}

#[test]
fn a_fast_reaction_keeps_what_it_has_moved_when_a_species_is_set() {
    // A ⇌ 2 B balances at A = B. Each iteration tops A up to 6, which adds to the total 2·A + B.
    let fast = decay()
        .replace("id='r'", "id='r' fast='true'")
        .replace("<times/><ci>k</ci><ci>A</ci><ci>cell</ci>", "<minus/><ci>A</ci><ci>B</ci>");
    let range = "<vectorRange id='i'><value>3</value><value>3</value></vectorRange>";
    let folder =
        prepared(&sedml("", "<oneStep id='s' step='1'>", &repeated("top", false, range, &set(SPECIES, "i"), "t")));
    folder.write("m.xml", fast);
    assert_near(&folder.call("run s.sedml").column(1), &[12.0 / 3.0 / 2.0, 16.0 / 3.0 / 2.0]);
}

#[test]
fn generators_compute_and_each_output_gets_a_file() {
    let variable = format!(
        "<listOfVariables><variable id='v' taskReference='t' symbol='KISAO:0000836' target=\"{SPECIES}\"/></listOfVariables>"
    );
    let highest = "<apply><csymbol definitionURL='http://sed-ml.org/#max'>max</csymbol><ci>v</ci></apply>";
    let generator =
        format!("<dataGenerator id='below'>{variable}{{<apply><minus/>{highest}<ci>v</ci></apply>}}</dataGenerator>");
    let plot = "<plot2D id='../plot'><listOfCurves><curve xDataReference='time' yDataReference='below'/></listOfCurves></plot2D>";
    let description = sedml("", TO_1, "")
        .replace("</listOfDataGenerators>", &with_math(&format!("{generator}</listOfDataGenerators>")))
        .replace("</listOfOutputs>", &format!("{plot}</listOfOutputs>"));
    let folder = prepared(&description);
    folder.call("run s.sedml -o out --summary s.json --set [A]=5").exits(0);
    assert_near(&numbers(&folder.read("out/report.csv")), &[0.0, 5.0, 1.0, 5.0 / E]);
    assert_near(&numbers(&folder.read("out/___plot.csv")), &[0.0, 0.0, 1.0, 10.0 - 10.0 / E]);
    assert_eq!(folder.summary()["runs"].as_array().unwrap().len(), 1);
    assert!(folder.call("check s.sedml").exits(0).stdout.contains("report  report: t, A"));
}

#[test]
fn cellml_variables_are_found_and_changed() {
    let folder = Folder::new();
    let variable = "/cellml:model/cellml:component[@name='c']/cellml:variable[@name='x']";
    let equation = "<apply><eq/><apply><diff/><bvar><ci>t</ci></bvar><ci>x</ci></apply><ci>t</ci></apply>";
    let variables = "<variable name='t' units='second'/><variable name='x' units='second' initial_value='0'/>";
    let component = with_math(&format!("<component name='c'>{variables}{{{equation}}}</component>"));
    folder.write("m.xml", format!("<model name='m' xmlns='http://www.cellml.org/cellml/2.0#'>{component}</model>"));
    let change = format!("<changeAttribute target=\"{variable}/@initial_value\" newValue='7'/>");
    let course = "<uniformTimeCourse id='s' initialTime='1' outputStartTime='1' outputEndTime='3' numberOfSteps='2'>";
    folder.write(
        "s.sedml",
        sedml(&change, course, "").replace(SPECIES, variable).replace("language:sbml", "language:cellml"),
    );
    assert_near(&folder.call("run s.sedml").column(0), &[7.0, 8.5, 11.0]);
}

#[test]
fn what_cannot_be_done_is_refused_by_name() {
    let plain = sedml("", TO_1, "");
    let adding = |element: &str, name: &str| format!("<changeAttribute target=\"{element}/@{name}\" newValue='5'/>");
    let range = "<uniformRange id='i' start='0' end='1' numberOfSteps='9999'/>";
    for (description, phrase) in [
        (plain.replace("KISAO:0000019", "KISAO:0000029"), "s.sedml:4: the algorithm `KISAO:0000029` is not supported"),
        (sedml("", "<steadyState id='s'>", ""), "`<steadyState>` is not supported"),
        (plain.replace("m.xml", "urn:miriam:biomodels.db:1"), "nothing is fetched"),
        (plain.replace("#original", "#m"), "`m` refers to itself"),
        (plain.replace("@id='A'", "@id='a'"), "did you mean `A`?"),
        (sedml("<removeXML target='//event'/>", TO_1, ""), "the target `//event` is not in the model"),
        (sedml(&adding(SPECIES, "value"), TO_1, ""), "its value is `@initialConcentration`"),
        (sedml(&adding(RATE, "size"), TO_1, ""), "`<localParameter>` has no attribute `size`"),
        (sedml(&adding("//reaction", "reversable"), TO_1, ""), "did you mean `reversible`?"),
        (sedml("", TO_1, &repeated("top", true, range, "", "top")), "`top` refers to itself"),
        (
            sedml("", TO_1, &(repeated("a", true, range, "", "t") + &repeated("top", true, range, "", "a"))),
            "100000000 simulations",
        ),
    ] {
        run(&description).exits(1).says(phrase);
    }
    prepared(&plain).call("run s.sedml --length 5").exits(1).says("its own length");
}

/// A folder with just the archive `a.omex`.
fn archived(entries: &[(&str, &str)]) -> Folder {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in entries {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content.as_bytes()).unwrap();
    }
    let folder = Folder::new();
    folder.write("a.omex", zip.finish().unwrap().into_inner());
    folder
}

#[test]
fn an_archive_runs_its_master_file_or_else_its_model() {
    let entry = |name, format, master| {
        format!(
            "<content location='./{name}' format='http://identifiers.org/combine.specifications/{format}' master='{master}'/>"
        )
    };
    let model = entry("d/m.xml", "sbml", false);
    let manifest = format!(
        "<omexManifest>{model}{}{}</omexManifest>",
        entry("d/s.xml", "sed-ml", true),
        entry("x.xml", "sed-ml", false)
    );
    let (description, sbml) = (sedml("", TO_1, ""), decay());
    let full =
        archived(&[("manifest.xml", &manifest), ("d/m.xml", &sbml), ("d/s.xml", &description), ("x.xml", "broken")]);
    assert_near(&full.call("run a.omex").column(0), &[3.0, 3.0 / E]);
    let bare = archived(&[("manifest.xml", &format!("<omexManifest>{model}</omexManifest>")), ("d/m.xml", &sbml)]);
    assert_near(&bare.call("run a.omex --length 1 --every 1").rows()[0], &[6.0, 0.0]);
}

#[test]
fn an_archive_may_hold_a_folder_and_escape_its_names() {
    let manifest = "<omexManifest><content location='./a%20b.xml' format='sbml'/></omexManifest>";
    let model = crate::sbml_fixture::document("<parameter id='k' value='3'/>", "");
    let folder = archived(&[("study/manifest.xml", manifest), ("study/a b.xml", &model)]);
    assert_eq!(folder.call("run a.omex --length 1 --every 1 --record k").column(0), [3.0, 3.0]);
}

#[test]
fn an_archive_stays_within_its_folder_and_its_size() {
    archived(&[("../escaped.sedml", "")]).call("run a.omex").exits(1).says("outside the archive's folder");
    archived(&[("s.sedml", &" ".repeat(20 << 20))]).call("run a.omex").exits(1).says("takes its content past");
    let elsewhere = folder(&decay());
    let description = sedml("", TO_1, "").replace("m.xml", elsewhere.path("m.xml").to_str().unwrap());
    archived(&[("s.sedml", &description)]).call("run a.omex").exits(1).says("which is outside it");
    archived(&[("s.sedml", &sedml("", TO_1, ""))])
        .call("run a.omex")
        .exits(1)
        .says("a.omex/s.sedml:2: cannot import `a.omex/m.xml`");
}

#[test]
fn the_example_follows_the_integrated_rate_law() {
    let rows = Outcome::of(Folder::new().command("run --rtol 1e-10").arg(crate::example("enzyme_scan.sedml"))).rows();
    assert_eq!(rows.len(), 3 * 13);
    for (rows, km) in rows.chunks(13).zip([0.1, 1.0, 10.0]) {
        // 10 s after the start, and after the substrate is topped up.
        for substrate in [rows[2][1], rows[8][1]] {
            assert_near(&[2.0 - substrate + km * (2.0 / substrate).ln()], &[0.1 * 10.0]);
        }
    }
}

#[test]
fn changes_act_in_order_though_several_are_made_at_once() {
    let change = |target: &str, value| format!("<changeAttribute target=\"{target}\" newValue='{value}'/>");
    let changes = [change(RATE, 5), change(SPECIES, 7), change(RATE, 2), change("//localParameter[@value='2']", 0)];
    assert_near(&numbers(&run(&sedml(&changes.concat(), TO_1, "")).exits(0).stdout), &[0.0, 7.0, 1.0, 7.0]);
}

#[test]
fn ranges_are_counted_over_the_whole_file() {
    let range = |k| format!("<uniformRange id='r{k}' start='0' end='1' numberOfSteps='999999'/>");
    let ranges = (0..17).map(range).collect::<String>().replacen("r0", "i", 1);
    run(&sedml("", TO_1, &repeated("top", true, &ranges, "", "t"))).exits(1).says("more than 16777216 values in all");
}
