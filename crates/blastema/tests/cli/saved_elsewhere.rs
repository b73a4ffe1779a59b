//! Experiment, XYZ and table files as Windows and spreadsheets save them.

use crate::{Folder, RAMP};

const ATOMS: &str = "# 1 Å\nsystem = { positions = 'in\\a.xyz' }\npotential = { kind = 'wca' }\n\
    dynamics = { step = 0.001, steps = 0 }\nexchange = { temperatures = [1] }\n";

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn energy(run_file: &[u8], xyz: &[u8]) -> Result<f64, String> {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("in")).unwrap();
    folder.write("e.toml", run_file);
    folder.write("in/a.xyz", xyz);
    let outcome = folder.call("remd e.toml --device interpreter --summary s.json");
    if outcome.status == Some(0) {
        Ok(folder.summary()["initial"]["energy"].as_f64().unwrap())
    } else {
        Err(outcome.stderr)
    }
}

#[test]
fn atoms_load_however_they_were_saved() {
    // One unit apart through the wall of the box, where the energy is 1.
    let clean = "2\nLattice=\"4 0 0 0 4 0 0 0 4\" pbc=\"T T T\"\nAr 0.5 0 0\nAr 3.5 0 0\n";
    let quoted = "\"Lattice=\"\"4 0 0 0 4 0 0 0 4\"\"\"";
    for xyz in [
        clean.replace('\n', "\r"),
        clean.replace('\n', "\r\r\n"),
        format!("\n1\n\nAr 0 0 0\n\n{clean}\n\u{1a}"),
        format!("2\t\t\t\n{quoted}\t\t\t\nAr\t0,5\t0\t0\nAr\t3,5\t0\t0\n\t\t\t\n"),
        format!("2;;;\n{quoted};;;\nAr;0,5;0;0\nAr;3,5;0;0\n;;;\n"),
        format!("2,,,\n{quoted},,,\nAr,5D-1,0,0\n\"Ar\",\"3.5\",0,0,\n"),
        "2\n\"Lattice=\"\"4\";0;0;0;4;0;0;0;\"4\"\"\"\nAr;0.5;0;0;;;;;\nAr;−0.5;0;0;;;;;\n".into(),
    ] {
        assert!((energy(ATOMS.as_bytes(), xyz.as_bytes()).unwrap() - 1.0).abs() < 1e-9, "{xyz:?}");
    }
    assert!((energy(&utf16(ATOMS), &utf16(clean)).unwrap() - 1.0).abs() < 1e-9);
    let ansi: Vec<u8> = ATOMS.chars().map(|c| c as u8).collect();
    assert!(energy(&ansi, b"2\n\nAr;1,234;0;0\nAr;0;0;0\n").unwrap_err().contains("a.xyz:3: `1,234` is ambiguous"));
    assert!(energy(&ansi, b"2\n\nAr;0;0;0\nAr;1;;0;7\n").unwrap_err().contains("a.xyz:4:"));
}

#[test]
fn paths_may_have_backslashes() {
    let experiment = format!("{RAMP}[population]\ntable = 'in\\t.csv'\n[set]\n'cell.x' = 'row.x'");
    let folder = Folder::new();
    std::fs::create_dir(folder.path("in")).unwrap();
    folder.write("e.toml", utf16(&experiment.replace("ramp.cellml", ".\\ramp.cellml")));
    folder.write("in/t.csv", utf16("name\tx\na\t1,5\nb\t2,5\n"));
    assert_eq!(folder.call("run e.toml --record cell.x --device interpreter").rows()[0], [1.5, 2.5]);
}

#[test]
fn a_row_of_units_is_understood_and_a_row_of_totals_is_refused() {
    let folder = Folder::with(&format!("{RAMP}[population]\ntable = 't.csv'\n[set]\n'cell.V' = 'row.v'"));
    for units in ["-,mV,-", ",mV,"] {
        folder.write("t.csv", format!("name,v,n\n{units}\na,500,1\nsumatriptan,250,1\n"));
        assert_eq!(folder.call("run e.toml --record cell.V --device interpreter").rows()[0], [0.5, 0.25]);
    }
    folder.write("t.csv", "name,v\na,0.1\nb,0.2\nTotal,0.3\n");
    folder.call("check e.toml").exits(1).says("t.csv:4: the last row is the total");
}

#[test]
fn a_saved_state_is_converted_from_the_unit_in_its_title() {
    let folder = Folder::with(&format!("initial = 's.csv'\n{RAMP}"));
    folder.write("s.csv", "blastema-state-1;cell.V (mV)\r\n0;-62,5\r\n");
    assert_eq!(folder.call("run e.toml --record cell.V --device interpreter").rows()[0], [-0.0625]);
}
