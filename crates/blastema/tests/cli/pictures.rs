//! `blastema plot` and `--report`.

use std::fs;

use crate::{Folder, RAMP};

const SHEET: &str = "[tissue]\nshape = [3, 2]\nspacing = 1\nvoltage = 'cell.V'\ndiffusivity = 0.1\n\
    [set]\n'cell.current' = 'cell.index'\n[record]\nvariables = ['cell.V']\n";

/// The content of each `<text>`.
fn texts(markup: &str) -> Vec<&str> {
    markup.split("</text>").filter_map(|before| Some(before.rsplit_once("<text ")?.1.split_once('>')?.1)).collect()
}

#[track_caller]
fn assert_shows(markup: &str, wanted: &[&str]) {
    let texts = texts(markup);
    assert!(wanted.iter().all(|text| texts.contains(text)), "not all of {wanted:?} in {texts:?}");
}

#[test]
fn a_table_from_elsewhere_is_drawn_with_its_units_and_its_text_as_text() {
    let folder = Folder::new();
    folder.write(
        "t.csv",
        "time (millisecond),<b>&V (millivolt),c (microA_per_cm2)\n0,-80,0.001\n1,NaN,inf\n2,20,0.004\n",
    );
    folder.call("plot t.csv -o t.svg").exits(0);
    assert_shows(&folder.read("t.svg"), &["time (ms)", "&lt;b&gt;&amp;V (mV)", "c (10⁻³ µA/cm²)", "−80"]);

    folder.call("plot t.csv --size 300x200 --dpi 48").exits(0);
    let png = fs::read(folder.path("t.png")).unwrap();
    assert_eq!((&png[1..4], &png[16..24]), (&b"PNG"[..], &[0, 0, 0, 150, 0, 0, 0, 100][..]));
}

#[test]
fn what_is_left_out_is_told() {
    let folder = Folder::new();
    folder.write("m.csv", "index,apd,none,dose\n0,300,,0\n1,,,1\n2,350,,10\n");
    let outcome = folder.call("plot m.csv --log x -o m.svg").exits(0);
    outcome.says("1 of 3 rows have no `apd`").says("not positive");
    assert_shows(&folder.read("m.svg"), &["dose", "apd", "no values"]);
}

#[test]
fn wrong_calls_and_results_are_refused_and_leave_an_earlier_picture_alone() {
    let folder = Folder::new();
    folder.write("t.csv", "time,voltage#0,voltage#1\n0,1,2\n1,2,3\n");
    folder.write("m.csv", "index,apd,drug\n0,1,a\n1,2,b\n");
    folder.write("rowless.csv", "time,v\n");
    folder.write("bare.csv", "time\n0\n1\n");
    folder.write("result.png", "time,v\n0,1\n");
    folder.write("p.png", "earlier");
    for (words, phrase) in [
        ("absent.csv", "absent.csv"),
        ("rowless.csv", "no rows"),
        ("bare.csv", "no column"),
        ("t.csv --show voltge", "`voltage`"),
        ("t.csv --from 5", "times run from 0 to 1"),
        ("t.csv --cells 7-9", "none of the cells"),
        ("t.csv --kind map", "--shape"),
        ("t.csv --shape 1,1", "cell 1 is not in a tissue"),
        ("t.csv --shape 2,1 --slice z=4", "outside the tissue"),
        ("t.csv --by drug", "--by does not apply"),
        ("t.csv --kind wave", ".gif"),
        ("t.csv --size 10000x10000 --dpi 2400", "too many pixels"),
        ("m.csv --kind raster", "needs traces"),
        ("m.csv --show drug", "holds text"),
        ("m.csv --where drug=c", "no row meets"),
    ] {
        folder.call(&format!("plot {words} -o p.png")).exits(1).says(phrase);
    }
    folder.call("plot t.csv -o p.pdf").exits(1).says(".svg");
    folder.call("plot result.png").exits(1).says("overwrite an input");
    folder.call("plot t.csv --range 2,1").exits(2);
    assert_eq!(folder.read("p.png"), "earlier");
}

#[test]
fn every_format_gives_the_same_picture_of_a_tissue() {
    let folder = Folder::with(&format!("{RAMP}{SHEET}"));
    let pictures = ["csv", "parquet", "zarr", "pvd"].map(|format| {
        folder.call(&format!("run e.toml --device interpreter -o r.{format}")).exits(0);
        folder.call(&format!("plot r.{format} --at 0.5 -o r.svg")).exits(0);
        folder.read("r.svg")
    });
    assert_shows(&pictures[0], &["x (mm)", "t = 0.5 s"]);
    assert!(pictures.iter().all(|picture| *picture == pictures[0]));
    folder.call("plot r.zarr --kind wave").exits(0);
    assert!(fs::read(folder.path("r.gif")).unwrap().starts_with(b"GIF89a"));
}

#[test]
fn a_report_shows_a_study_with_its_text_as_text_and_changes_no_bit() {
    let study = "# <script>\n[population]\ntable = 'drugs.csv'\ngrid.dose = [0, 1, 2]\n\
        [set]\n'cell.current' = 'row.dose'\n[measure]\nlast = { final = 'cell.V' }\n";
    let folder = Folder::with(&format!("{RAMP}{study}"));
    folder.write("drugs.csv", "drug\n<script>\nplain\n");
    folder.call("run e.toml --device interpreter --summary s.json").exits(0);
    assert_eq!(folder.call("run e.toml --device interpreter --report r.html").exits(0).stdout, "");
    let page = folder.read("r.html");
    assert_shows(&page, &["dose", "last (V)", "&lt;script&gt;", "plain", "cell.V (V)", "time (s)"]);
    assert!(page.contains("<td>last (V)</td><td>6 of 6</td><td>0</td><td>0</td><td>2</td><td>4</td><td>4</td>"));
    assert!(page.contains(folder.summary()["digest"].as_str().unwrap()));
    assert!(page.contains("# &lt;script&gt;") && !page.contains("<script"));
    folder.call("run e.toml --report e.toml").exits(1).says("overwrite an input");
}

#[test]
fn a_report_of_a_tissue_has_its_wave() {
    let folder = Folder::with(&format!("{RAMP}{SHEET}"));
    for output in ["", "-o r.zarr"] {
        folder.call(&format!("run e.toml --device interpreter --report r.html {output}")).exits(0);
        let page = folder.read("r.html");
        assert_shows(&page, &["t = 1 s", "activation time (s)"]);
        assert!(page.contains("src=\"data:image/gif;base64,R0lGODlh"));
    }
}

#[test]
fn a_log_histogram_says_what_it_leaves_out() {
    let folder = Folder::new();
    folder.write("t.csv", "index,x\n0,-5\n1,1\n2,10\n");
    folder.call("plot t.csv --kind histogram --log x -o t.svg").exits(0).says("left out of the log scale");
}

#[test]
fn a_grid_is_the_x_axis_in_whatever_order_it_was_written() {
    let population = "[population]\nsize = 20\ngrid.dose = ['1 nM', '0.5 nM', '2 nM']\n";
    let folder = Folder::with(&format!("{RAMP}{population}[measure]\nx = {{ final = 'cell.x' }}"));
    for name in ["m.csv", "m.parquet", "m.zarr"] {
        folder.call(&format!("run e.toml --device interpreter --measures {name}")).exits(0);
        folder.call(&format!("plot {name} -o m.svg")).exits(0);
        assert_shows(&folder.read("m.svg"), &["dose (nM)"]);
    }
}
