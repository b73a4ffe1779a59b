//! Changes to elements and attributes that leave XML well-formed.

use fastrand::Rng;
use roxmltree::{Document, Node};

use super::{spliced, text};

const OPERATORS: &str = "plus minus times divide power root log exp floor rem quotient factorial min max eq lt and xor \
    not diff selector transpose determinant scalarproduct vectorproduct outerproduct";

fn parse(file: &[u8]) -> Option<Document<'_>> {
    Document::parse(str::from_utf8(file).ok()?).ok()
}

fn pick<'a>(document: &'a Document, rng: &mut Rng, suits: impl Fn(&Node) -> bool) -> Option<Node<'a, 'a>> {
    rng.choice(
        document
            .root_element()
            .descendants()
            .skip(1)
            .filter(|node| node.is_element() && suits(node))
            .collect::<Vec<_>>(),
    )
}

fn source<'a>(node: Node<'a, 'a>) -> &'a str {
    &node.document().input_text()[node.range()]
}

fn is_value(node: &Node) -> bool {
    ["ci", "cn", "apply", "piecewise", "vector", "matrix"].contains(&node.tag_name().name())
}

pub fn change(file: &[u8], donor: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let own = parse(file)?;
    let donor = parse(donor).filter(|_| rng.u8(..3) == 0);
    let other = donor.as_ref().unwrap_or(&own);
    let node = pick(&own, rng, |_| true)?;
    let (place, new) = match rng.u8(..16) {
        0 | 1 => (node.range(), String::new()),
        2 => (node.range(), source(node).repeat(if source(node).len() < 200 && rng.bool() { 200 } else { 2 })),
        3 => (node.range(), source(pick(other, rng, |it| it.tag_name().name() == node.tag_name().name())?).into()),
        4 => {
            let parent = |node: &Node| node.parent().map(|parent| parent.tag_name().name().to_owned());
            (node.range(), [source(node), source(pick(other, rng, |it| parent(it) == parent(&node))?)].concat())
        }
        5 => (node.range(), source(pick(other, rng, |_| true)?).into()),
        6 | 7 => (pick(&own, rng, is_value)?.range(), source(pick(other, rng, is_value)?).into()),
        8 => {
            let value = pick(&own, rng, is_value)?;
            let operator = rng.choice(OPERATORS.split_whitespace().collect::<Vec<_>>())?;
            let (depth, more) =
                (if rng.u8(..8) == 0 { 150 } else { 1 }, source(pick(&own, rng, is_value)?).repeat(rng.usize(..3)));
            let opening = format!("<apply><{operator}/>{}", if depth == 1 { &more } else { "<cn>2</cn>" });
            (value.range(), [opening.repeat(depth), source(value).into(), "</apply>".repeat(depth)].concat())
        }
        9 | 10 => {
            let has_text =
                |node: &Node| node.first_child().and_then(|it| it.text()).is_some_and(|text| !text.trim().is_empty());
            let leaf = pick(&own, rng, has_text)?;
            let like = pick(&own, rng, |it| has_text(it) && it.tag_name() == leaf.tag_name())?.text()?;
            let is_number = leaf.text()?.trim().parse::<f64>().is_ok();
            (leaf.first_child()?.range(), if is_number { text::number(rng) } else { like }.into())
        }
        _ => change_attribute(&own, rng)?,
    };
    Some(spliced(file, place, new.as_bytes()))
}

/// A value from elsewhere in the file makes references that lead to the wrong kind of thing, or in a circle.
fn change_attribute(document: &Document, rng: &mut Rng) -> Option<(std::ops::Range<usize>, String)> {
    let all: Vec<_> = document.descendants().flat_map(|node| node.attributes()).collect();
    let attribute = rng.choice(&all)?;
    let alike: Vec<_> = all.iter().filter(|other| other.name() == attribute.name()).collect();
    let value = match (rng.u8(..6), attribute.value()) {
        (0, _) => return Some((attribute.range(), String::new())),
        (1, _) => rng.choice(&all)?.value(),
        (2, _) => rng.choice(alike)?.value(),
        (_, "true") => "false",
        (_, "false") => "true",
        (_, value) if value.parse::<f64>().is_ok() => text::number(rng),
        (3, _) => rng.choice(all.iter().filter(|it| ["id", "name"].contains(&it.name())).collect::<Vec<_>>())?.value(),
        _ => rng.choice(alike)?.value(),
    };
    Some((attribute.range_value(), value.into()))
}
