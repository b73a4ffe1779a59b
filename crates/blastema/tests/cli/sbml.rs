//! SBML models whose results are known in closed form.

use std::f64::consts::E;

use crate::sbml_fixture::{assert_near, definition, document, folder, function, reaction, run};

const RK4: &str = "--method rk4 --step 0.0078125";

/// A → 2 B in a volume of 2, from [A] = 3, with a local rate constant of 1 that hides the global one.
pub fn decay() -> String {
    let law = "{(times k A cell)}<listOfLocalParameters><localParameter id='k' value='1'/></listOfLocalParameters>";
    let declared = "<compartment id='cell' size='2' units='litre' constant='true'/>
        <species id='A' compartment='cell' initialConcentration='3' substanceUnits='mole'/>
        <species id='B' compartment='cell' initialAmount='0'/>
        <parameter id='k' value='100' constant='true'/>";
    document(&(declared.to_owned() + &reaction("id='r'", "A", "2*B", law)), "")
}

#[test]
fn reactions_change_amounts_with_every_method() {
    for options in ["", RK4] {
        let rows = run(&decay(), "A [A] B r r.k k", options).rows();
        assert_near(&rows[1], &[6.0 / E, 3.0 / E, 12.0 - 12.0 / E, 6.0 / E, 1.0, 100.0]);
    }
    assert_eq!(run(&decay(), "", "").header(), "time,A,B");
}

#[test]
fn amounts_concentrations_and_local_parameters_can_be_set() {
    for (set, expected) in [
        ("[A]=5", [10.0, 5.0, 10.0]),
        ("A=5", [5.0, 2.5, 5.0]),
        ("[A]=default*2", [12.0, 6.0, 12.0]),
        ("[A]=500mM", [1.0, 0.5, 1.0]),
        ("cell=4", [12.0, 3.0, 12.0]),
        ("r.k=[A]+k", [6.0, 3.0, 618.0]),
    ] {
        assert_near(&run(&decay(), "A [A] r", &format!("--set {set}")).rows()[0], &expected);
    }
    run(&decay(), "A", "--set r=1").exits(1).says("`r` cannot be set");
}

#[test]
fn a_population_has_the_same_bits_on_each_device() {
    let folder = folder(&decay());
    folder.write("e.toml", "model = 'm.xml'\n[population]\nsize = 3\n[set]\n'[A]' = 'cell.index + 1'\n");
    let on =
        |device| folder.call(&format!("run e.toml {RK4} --length 1 --every 1 --record [A] --device {device}")).rows();
    assert_near(&on("interpreter")[1], &[1.0 / E, 2.0 / E, 3.0 / E]);
    assert_eq!(on("auto"), on("interpreter"));
}

#[test]
fn a_growing_compartment_dilutes_unless_a_rule_gives_the_concentration() {
    let lines = "<compartment id='V' size='1'/>
        <species id='A' compartment='V' initialConcentration='6'/>
        <species id='B' compartment='V' initialAmount='1'/>
        <parameter id='slope'/>
        <rateRule variable='V'>{1}</rateRule>
        <rateRule variable='B'>{2}</rateRule>
        <assignmentRule variable='slope'>{(rateOf A)}</assignmentRule>";
    assert_near(&run(&document(lines, ""), "A [A] B [B] slope", RK4).rows()[2], &[6.0, 2.0, 15.0, 5.0, -6.0 / 9.0]);
}

#[test]
fn initial_assignments_follow_their_dependencies_through_functions() {
    let lines = function("Square", "x", "(times x x)")
        + &function("Fourth", "x", "(Square (Square x))")
        + "<compartment id='V'/>
        <species id='A' compartment='V' initialConcentration='2'/>
        <parameter id='p' value='0' constant='true'/>
        <parameter id='x' value='7' constant='true'/>
        <initialAssignment symbol='p'>{(plus V (divide avogadro 6.02214179e23))}</initialAssignment>
        <initialAssignment symbol='V'>{(Fourth (plus A 1))}</initialAssignment>";
    assert_near(&run(&document(&lines, ""), "V A [A] p", "").rows()[2], &[81.0, 162.0, 2.0, 82.0]);
}

#[test]
fn stoichiometries_and_conversion_factors_scale_rates() {
    let lines = "<compartment id='V' size='1'/>
        <species id='A' compartment='V' initialAmount='0' conversionFactor='f'/>
        <species id='B' compartment='V' initialAmount='9' boundaryCondition='true'/>
        <parameter id='f' value='10'/>
        <assignmentRule variable='n'>{time}</assignmentRule>"
        .to_owned()
        + &reaction("id='r'", "B", "A", "{3}").replace("species='A'", "id='n' species='A'");
    assert_near(&run(&document(&lines, ""), "A B", RK4).rows()[2], &[60.0, 9.0]);

    let level_2 = "<compartment id='V' size='1'/>\n<species id='A' compartment='V' initialAmount='0'/>".to_owned()
        + &reaction("id='r'", "", "A", "{k}<listOfParameters><parameter id='k' value='3'/></listOfParameters>")
            .replace(" stoichiometry='1'/>", "><stoichiometryMath>{time}</stoichiometryMath></speciesReference>");
    let level_2 = document(&level_2, "").replace("level='3'", "level='2'");
    assert_near(&run(&level_2, "A", "--set [A]=1000mM").column(0), &[1.0, 2.5, 7.0]);
}

#[test]
fn algebraic_rules_are_matched_to_their_unknowns() {
    // The first rule could take `x`, but the second has nothing else.
    let lines = "<parameter id='x'/>\n<parameter id='y'/>\n<parameter id='c' value='8' constant='true'/>
        <algebraicRule>{(minus (plus x y) time)}</algebraicRule>
        <algebraicRule>{(minus (power x 3) c)}</algebraicRule>";
    assert_near(&run(&document(lines, ""), "x y", "").rows()[1], &[2.0, -1.0]);
    let extra = format!("{lines}\n<algebraicRule>{{x}}</algebraicRule>");
    run(&document(&extra, ""), "x", "").exits(1).says("overdetermined");
}

fn event(attributes: &str, content: &str, variable: &str, value: &str) -> String {
    let assignment = format!("<eventAssignment variable='{variable}'>{{{value}}}</eventAssignment>");
    format!("\n<event {attributes}>{content}<listOfEventAssignments>{assignment}</listOfEventAssignments></event>")
}

#[test]
fn events_keep_their_order_their_delays_and_the_amounts_of_species() {
    let trigger = "<trigger>{(gt time 0.5)}</trigger>";
    let lines = "<compartment id='V' size='1'/>
        <species id='A' compartment='V' initialConcentration='1'/>
        <species id='B' compartment='V' initialConcentration='4'/>
        <parameter id='x' value='1'/>
        <rateRule variable='B'>{0}</rateRule>"
        .to_owned()
        + &event(
            "useValuesFromTriggerTime='false'",
            &format!("{trigger}<priority>{{1}}</priority>"),
            "x",
            "(plus x 1)",
        )
        + &event(
            "useValuesFromTriggerTime='false'",
            &format!("{trigger}<priority>{{2}}</priority>"),
            "x",
            "(times x 10)",
        )
        + &event("", &format!("{trigger}<delay>{{1}}</delay>"), "A", "time")
        + &event("", "<trigger>{(gt time 0.75)}</trigger>", "V", "4");
    let rows = run(&document(&lines, ""), "x A [A] [B]", "").rows();
    assert_near(&rows[1], &[11.0, 1.0, 0.25, 1.0]);
    assert_near(&rows[2], &[11.0, 2.0, 0.5, 1.0]);
    run(&document(&lines, ""), "x", RK4).exits(1).says("cannot run the event");
}

#[test]
fn delays_look_back_with_every_method() {
    // x' = -x(t - 1) from a history of 1.
    let lines = "<parameter id='x' value='1'/>\n<parameter id='lag' value='1' constant='true'/>
        <rateRule variable='x'>{(minus (delay x lag))}</rateRule>";
    assert_near(&run(&document(lines, ""), "x", "").column(0), &[1.0, 0.0, -0.5]);
    // Euler sums the samples 1, 0.75, 0.5 and 0.25.
    assert_eq!(run(&document(lines, ""), "x", "--method euler --step 0.25").column(0), [1.0, 0.0, -0.625]);

    let clock = "<parameter id='y'/>\n<assignmentRule variable='y'>{(delay time 1.5)}</assignmentRule>";
    assert_near(&run(&document(clock, ""), "y", "").column(0), &[-1.5, -0.5, 0.5]);
    run(&document(clock, ""), "y", RK4).exits(1).says("--method adaptive");
}

#[test]
fn fast_reactions_are_at_the_equilibrium_that_they_would_reach() {
    let species = "<compartment id='V' size='1'/>
        <species id='A' compartment='V' initialAmount='4'/>
        <species id='B' compartment='V' initialAmount='0'/>
        <parameter id='first'/>
        <initialAssignment symbol='first'>{A}</initialAssignment>";
    // B is 3/4 of the total, and only B decays.
    let lines = species.to_owned()
        + &reaction("id='f' fast='true'", "A", "B", "{(minus (times 3 A) B)}")
        + &reaction("id='s'", "B", "", "{B}");
    let left = (-0.75_f64).exp();
    assert_near(&run(&document(&lines, ""), "A B first", "").rows()[1], &[left, 3.0 * left, 4.0]);

    let earlier = "<parameter id='y'/>\n<assignmentRule variable='y'>{(delay A 0.5)}</assignmentRule>";
    assert_near(&run(&document(&(lines + earlier), ""), "y", "").column(0)[..2], &[4.0, left.sqrt()]);

    let autocatalytic = species.to_owned() + &reaction("id='f' fast='true'", "A", "B", "{(times A B)}");
    assert_near(&run(&document(&autocatalytic, ""), "A B", "--set [B]=1").rows()[0], &[0.0, 5.0]);
}

#[test]
fn submodels_are_converted_replaced_and_deleted() {
    let inner = "<compartment id='V' size='1'/>
        <species id='S' compartment='V' initialAmount='0'/>
        <parameter id='clock' value='0'/>
        <parameter id='k' value='1'/>
        <initialAssignment metaid='override' symbol='k'>{3}</initialAssignment>
        <rateRule variable='clock'>{1}</rateRule>
        <port id='out' idRef='clock'/>"
        .to_owned()
        + &reaction("id='r'", "", "S", "{k}");
    let replaced = "<replacedElement submodelRef='a' portRef='out' conversionFactor='ten'/>";
    let outer = format!(
        "<parameter id='ten' value='10'/>
        <parameter id='two' value='2'/>
        <parameter id='clock' value='5'><listOfReplacedElements>{replaced}</listOfReplacedElements></parameter>
        <parameter id='k' value='99'><replacedBy submodelRef='b' idRef='k'/></parameter>
        <submodel id='a' modelRef='inner' timeConversionFactor='two' extentConversionFactor='ten'/>
        <submodel id='b' modelRef='inner'><listOfDeletions><deletion metaIdRef='override'/></listOfDeletions></submodel>"
    );
    let (names, expected) = ("clock a__S b__S b__clock k", [15.0, 30.0, 2.0, 2.0, 1.0]);
    assert_near(&run(&document(&outer, &definition("inner", &inner)), names, "").rows()[2], &expected);

    let external = "<externalModelDefinition id='inner' source='parts.xml'/>";
    let folder = folder(&document(
        &outer,
        &format!("<listOfExternalModelDefinitions>{external}</listOfExternalModelDefinitions>"),
    ));
    folder.write("parts.xml", document(&inner, ""));
    assert_near(&folder.call("run m.xml --length 2 --every 2 --record b__S --set k=4").column(0), &[0.0, 8.0]);
}

#[track_caller]
fn refused(document: &str) -> crate::Outcome {
    folder(document).call("check m.xml").exits(1)
}

#[test]
fn every_fault_is_reported_with_its_line() {
    let lines = "<parameter id='rate' value='1,5'/>
        <parameter id='x' value='1'/>
        <parameter id='unset'/>
        <rateRule variable='x'>{(times rte unset)}</rateRule>
        <assignmentRule variable='x'>{1}</assignmentRule>
        <parametre id='y'/>
        <parameter id='z' value='1' constnat='true'/>";
    refused(&document(lines, ""))
        .says("m.xml:2: `value` is `1,5`, not a number")
        .says("m.xml:4: `unset` has no value")
        .says("m.xml:5: `rte` is not defined\n  help: did you mean `rate`?")
        .says("m.xml:6: `x` has two rules")
        .says("m.xml:7: `<model>` cannot hold `<listOfParametres>`")
        .says("m.xml:8: `<parameter>` has no attribute `constnat`");
}

#[test]
fn packages_are_refused_by_name_unless_they_only_describe() {
    let with = |package: &str, element: &str| {
        let namespace = format!("http://www.sbml.org/sbml/level3/version1/{package}/version1");
        decay().replace("</model>", &format!("<{element} xmlns='{namespace}'/></model>"))
    };
    refused(&with("qual", "listOfTransitions")).says("package `qual` is not supported");
    refused(&with("fbc", "listOfObjectives")).says("package `fbc`");
    assert_near(&run(&with("layout", "listOfLayouts"), "A", "").rows()[0], &[6.0]);
    refused(&decay().replace("level='3'", "level='1'")).says("Level 1 is not supported");
}

#[test]
fn cycles_and_explosions_are_refused() {
    let using =
        |name: &str| format!("<parameter id='x'/>\n<assignmentRule variable='x'>{{({name} 1)}}</assignmentRule>");
    refused(&document(&(function("F", "x", "(F x)") + &using("F")), "")).says("`F` calls itself");
    let doubling = (1..60).map(|n| function(&format!("F{n}"), "x", &format!("(plus (F{0} x) (F{0} x))", n - 1)));
    let functions = function("F0", "x", "x") + &doubling.collect::<String>();
    refused(&document(&(functions + &using("F59")), "")).says("expands to more than");

    let holding = |inner: &str| format!("<submodel id='a' modelRef='{inner}'/>\n<submodel id='b' modelRef='{inner}'/>");
    refused(&document(&holding("d"), &definition("d", &holding("m")))).says("contains itself");
    let doubling = (1..50).map(|n| definition(&format!("d{n}"), &holding(&format!("d{}", n - 1))));
    refused(&document(&holding("d49"), &(definition("d0", "") + &doubling.collect::<String>())))
        .says("too many elements");

    let external = |source: &str| {
        let definition = format!("<externalModelDefinition id='e' source='{source}' modelRef='e'/>");
        document(
            &holding("e"),
            &format!("<listOfExternalModelDefinitions>{definition}</listOfExternalModelDefinitions>"),
        )
    };
    refused(&external("m.xml")).says("leads back to itself");
    refused(&external("urn:miriam:biomodels.db:1")).says("nothing is fetched");
}
