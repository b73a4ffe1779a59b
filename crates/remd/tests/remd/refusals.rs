//! Bad input, and what is said of it.

use blastema_interpreter::Interpreter;

use super::*;

fn complaint(file: File) -> String {
    let setup = match Setup::parse(Path::new("run.toml"), &file.text()) {
        Ok(setup) => setup,
        Err(problems) => return problems.to_string(),
    };
    let mut device = Interpreter::with_threads(1);
    let mut simulation = Simulation::new(&setup, &mut device, Communicator::default()).unwrap();
    let mut result = simulation.start();
    while result.is_ok() && !simulation.is_finished() {
        result = simulation.advance(u64::MAX).map(drop);
    }
    result.err().map_or("nothing".to_owned(), |error| error.to_string())
}

#[track_caller]
fn assert_says(file: File, expected: &str) {
    let said = complaint(file);
    assert!(said.contains(expected), "`{said}` does not say `{expected}`");
}

#[test]
fn wrong_keys_and_values() {
    for (system, expected) in [
        ("lattice = 'fcx', atoms = 32, density = 0.7", "did you mean `fcc`?"),
        ("lattice = 'fcc', atoms = 1, density = 0.7", "at least 2"),
        ("lattice = 'fcc', atoms = 1e15, density = 0.7", "the most that is supported"),
        ("lattice = 'fcc', density = 0.7", "`atoms` is missing"),
        ("lattice = 'fcc', atoms = 32", "either `density` or `box`"),
        ("lattice = 'fcc', atoms = 32, box = [4, 4]", "one side or three"),
        ("lattice = 'fcc', atoms = 32, box = 4, sphere = 2", "a cluster has no periodic box"),
        ("lattice = 'fcc', atoms = 32, density = '1 g/cm^3'", "units = \"physical\""),
        (
            "lattice = 'fcc', atoms = 32, density = 1",
            "run.toml:2: `cutoff`: the cut-off 1.75 is more than half the box",
        ),
        ("atoms = 32", "`lattice` or with `positions`"),
        ("positions = 'absent.xyz'", "cannot read `absent.xyz`"),
    ] {
        assert_says(File { system, ..ARGON }, expected);
    }
    for (potential, expected) in [
        ("kind = 'lennard-jones', cutoff = 1.5", "`truncation` is missing"),
        ("kind = 'lennard-jones', truncation = 'shift'", "needs a `cutoff`"),
        ("kind = 'wca', cutoff = 1.5", "always cut at its minimum"),
        ("kind = 'wca', epsilon = 0", "0 for every pair"),
        ("kind = 'wca', pair = [{ between = ['Ar', 'Arr'] }]", "did you mean `Ar`?"),
        ("kind = 'morse', cutoff = 1.5, truncation = 'cut'", "needs `alpha`"),
        ("kind = 'mie', exponents = [6, 12], cutoff = 1.5, truncation = 'cut'", "the larger first"),
        ("kind = 'expression', energy = 'sigam / r', cutoff = 1.5, truncation = 'cut'", "did you mean `sigma`?"),
        ("kind = 'expression', energy = '1 / r^3', cutoff = 1.5, truncation = 'tail'", "1/r^4 or faster"),
        ("kind = 'expression', energy = 'ln(1 - r)', cutoff = 1.5, truncation = 'cut'", "not finite at the cut-off"),
        ("kind = 'expression', energy = 'ln(r - 1.4)', cutoff = 1.5, truncation = 'cut'", "at the start, a force"),
    ] {
        assert_says(File { potential, ..ARGON }, expected);
    }
    for (rest, expected) in [
        ("format = 2", "the most that is supported is 1"),
        ("units = 'physical'", "need the `mass` of Ar"),
        ("output = { by_walker = 'a.pdb' }", "must end in .xyz or .dcd"),
        ("output = { by_walker = 'a.xyz', frame_every = 15 }", "a multiple of the 10 steps"),
        ("output = { minimum = 'a.xyz' }", "without a [minimise] table"),
        ("species = [{ name = 'A', atoms = 3 }, { name = 'B', atoms = 4 }]", "add up to 7"),
    ] {
        assert_says(File { rest, ..ARGON }, expected);
    }
    assert_says(File { exchange: "temperatures = [2, 1]", ..ARGON }, "from the lowest to the highest");
    assert_says(File { exchange: "temperatures = [1], ladders = 1e8", ..ARGON }, "atoms in all");
}

#[test]
fn all_problems_come_in_one_pass() {
    let said = complaint(File { dynamics: "step = -1, steps = 9, sed = 2", exchange: "temperatures = []", ..ARGON });
    let expected = "run.toml:3: `step`: expected a positive number, not -1\nrun.toml:3: unknown key `sed` in [dynamics]\n  \
                    help: did you mean `seed`?\nrun.toml:4: `temperatures`: the list is empty";
    assert_eq!(said, expected);
}

#[test]
fn malformed_and_overlapping_positions() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("start.xyz");
    let system = format!("positions = '{}'", path.display());
    for (text, expected) in [
        ("", "start.xyz: the file is empty"),
        ("99999999999999999\n\nAr 0 0 0", "ends after 1 of 99999999999999999 atoms"),
        ("1\n\nAr 0 0 0\nAr 1 1 1", "start.xyz:4: expected the number of atoms"),
        ("2\n\nAr 0 0 0\nAr 1 1", "start.xyz:4: expected 4 columns, not 3"),
        ("2\n\nAr 0 nan 0\nAr 1 1 1", "start.xyz:3: `nan` is not a finite number"),
        ("2\nLattice=\"4 0 0 0 4 0\"\nAr 0 0 0\nAr 1 1 1", "start.xyz:2: `Lattice` needs 9 numbers"),
        ("2\nLattice=\"4 0 0 0 4 0 4 4 0\"\nAr 0 0 0\nAr 1 1 1", "spans no volume"),
        ("2\nLattice=\"4 0 0 0 4 0 0 0 4\" pbc=\"T T F\"\nAr 0 0 0\nAr 1 1 1", "only some axes"),
        ("2\nProperties=species:S:1\nAr\nAr", "pos:R:3"),
        ("3\n\nAr 0 0 0\nAr 2 0 0\nAr 2 0 0", "start.xyz:5: atoms 2 and 3 overlap"),
        ("2\nLattice=\"4 0 0 0 4 0 0 0 4\"\nAr 0.1 0 0\nAr 3.9 0 0", "overlap: they start 0.2000 apart"),
        ("2\n\nAr 0 0 0\nAr 1 0 0\n2\nProperties=id:I:1:pos:R:3:species:S:1\n1 0 0 0 Ar\n2 0 0 1d0 Ar\n\n", "nothing"),
    ] {
        std::fs::write(&path, text).unwrap();
        assert_says(File { system: &system, ..ARGON }, expected);
    }
}

#[test]
fn a_step_that_blows_up() {
    for system in [ARGON.system, "lattice = 'fcc', atoms = 500, density = 0.8"] {
        let file = File { system, dynamics: "step = 0.08, steps = 4", ..ARGON };
        assert_says(file, "the run blew up at step");
        assert_says(file, "try a `step` smaller than 0.08");
    }
}

#[test]
fn doubtful_settings_get_a_warning() {
    let warning = |file: File| file.setup().warnings.to_string();
    assert_eq!(warning(ARGON), "");
    assert!(
        warning(File { potential: "kind = 'lennard-jones', truncation = 'none'", ..ARGON }).contains("nearest image")
    );
    let potential = "kind = 'lennard-jones', cutoff = 1.5, truncation = 'none'";
    assert!(warning(File { potential, ..ARGON }).contains("run.toml:2: `cutoff`: it has no effect"));
    let isolated = File { dynamics: "step = 0.003, steps = 1, thermostat = 'none'", ..ARGON };
    assert!(warning(File { exchange: "temperatures = [1, 2]", ..isolated }).contains("no known ensemble"));
}
