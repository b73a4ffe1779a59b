//! A bound on the work that a document's entities cause.
//!
//! The parser limits how deep references nest, but neither how often a large entity is used nor how many entities
//! it searches for each use. This estimate errs on the high side and needs no parse.

use rustc_hash::FxHashMap;

/// What any file may expand by, in bytes, beyond a few times its own size.
const ALLOWANCE: usize = 1 << 22;

/// The parser's own limit on nesting.
const MAX_NESTING: usize = 10;

/// The offset of the reference at which expansion becomes absurd, if it does.
pub fn excess(text: &str) -> Option<usize> {
    let declarations: Vec<(&str, &str)> = memchr::memmem::find_iter(text.as_bytes(), "<!ENTITY")
        .filter_map(|at| declaration(&text[at + "<!ENTITY".len()..]))
        .collect();
    if declarations.is_empty() {
        return None;
    }
    let mut costs = FxHashMap::<&str, usize>::default();
    for _ in 0..MAX_NESTING {
        for (position, &(name, value)) in declarations.iter().enumerate() {
            let inner = references(value).filter_map(|(_, name)| costs.get(name));
            let cost = inner.fold(value.len() + position / 16, |sum, cost| sum.saturating_add(*cost));
            costs.entry(name).and_modify(|known| *known = cost.max(*known)).or_insert(cost);
        }
    }
    let mut left = ALLOWANCE + 4 * text.len();
    for (offset, name) in references(text) {
        match left.checked_sub(costs.get(name).copied().unwrap_or(0)) {
            Some(rest) => left = rest,
            None => return Some(offset),
        }
    }
    None
}

/// The name and value in the text that follows `<!ENTITY`.
fn declaration(text: &str) -> Option<(&str, &str)> {
    let (name, rest) = split_name(text.trim_start());
    let rest = rest.trim_start();
    let quote = rest.chars().next().filter(|c| matches!(c, '"' | '\''))?;
    Some((name, rest[1..].split_once(quote)?.0))
}

fn references(text: &str) -> impl Iterator<Item = (usize, &str)> {
    memchr::memchr_iter(b'&', text.as_bytes()).map(|at| (at, split_name(&text[at + 1..]).0))
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| c.is_ascii_whitespace() || matches!(c, ';' | '&' | '<')).unwrap_or(text.len()))
}
