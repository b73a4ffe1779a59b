//! The table reader, on files as people save them.

use blastema_formats::isd;
use blastema_formats::table::{Heading, Numbers, Text};

fn parse(bytes: impl AsRef<[u8]>) -> Result<Numbers, String> {
    Numbers::parse("t.csv".as_ref(), bytes.as_ref()).map_err(|problems| problems.to_string())
}

#[test]
fn every_dialect_gives_the_same_numbers() {
    let clean = "time,x\n0,1.5\n0.25,-1200.5\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        clean,
        "\u{feff}time,x\r\n0,1.5\r\n0.25,-1200.5",
        "time,x\r0,1.5\r\r0.25,-1200.5\r",
        "sep=;\ntime;x\n0;1,5\n0,25;-1.200,5\n",
        "time\tx\n0\t1,5\n0,25\t−1 200,5\n",
        "Run 3, left ventricle;;\n;;\ntime (ms);x [mV];\n0;1,5;\n;;\n0,25;-1200,5;\nExported by hand\n",
        "Run 3, left ventricle\ntime,x\nms,mV\n0,1.5\n0.25,\"-1,200.5\"\n",
        "time,x\n\"0\",\"1,5\"\n\"0,25\",\"-1200,5\"\n",
        "# made with a script\n# time x\n 0   1.5\n0.25 -1.2005e3\n",
        "time（ms）,x\n０,1.5\n#0.1,9\n0.25,-1200.5\n",
        ",time,x\n0,0,1.5\n1,0.25,-1200.5\n",
    ];
    for bytes in texts.map(str::as_bytes).into_iter().chain([&utf16[..], b"time (\xb5s),x\n0,1.5\n0.25,-1200.5"]) {
        let table = parse(bytes).unwrap();
        let names: Vec<&str> = table.headings.iter().map(|heading| heading.name.as_str()).collect();
        assert_eq!((names, &table.values[..]), (vec!["time", "x"], &[0.0, 1.5, 0.25, -1200.5][..]), "{bytes:?}");
    }
}

#[test]
fn units_are_told_from_indices() {
    let table = parse("time(ms),v[2],[S],rate (1/(ms))\n0,1,2,3").unwrap();
    let headings: Vec<_> = table.headings.iter().map(|heading| (&*heading.name, &*heading.unit)).collect();
    assert_eq!(headings, [("time", "ms"), ("v[2]", ""), ("[S]", ""), ("rate", "1/(ms)")]);
}

#[test]
fn a_first_row_without_numbers_is_not_taken_for_the_header() {
    let parse = |text: &str| Text::parse("t.csv".as_ref(), text.as_bytes());
    for text in ["drug,ic50\na,NA\nb,7\n", "Run 3, left\n\ndrug,ic50\na,3\nb,7\n", "#a,b\ndrug,ic50\na,3\nb,7\n"] {
        let table = parse(text).unwrap();
        assert_eq!((&*table.headings[0].name, table.rows.len()), ("drug", 2), "{text:?}");
    }
    let doubt = parse("drug,lot\nabc,def\nx,7\ny,8\n").err().unwrap().to_string();
    assert!(doubt.contains("t.csv:1: this row and line 2 could both be the header"), "{doubt}");
}

#[test]
fn a_last_row_with_one_cell_is_told_from_a_note() {
    let last = |text: &str| Text::parse("t.csv".as_ref(), text.as_bytes()).unwrap().rows.pop().unwrap().cells;
    assert_eq!(last("drug,a,b\nA,1,2\ncontrol,,\n"), ["control", "", ""]);
    assert_eq!(last("drug,a,b\nA,1,2\ncontrol,,\n,,\nIn nM,,\nFrom lot 7\n"), ["control", "", ""]);
    assert_eq!(last("drug,a,b\nA,1,2\n# vehicle only\ncontrol,,\n"), ["control", "", ""]);
    assert_eq!(last("drug,a,b\r\nA,1,\"two\r\nlines\"\r\ncontrol,,\r\n"), ["control", "", ""]);
    assert_eq!(last("drug,a,b\nA,1,2\n\n# lots\nFrom lot 7\nConfidential\n"), ["A", "1", "2"]);
    assert_eq!(last("drug,a,b\nA,1,2\n\nno drug,NA,\n"), ["no drug", "NA", ""]);
    assert_eq!(last("```csv\ndrug,a,b\nA,1,2\nB,3,4\n```\n"), ["B", "3", "4"]);
    for note in ["Notes for this\n1. From lot 7\n2. In nM", "- from lot 7", "From lot 7\n2024-05-01\n7"] {
        assert_eq!(last(&format!("drug,a\nA,1\n\n{note}\n")), ["A", "1"], "{note}");
    }
    assert_eq!(last("drug,a\nA,1\n5-FU,\n"), ["5-FU", ""]);
    assert_eq!(last("drug,a,b\nA,1,\"see\n\"\ncontrol,,\n"), ["control", "", ""]);
    assert_eq!(last("a,b\n1,2\n\n1 measured in air\n"), ["1", "2"]);
    assert_eq!(last("a,b\n1,2\n\nEnd\n"), ["1", "2"]);
    assert_eq!(last("a,b\n1,2\nNA,\n"), ["NA", ""]);
    assert_eq!(last("a,b\n1,2\ninf,\nIn nM,\n"), ["inf", ""]);
}

#[test]
fn doubt_and_damage_are_named_with_their_line() {
    for (text, message) in [
        ("time;x\n0;1,234\n1;2\n", "t.csv:2: column `x`: `1,234` is ambiguous"),
        ("time;x\n0;1.234\n1;2\n", "t.csv:2: column `x`: `1.234` is ambiguous"),
        ("time;x\n0;1,5\n\n1;2.5\n", "t.csv:4: `2.5` and `1,5` (line 2) have different decimal marks"),
        ("time,x\n0,1,5\n1,2,5\n", "t.csv:2: the row has 3 cells, but the header has 2"),
        ("time,x\n0,1\n\"a,2\n2,3\n", "t.csv:3: a quote in this row is never closed"),
        (
            &format!("{}\n{}", "x,".repeat(2000), "1,2\n".repeat(2000)),
            "t.csv: the header has 2000 columns, but most rows",
        ),
        ("time,x\n0,1\n1,\n2,3\n", "t.csv:3: column `x`: the value is missing"),
        ("time,x\nO,1\n1,2\n", "t.csv:2: column `time`: `O` is not a number"),
        ("time,x\n#DIV/0!,1\n1,2\n", "t.csv:2: column `time`: `#DIV/0!` is not a number"),
        ("time,x\n0,1\n#N/A,2\n", "t.csv:3: column `time`: `#N/A` is not a number"),
        ("drug,a\nA,1\nB,3\nFrom lot 7\n", "t.csv:4: this could be a note, or a row"),
        ("drug,a\nA,1\n\nB,3\n\ncontrol,\n", "t.csv:6: this could be a note, or a row"),
        ("drug,a\n1,1\n2,3\ncontrol,\n", "t.csv:4: this could be a note, or a row"),
        ("drug,a\nA,\"1\n\"\nvehicle control,\n", "t.csv:4: this could be a note, or a row"),
        ("0,1\n1,2\n", "t.csv:1: the table has no header"),
        ("#\n", "t.csv: the table has no columns"),
        ("\n\n", "t.csv: the file is empty"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.contains(message), "{text:?}: {error}");
    }
    let falling = parse("time,x\n1,0\n0,0\n").unwrap().times("t.csv".as_ref()).unwrap_err();
    assert!(falling.to_string().starts_with("t.csv:3: the time falls from 1 to 0"), "{falling}");
}

#[test]
fn isd_is_read_in_both_byte_orders_and_never_in_part() {
    let headings = [("time", "ms"), ("x", "")].map(|(name, unit)| Heading { name: name.into(), unit: unit.into() });
    let mut bytes = Vec::new();
    isd::write_header(&mut bytes, &headings, "run 3").unwrap();
    assert_eq!(isd::comment(&bytes), Some(&b"run 3"[..]));
    let header = bytes.len();
    bytes.extend([0.5, -0.1].map(f64::to_le_bytes).concat());
    let table = parse(&bytes).unwrap();
    assert_eq!((&table.headings[..], &table.values[..]), (&headings[..], &[0.5, -0.1][..]));
    assert!((4..bytes.len()).all(|length| parse(&bytes[..length]).is_err() == (length != header)));

    let sizes = [1, 2, 5, 0].map(u32::to_be_bytes).concat();
    let big = [&b"ISDF\x01\0\0\x002001-02-03T04:05:06Z"[..], &sizes, b"hi\0\0\0\x01t", &2.5_f64.to_be_bytes()].concat();
    let table = parse(big).unwrap();
    assert_eq!((&*table.headings[0].name, table.values), ("t", vec![2.5]));
}
