//! However a network is written, it ends up as a few classes with the right values.

use blastema_model::Model;

use crate::fixture::*;
use crate::values::*;

const CELLS: usize = 60;
const STIMULATED_EVERY: usize = 12;

#[derive(Clone, Copy)]
struct Style {
    capsules: bool,
    shuffled: bool,
    /// Whether a module's name has its cell's number.
    numbered: bool,
}

fn voltage(cell: usize) -> f64 {
    (cell % CELLS * 7 % CELLS) as f64
}

/// In each cell, one gate structure plays three roles and one pool structure two.
fn flat_ring(style: Style) -> File {
    let mut file = File::of(&[variable("pulse", "1000")]);
    let id = |name: &str, cell: usize| format!("{name}{}{}", if style.numbered { "_" } else { "#" }, cell % CELLS);
    for cell in 0..CELLS {
        let own = |name: &str| id(name, cell);
        let port = |name: &str, port: u32| format!("{}:{port}", own(name));
        let path = |name: &str| if style.capsules { format!("{}/{}", own("cell"), own(name)) } else { own(name) };
        let v = state("v", &voltage(cell).to_string(), "(plus (times gates (minus outside inside)) coupling drive)");
        let inputs = ["gates", "inside", "outside", "coupling", "drive"].map(input);
        file.module(&path("membrane"), &[&[v][..], &inputs].concat());
        for (gate, slope) in [("m", "1"), ("h", "2"), ("n", "4")] {
            file.module(&path(gate), &[input("v"), variable("open", &format!("(times {slope} v)"))]);
            file.edge(&port("membrane", 1), &port(gate, 1)).edge(&port(gate, 2), &port("membrane", 2));
        }
        for (pool, level, to) in [("cytosol", "3", 3), ("bath", "5", 4)] {
            file.module(&path(pool), &[constant("level", level)]).edge(&port(pool, 1), &port("membrane", to));
        }
        if cell % STIMULATED_EVERY == 0 {
            file.edge("m:1", &port("membrane", 6));
        } else {
            file.module(&own("ground"), &[constant("level", "0")]).edge(&port("ground", 1), &port("membrane", 6));
        }
        let (mut entrance, mut exit) = (("membrane", 5), ("membrane", 1));
        if style.capsules {
            file.module(&own("cell"), &[]).edge(&port("cell", 1), &port("membrane", 5));
            file.edge(&port("membrane", 1), &port("cell", 2));
            (entrance, exit) = (("cell", 1), ("cell", 2));
        }
        file.module(&own("gap"), &junction());
        for side in 0..2 {
            file.edge(&format!("{}:{}", id(exit.0, cell + side), exit.1), &port("gap", 1 + side as u32));
            file.edge(&port("gap", 3 + side as u32), &format!("{}:{}", id(entrance.0, cell + side), entrance.1));
        }
    }
    if style.shuffled {
        let scramble =
            |text: &String| text.bytes().fold(0_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(16_777_619));
        file.modules.sort_by_cached_key(scramble);
        file.edges.sort_by_cached_key(scramble);
    }
    file
}

fn junction() -> [Quantity; 4] {
    [input("left"), input("right"), variable("to_left", "(minus right left)"), variable("to_right", "(minus to_left)")]
}

fn coupling(cell: usize) -> f64 {
    voltage(cell + 1) + voltage(cell + CELLS - 1) - 2.0 * voltage(cell)
}

#[test]
fn a_ring_without_templates_becomes_three_classes() {
    for bits in 0..8 {
        let style = Style { capsules: bits & 1 != 0, shuffled: bits & 2 != 0, numbered: bits & 4 != 0 };
        let model = flat_ring(style).model();
        assert_eq!(class_sizes(&model), [60, 55, 1], "style {bits}");
        let cells = model.classes.iter().find(|class| class.instances == 60).unwrap();
        // Only the voltage differs, and only the far side of the gap, the coupling and the drive come from elsewhere.
        assert_eq!((cells.columns.len(), cells.links.len()), (1, 3), "style {bits}");
        for cell in 0..CELLS {
            let drive = if cell % STIMULATED_EVERY == 0 { 1000.0 } else { 0.0 };
            let name = format!("membrane{}{cell}:v", if style.numbered { "_" } else { "#" });
            assert_eq!(rate(&model, &name), 14.0 * voltage(cell) + coupling(cell) + drive, "style {bits}, {name}");
        }
    }
}

#[test]
fn templates_joined_one_to_one_become_one_class() {
    let mut file = File::default();
    file.module("*cell", &[state("v", "0", "coupling"), input("coupling")]).module("*gap", &junction());
    for k in 0..CELLS {
        file.instance(&format!("c{k}"), "cell", &[("cell", 1, equation("v", &voltage(k).to_string()))]);
        file.instance(&format!("g{}", k * 11 % CELLS), "gap", &[]);
        for side in 0..2 {
            let cell = (k + side) % CELLS;
            file.edge(&format!("c{cell}:1"), &format!("g{k}:{}", 1 + side));
            file.edge(&format!("g{k}:{}", 3 + side), &format!("c{cell}:2"));
        }
    }
    let model = file.model();
    assert_eq!((class_sizes(&model), model.classes[0].links.len()), (vec![60], 2));
    for k in 0..CELLS {
        assert_eq!(rate(&model, &format!("cell:v@c{k}")), coupling(k));
        assert_eq!(start(&model, &format!("gap:right@g{k}")), voltage(k + 1));
    }
}

#[test]
fn one_cell_with_many_like_modules_stays_one_class() {
    let mut file = File::of(&[variable("long", &format!("(plus {})", "time ".repeat(50)))]);
    (0..10).for_each(|k| _ = file.module(&format!("pool{k}"), &[constant("level", &k.to_string())]));
    assert_eq!(class_sizes(&file.model()), [1]);
}

#[test]
fn whole_exponents_are_never_lifted_to_columns() {
    let mut file = File::default();
    (0..20).for_each(|k| _ = file.module(&format!("m{k}"), &[variable("a", &format!("(power {k} {})", 2 + k % 2))]));
    let model = file.model();
    assert_eq!((class_sizes(&model), start(&model, "m4.a"), start(&model, "m5.a")), (vec![10, 10], 16.0, 125.0));
}

/// Ten chains of four stages, each of which reads the quantity `y` of the one before.
fn chains(y: Quantity) -> Model {
    let mut file = File::default();
    file.module("*stage", &[input("x"), y]).module("*source", &[variable("y", "0")]);
    for chain in 0..10 {
        file.instance(&format!("s{chain}"), "source", &[("source", 1, equation("y", &chain.to_string()))]);
        let mut before = format!("s{chain}:1");
        for stage in 0..4 {
            let id = format!("c{chain}_{stage}");
            file.instance(&id, "stage", &[]).edge(&before, &format!("{id}:1"));
            before = format!("{id}:2");
        }
    }
    file.model()
}

#[test]
fn chains_are_split_by_depth_and_fused_again() {
    for y in [variable("y", "(times 2 x)"), state("y", "(times 2 x)", "0")] {
        let model = chains(y);
        assert_eq!((class_sizes(&model), model.classes[0].links.len()), (vec![10], 0));
        assert_eq!(start(&model, "stage:y@c3_3"), 48.0);
    }
}
