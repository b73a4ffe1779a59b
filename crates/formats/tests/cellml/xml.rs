use crate::fixture::*;

/// Its one constant, on line 3, has a name that is not ASCII.
fn sample() -> String {
    model("1.0", &[component("c", &["é volt 2.5"], &[])])
}

fn declared(encoding: &str, text: &str) -> String {
    format!("<?xml version='1.0' encoding='{encoding}'?>{text}")
}

fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|c| u8::try_from(c).unwrap()).collect()
}

/// The same document, with the same lines, as different programs save it.
fn spellings(text: &str) -> Vec<Vec<u8>> {
    let mut all: Vec<Vec<u8>> = vec![
        text.into(),
        format!("\u{feff}{}", declared("UTF-8", text)).into(),
        format!(" <?xml\tversion = \"1.0\"?>{text}").into(),
        declared("UTF-16", text).into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        text.replace('<', "<p:").replace("<p:/", "</p:").replace("xmlns=", "xmlns:p=").into(),
        format!("<!DOCTYPE model SYSTEM 'absent.dtd' [<!ENTITY u 'volt'>]>{}", text.replace("volt", "&u;")).into(),
        latin1(&declared("ISO-8859-1", text)),
        latin1(&declared("latin-1", text)),
    ];
    for text in [format!("\u{feff}{text}"), declared("UTF-16", text)] {
        all.push(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
        all.push(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
    }
    all
}

#[test]
fn every_spelling_gives_the_same_value() {
    for bytes in spellings(&sample()) {
        assert_eq!(at(&load(bytes).unwrap(), 0.0).value("c.é"), 2.5);
    }
}

#[test]
fn every_spelling_gives_the_same_line() {
    let far_down = sample().replace("<variable", &format!("{}<variable", "  \n".repeat(2000))).replace("2.5", "x");
    spellings(&far_down).into_iter().for_each(|bytes| assert_refused(bytes, &[(2003, "`x`")]));
}

#[test]
fn says_what_a_file_is_if_it_cannot_be_read() {
    assert_refused("", &[(0, "empty")]);
    assert_refused("time,V\n0,1\n", &[(0, "not XML")]);
    assert_refused("PK\x03\x04", &[(0, "cannot unpack")]);
    assert_refused("<html/>", &[(1, "`<html>`")]);
    assert_refused("<model xmlns='urn:other'/>", &[(1, "not CellML")]);
    assert_refused("<sbml/>", &[(1, "needs a `level`")]);
    assert_refused("<sedML/>", &[(1, "SED-ML")]);
    assert_refused("<phsp/>", &[(1, "a sweep is not a model")]);
    assert_refused(latin1(&sample()), &[(3, "not valid UTF-8")]);
    assert_refused(declared("klingon", &sample()), &[(1, "unknown encoding")]);
    assert_refused(sample().replace("</component>", "</part>"), &[(3, "malformed XML")]);
    assert_refused(sample().replace("</model>", ""), &[(3, "ends too early")]);
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let whole = declared("UTF-8", sample().trim_end());
    (0..whole.len()).for_each(|length| assert!(load(&whole.as_bytes()[..length]).is_err(), "{length}"));
}

#[test]
fn refuses_entities_that_explode_or_come_from_elsewhere() {
    let with = |entities: &str, uses: &str| format!("<!DOCTYPE model [{entities}]>{}", sample().replace("2.5", uses));
    let tower: String = (0..30).map(|i| format!("<!ENTITY e{} '{}'>", i + 1, format!("&e{i};").repeat(10))).collect();
    let large = format!("<!ENTITY e '{}'>", "x".repeat(100_000));
    assert_refused(with(&format!("<!ENTITY e0 'x'>{tower}"), "&e30;"), &[(1, "entities expand")]);
    assert_refused(with(&large, &"&e;".repeat(100_000)), &[(3, "entities expand")]);
    assert_refused(with("<!ENTITY e '&e;'>", "&e;"), &[(1, "entity reference loop")]);
    let files = [("main", with("<!ENTITY e SYSTEM 'number'>", "&e;")), ("number", "2.5".into())];
    assert_problems(&load_files(&files).unwrap_err(), &[(3, "unknown entity")]);
}
