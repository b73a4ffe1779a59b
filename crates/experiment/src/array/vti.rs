//! VTK's XML images, `.vti`: text, base64 or raw bytes, inline or appended, with or without zlib.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use base64::Engine;
use blastema_diagnostics::Problem;
use blastema_formats::xml::{Node, XmlFile, children};

use super::element::{Element, Kind};
use super::image::{Array, Wanted, damaged, not_an_image};

pub(super) fn parse(bytes: &[u8], wanted: &Wanted) -> Result<Vec<f64>, Problem> {
    let (text, appended) = split(bytes).ok_or_else(damaged)?;
    let file = XmlFile::new(Path::new("").into(), text.into_owned());
    let document = file.parse().map_err(|problem| Problem::new(format!("cannot be read: {}", problem.message)))?;
    let root = document.root_element();
    let image = children(root, "ImageData").next();
    let image = image.ok_or_else(|| not_an_image(root.attribute("type").unwrap_or(root.tag_name().name())))?;
    let points = points_in(image.attribute("WholeExtent")).ok_or_else(damaged)?;
    let piece = children(image, "Piece").find(|piece| points_in(piece.attribute("Extent")) == Some(points));
    let piece = piece.ok_or_else(|| Problem::new("does not have the whole image in one piece"))?;

    let mut arrays = Vec::new();
    for (place, on_cells) in [("CellData", true), ("PointData", false)] {
        for node in children(piece, place).flat_map(|data| children(data, "DataArray")) {
            let components = node.attribute("NumberOfComponents").map_or(Ok(1), |count| count.trim().parse());
            let name = node.attribute("Name").unwrap_or("").to_owned();
            arrays.push(Array { name, on_cells, components: components.map_err(|_| damaged())?, source: node });
        }
    }
    let (Array { name, source: node, .. }, count) = wanted.choose(arrays, points)?;
    let big_endian = root.attribute("byte_order") == Some("BigEndian");
    let stored = node.attribute("type").unwrap_or("");
    let element = element(stored, big_endian).ok_or_else(|| Problem::new(format!("has `{name}` as `{stored}`")))?;
    let inline: String = node.children().filter(Node::is_text).filter_map(|text| text.text()).collect();
    let block = match node.attribute("format") {
        Some("ascii") => {
            let values: Option<Vec<f64>> = inline.split_whitespace().map(|word| element.parse(word)).collect();
            return values.filter(|values| values.len() == count).ok_or_else(damaged);
        }
        Some("binary") => from_base64(inline.as_bytes()).map(Cow::Owned),
        _ => appended_block(node, appended),
    };
    let width = if root.attribute("header_type") == Some("UInt64") { 8 } else { 4 };
    let (block, header) = (block.ok_or_else(damaged)?, Element { kind: Kind::Unsigned, width, big_endian });
    let length = count * element.width;
    let data = match root.attribute("compressor").unwrap_or("") {
        "" => plain(&block, header, length).map(Cow::Borrowed),
        "vtkZLibDataCompressor" => inflated(&block, header, length).map(Cow::Owned),
        other => {
            return Err(Problem::new(format!("is compressed by `{other}`")).help("save it with zlib or uncompressed"));
        }
    };
    Ok(element.numbers(&data.ok_or_else(damaged)?))
}

/// Appended data need not be XML, so they are cut out.
fn split(bytes: &[u8]) -> Option<(Cow<'_, str>, &[u8])> {
    const TAG: &[u8] = b"<AppendedData";
    let Some(tag) = bytes.windows(TAG.len()).position(|window| window == TAG) else {
        return Some((String::from_utf8_lossy(bytes), &[]));
    };
    let (text, data) = bytes.split_at(tag + bytes[tag..].iter().position(|&byte| byte == b'_')?);
    Some((String::from_utf8_lossy(text) + "</AppendedData></VTKFile>", &data[1..]))
}

fn points_in(extent: Option<&str>) -> Option<[u64; 3]> {
    let ends: Vec<i32> = extent?.split_whitespace().map(|end| end.parse().ok()).collect::<Option<_>>()?;
    let counts = ends.chunks_exact(2).map(|ends| u64::try_from(i64::from(ends[1]) - i64::from(ends[0]) + 1).ok());
    counts.collect::<Option<Vec<_>>>()?.try_into().ok()
}

fn element(name: &str, big_endian: bool) -> Option<Element> {
    let (kind, width) = match name.split_at(name.find(|c: char| c.is_ascii_digit())?) {
        ("Float", bits @ ("32" | "64")) => (Kind::Float, bits),
        ("Int", bits @ ("8" | "16" | "32" | "64")) => (Kind::Signed, bits),
        ("UInt", bits @ ("8" | "16" | "32" | "64")) => (Kind::Unsigned, bits),
        _ => return None,
    };
    Some(Element { kind, width: width.parse::<usize>().ok()? / 8, big_endian })
}

fn appended_block<'d>(node: Node, appended: &'d [u8]) -> Option<Cow<'d, [u8]>> {
    let offset = |node: Node| node.attribute("offset")?.trim().parse::<usize>().ok();
    let (start, root) = (offset(node)?, node.document().root_element());
    if children(root, "AppendedData").next()?.attribute("encoding") == Some("raw") {
        return appended.get(start..).map(Cow::Borrowed);
    }
    let next = root.descendants().filter_map(offset).filter(|&other| other > start).min();
    let end = next.or_else(|| appended.iter().position(|&byte| byte == b'<'))?;
    from_base64(appended.get(start..end)?).map(Cow::Owned)
}

/// A block's header and its data may be encoded apart, with padding between them.
fn from_base64(text: &[u8]) -> Option<Vec<u8>> {
    let text: Vec<u8> = text.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    let mut bytes = Vec::new();
    for part in text.split(|&byte| byte == b'=') {
        base64::engine::general_purpose::STANDARD_NO_PAD.decode_vec(part, &mut bytes).ok()?;
    }
    Some(bytes)
}

/// The length, then the bytes.
fn plain(block: &[u8], header: Element, length: usize) -> Option<&[u8]> {
    let (stated, data) = block.split_at_checked(header.width)?;
    data.get(..length).filter(|_| header.bits(stated) == length as u64)
}

/// The number of parts, two lengths before compression, each part's length after it, then the parts.
fn inflated(block: &[u8], header: Element, length: usize) -> Option<Vec<u8>> {
    let parts = usize::try_from(header.bits(block.get(..header.width)?)).ok()?;
    let (sizes, mut rest) = block.get(3 * header.width..)?.split_at_checked(parts.checked_mul(header.width)?)?;
    let mut data = Vec::new();
    for size in sizes.chunks_exact(header.width) {
        let part;
        (part, rest) = rest.split_at_checked(header.bits(size).try_into().ok()?)?;
        let room = length.checked_sub(data.len())? as u64;
        flate2::read::ZlibDecoder::new(part).take(room + 1).read_to_end(&mut data).ok()?;
    }
    (data.len() == length).then_some(data)
}
