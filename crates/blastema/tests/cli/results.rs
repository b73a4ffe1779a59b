//! Result formats, several records, and `convert`. Other programs' readers are tried in `tests/python`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::{Folder, RAMP};

const FORMATS: [&str; 5] = ["csv", "parquet", "zarr", "pvd", "isd"];
const RUN: &str = "run e.toml --device interpreter";

/// Every cell differs. `cell.loss` is no state.
fn sheet(shape: &str, more: &str) -> Folder {
    let tissue = format!("[tissue]\nshape = {shape}\nspacing = 2\nvoltage = 'cell.V'\ndiffusivity = 0.1\n");
    Folder::with(&format!("{RAMP}{tissue}[set]\n'cell.V' = 'sin(cell.index)'\n'cell.x' = 'cell.index / 3'\n{more}"))
}

/// Two folders of whole fields, and a table.
const RECORDS: &str = "\
    [[record]]\nfile = 'out/a.zarr'\nvariables = ['cell.V', 'cell.loss']\nevery = 0.5\n\
    [[record]]\nfile = 'out/b.pvd'\nvariables = ['cell.x']\nfrom = 0.25\nevery = 0.75\n\
    [[record]]\nfile = 'out/c.parquet'\ncells = [1100, 3]\n";

impl Folder {
    fn as_csv(&self, name: &str) -> String {
        self.call(&format!("convert {name} --no-units")).exits(0).stdout
    }

    /// Runs into an empty folder `out`, and returns all that is in it.
    #[track_caller]
    fn files_of(&self, options: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        _ = fs::remove_dir_all(self.path("out"));
        fs::create_dir(self.path("out")).unwrap();
        self.call(&format!("run e.toml --summary s.json {options}")).exits(0);
        contents(&self.path("out"))
    }
}

fn contents(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| contents(&entry.unwrap().path())).collect(),
        Err(_) => [(path.to_owned(), fs::read(path).unwrap())].into(),
    }
}

#[test]
fn every_format_holds_the_same_bits_and_converts_to_every_other() {
    let listed = "[record]\ncells = [5, 2]";
    for folder in [Folder::with(RAMP), sheet("[3, 2, 2]", ""), sheet("[7]", listed), sheet("[40, 30]", "")] {
        let direct = folder.call(RUN).exits(0).stdout;
        for format in FORMATS {
            folder.call(&format!("{RUN} -o a.{format}")).exits(0);
            assert!(folder.as_csv(&format!("a.{format}")) == direct, "{format}");
        }
        // Each format is read once and written once, and the description goes along.
        let mut from = "a.isd".to_owned();
        for to in ["b.pvd", "b.csv", "b.parquet", "b.isd", "b.zarr"] {
            folder.call(&format!("convert {from} {to}")).exits(0);
            from = to.into();
        }
        let within = |name| contents(&folder.path(name)).into_values().collect::<Vec<_>>();
        assert!(within("b.zarr") == within("a.zarr"));
        assert!(folder.read("b.csv").starts_with("time (second),cell.V"));
    }
}

#[test]
fn each_of_several_records_is_what_it_would_be_alone() {
    let records = [
        "variables = ['cell.x']\nevery = 0.75\nfrom = 0.25",
        "variables = ['cell.loss', 'cell.x']\nevery = 0.5\ncells = [2]",
        "variables = ['cell.y']\nevery = 1\nfrom = 1.5",
    ];
    for method in ["euler", "adaptive"] {
        let (start, run) = (format!("{RAMP}[population]\nsize = 3\n"), format!("{RUN} --length 3.5 --method {method}"));
        let [first, second, third] = records;
        let folder = Folder::with(&format!(
            "{start}[[record]]\nfile = 'a.zarr'\n{first}\n[[record]]\n{second}\n[[record]]\nfile = 'c.csv'\n{third}"
        ));
        let printed = folder.call(&run).exits(0).stdout;
        for (record, written) in records.iter().zip([folder.as_csv("a.zarr"), printed, folder.read("c.csv")]) {
            assert_eq!(written, Folder::with(&format!("{start}[record]\n{record}")).call(&run).stdout, "{method}");
        }
    }
}

#[test]
fn options_act_on_the_first_record_if_all_have_files() {
    let folder = Folder::with(&format!("{RAMP}[[record]]\nfile = 'a.csv'\n[[record]]\nfile = 'b.csv'\nevery = 0.5"));
    assert_eq!(folder.call("run e.toml -o - --record cell.x --every 1").rows(), [[8.0], [2.53125]]);
    assert!(!folder.path("a.csv").exists());
    assert_eq!(folder.call("run e.toml --record cell.y").exits(0).stdout, "");
    assert_eq!((folder.read("a.csv").lines().next(), folder.read("b.csv").lines().count()), (Some("time,cell.y"), 4));
}

#[test]
fn ranks_write_the_files_of_one_device() {
    // The first has a single chunk. In the second, chunks end neither where slabs do nor at the full size.
    for shape in ["[40, 30]", "[701, 377]"] {
        let folder = sheet(shape, RECORDS);
        let alone = folder.files_of("--device interpreter");
        assert!(folder.files_of("--device interpreter,interpreter,interpreter") == alone, "{shape}");
    }
}

#[cfg(feature = "mpi")]
mod ranks {
    use super::*;

    #[test]
    fn processes_write_the_files_of_one_device() {
        let folder = sheet("[701, 377]", RECORDS);
        let alone = folder.files_of("--device interpreter");
        fs::remove_dir_all(folder.path("out")).and_then(|()| fs::create_dir(folder.path("out"))).unwrap();
        crate::ranks::mpi::launch(&folder, &[(3, RUN)]).exits(0);
        assert!(contents(&folder.path("out")) == alone);
    }
}

#[test]
fn faults_leave_fields_as_they_were() {
    let folder = sheet("[40, 30]", RECORDS);
    let clean = folder.files_of("--device interpreter --length 5");
    for fault in ["flip@9", "kill@6"] {
        let options = format!("--device interpreter --length 5 --redundancy 2 --spares 1 --inject {fault}");
        assert!(folder.files_of(&format!("{options} --checkpoint-every 4")) == clean, "{fault}");
        assert_eq!(folder.summary()["faults"]["detected"], 1);
    }
}

#[test]
fn a_resumed_run_carries_on_in_its_folders() {
    let folder = sheet("[40, 30]", RECORDS);
    let clean = folder.files_of("--device interpreter --length 5");
    let saving = "--length 5 --checkpoint saved --checkpoint-every 7 --resume";
    assert!(folder.files_of(&format!("{saving} --device interpreter")) == clean);
    let resume = |devices: &str| folder.call(&format!("run e.toml {saving} --summary s.json --device {devices}"));
    resume("interpreter").exits(0);
    assert!(contents(&folder.path("out")) == clean && folder.summary()["resumed_from"] == 20);

    for name in ["out/a.zarr", "out/b.frames"] {
        fs::rename(folder.path(name), folder.path("moved")).unwrap();
        resume("interpreter").exits(1).says("frames from before the checkpoint are not all in");
        fs::rename(folder.path("moved"), folder.path(name)).unwrap();
        assert!(contents(&folder.path("out")) == clean, "without {name}");
    }

    // As if it had been killed after step 14, while it wrote the frame of step 16.
    let mut saved = contents(&folder.path("saved")).into_keys();
    fs::remove_file(saved.rfind(|path| path.extension().is_some_and(|end| end == "checkpoint")).unwrap()).unwrap();
    for name in ["out/a.zarr", "out/b.frames"] {
        fs::rename(folder.path(name), folder.path(&format!("{name}.partial"))).unwrap();
    }
    folder.write("out/a.zarr.partial/x/0", "");
    folder.write("out/b.frames.partial/000005.vti", "torn");
    fs::remove_file(folder.path("out/b.frames.partial/000006.vti")).unwrap();
    fs::rename(folder.path("out/b.frames.partial/000004.vti"), folder.path("earlier")).unwrap();
    resume("interpreter").exits(1).says("the 5 frames from before the checkpoint are not all in");
    fs::rename(folder.path("earlier"), folder.path("out/b.frames.partial/000004.vti")).unwrap();
    resume("interpreter,interpreter").exits(0);
    assert!(contents(&folder.path("out")) == clean && folder.summary()["resumed_from"] == 14);
}

#[test]
fn a_failed_run_leaves_readable_partial_files_and_earlier_results() {
    let folder = sheet("[40, 30]", &RECORDS.replace("every = 0.5", ""));
    let earlier = folder.files_of("--device interpreter");
    folder.call(&format!("{RUN} --set cell.growth=1e200")).exits(1).says("not finite").says("a.zarr.partial");
    let now = contents(&folder.path("out"));
    assert!(earlier.iter().all(|(path, bytes)| now.get(path) == Some(bytes)));
    for (name, rows) in [("a.zarr", 2), ("b.frames", 1), ("c.parquet", 2)] {
        assert_eq!(folder.as_csv(&format!("out/{name}.partial")).lines().count(), 1 + rows, "{name}");
    }
    folder.call(RUN).exits(0);
    assert!(contents(&folder.path("out")) == earlier);
}

#[test]
fn measures_keep_their_empty_values_and_their_text() {
    let measures = "[measure]\nlow = { crossing = 'cell.V', threshold = 1 }\nend = { final = 'cell.x' }\n";
    let population = "[population]\ntable = 'drugs.csv'\n[set]\n'cell.current' = 'row.dose'\n";
    let folder = Folder::with(&format!("{RAMP}{population}{measures}"));
    folder.write("drugs.csv", "drug,dose\n=1+1,0.25\n\"a,b\",2.0\n=1+1,-1.5\n");
    let direct = folder.call(&format!("{RUN} --measures -")).exits(0).stdout;
    assert_eq!(
        direct,
        "index,low,end,drug,dose\n0,,2.53125,'=1+1,0.25\n1,0.25,2.53125,\"a,b\",2.0\n2,,2.53125,'=1+1,-1.5\n"
    );
    for format in FORMATS {
        folder.call(&format!("{RUN} --measures m.{format}")).exits(0);
        assert_eq!(folder.as_csv(&format!("m.{format}")), direct, "{format}");
    }
    folder.write("edited.csv", "drug;Index;low\nx;0;\ny;1;1 250,5\n");
    assert_eq!(folder.as_csv("edited.csv"), "drug,Index,low\nx,0.0,\ny,1.0,1250.5\n");
}

#[test]
fn names_from_a_model_stay_names() {
    let folder = Folder::new();
    let titles = ["../up", "'=SUM(A1)", "<b>&", "time", "cell", ".zattrs"].map(|name| format!(",{name}#0,{name}#1"));
    let table = format!("time{}\n0.0{}\n", titles.concat(), (1..=12).map(|k| format!(",{k}.5")).collect::<String>());
    folder.write("in.csv", &table);
    for format in FORMATS {
        fs::create_dir(folder.path(format)).unwrap();
        folder.call(&format!("convert in.csv {format}/a.{format}")).exits(0);
        assert_eq!(folder.as_csv(&format!("{format}/a.{format}")), table, "{format}");
    }
    let mut files = contents(&folder.path("zarr")).into_keys();
    assert!(files.all(|path| path.starts_with(folder.path("zarr/a.zarr"))));
    let image = fs::read(folder.path("pvd/a.frames/000000.vti")).unwrap();
    assert!(String::from_utf8_lossy(&image).contains("Name=\"&lt;b&gt;&amp;\""));
}

#[test]
fn only_a_result_is_ever_replaced() {
    let folder = Folder::with(RAMP);
    for (name, inside) in
        [("a.zarr", "a.zarr/notes.txt"), ("a.pvd", "a.frames/notes.txt"), ("c.zarr", "c.zarr/cell.x/notes.txt")]
    {
        folder.call(&format!("{RUN} -o {name}")).exits(0);
        folder.call(&format!("{RUN} -o {name}")).exits(0);
        folder.call(&format!("convert {name} {name}")).exits(1).says("would overwrite an input");
        folder.call(&format!("{RUN} -o {name} --summary {inside}")).exits(1).says("would overwrite another output");
        folder.write(inside, "mine");
        folder.call(&format!("{RUN} -o {name}")).exits(1).says("no result of Blastema's");
        assert_eq!(folder.read(inside), "mine");
    }
    folder.write("file.zarr", "mine");
    folder.call(&format!("{RUN} -o file.zarr")).exits(1).says("is in the way");

    folder.write("in.csv", "k\n1\n");
    for (more, phrase) in [
        ("[population]\ntable = 'in.csv'\n[record]\nfile = 'in.csv'", "would overwrite an input"),
        ("[[record]]\nfile = 'b.csv'\n[[record]]\nfile = './b.csv'", "would overwrite another output"),
        ("[[record]]\n[[record]]", "only one of several records may leave out `file`"),
        ("[record]\nfile = 'ramp'", "needs an extension"),
        ("[record]\nfile = 'absent/b.zarr'", "e.toml:7"),
        ("[population]\nsize = 4000\n[record]\nfile = 'b.parquet'", "12000 columns are more than"),
    ] {
        folder.write("e.toml", format!("{RAMP}{more}"));
        folder.call("run e.toml").exits(1).says(phrase);
    }
}

#[test]
fn damaged_and_foreign_results_are_refused() {
    let folder = sheet("[40, 30]", "");
    for format in FORMATS {
        folder.call(&format!("{RUN} -o a.{format}")).exits(0);
    }
    folder.write("a.frames/000003.vti", "torn");
    folder.call("convert a.pvd b.csv").exits(1).says("000003.vti`: it has the wrong size");
    assert!(!folder.path("b.csv").exists());
    folder.write("a.parquet", &fs::read(folder.path("a.parquet")).unwrap()[..999]);
    folder.call("convert a.parquet").exits(1).says("cannot read it as Parquet");
    let description = folder.read("a.zarr/.zattrs");
    for (old, new, phrase) in [
        ("\"blastema_format\": 1", "\"blastema_format\": 2", "reads only format 1"),
        ("\"all\": 1200", "\"all\": 0", "description is damaged"),
        ("\"all\": 1200", "\"all\": 1000000000000", "rewritten its arrays"),
        ("\"rows\": 5", "\"rows\": 6", "rewritten its arrays"),
    ] {
        folder.write("a.zarr/.zattrs", description.replace(old, new));
        folder.call("convert a.zarr").exits(1).says(phrase);
    }
    folder.call("convert .").exits(1).says("not a Zarr or VTK result");

    // The units beside a CSV file count only while they describe it.
    assert!(folder.call("convert a.csv").header().starts_with("time (second),"));
    folder.write("a.csv", "time,cell.V\n0,1\n");
    assert_eq!(folder.call("convert a.csv").header(), "time,cell.V");
}

#[test]
fn a_parquet_page_that_lacks_its_dictionary_is_refused() {
    let folder = Folder::new();
    folder.write("a.csv", "time,x\n0,1\n");
    folder.call("convert a.csv a.parquet").exits(0);
    let mut bytes = std::fs::read(folder.path("a.parquet")).unwrap();
    // In the first page's header: one value, in the plain encoding.
    let header = bytes.windows(4).position(|field| field == [0x15, 2, 0x15, 0]).unwrap();
    bytes[header + 3] = 16;
    folder.write("a.parquet", bytes);
    folder.call("convert a.parquet").exits(1).says("cannot read it as Parquet: it is damaged");
}
