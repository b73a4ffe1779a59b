//! XML files: decoding, parsing within limits, and line numbers.
//!
//! A UTF-8 file is held once and its tree borrows from it. Nothing that a file refers to is ever fetched.

mod encoding;
mod entities;
mod tags;

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use blastema_diagnostics::{Location, Problem};
pub use roxmltree::{Document, Node};

/// The bytes between entries of the line index.
const BLOCK: usize = 1024;

#[derive(Clone)]
pub struct XmlFile {
    path: Arc<Path>,
    text: String,
    /// The line on which each block starts. The parser would count from the top of the file on every call.
    block_lines: Vec<u32>,
}

impl XmlFile {
    pub fn decode(path: &Path, bytes: Vec<u8>) -> Result<Self, Problem> {
        let path: Arc<Path> = path.into();
        let text = encoding::decode(bytes)
            .map_err(|(line, message)| Problem::new(message).at(Location { file: path.clone(), line }))?;
        Ok(Self::new(path, text))
    }

    pub fn new(path: Arc<Path>, text: String) -> Self {
        let mut block_lines = vec![1];
        for block in text.as_bytes().chunks(BLOCK) {
            block_lines.push(line_breaks(block).saturating_add(block_lines[block_lines.len() - 1]));
        }
        Self { path, text, block_lines }
    }

    pub fn parse(&self) -> Result<Document<'_>, Problem> {
        if !self.text.trim_start().starts_with('<') {
            let cause = if self.text.trim().is_empty() { "the file is empty" } else { "the file is not XML" };
            return Err(Problem::new(cause).at(self.line(0)));
        }
        if let Some(offset) = entities::excess(&self.text) {
            let problem = Problem::new("XML entities expand without end, or to far more than the file's size");
            return Err(problem.at(self.at_offset(offset)));
        }
        if let Some((offset, message)) = tags::excess(&self.text) {
            return Err(Problem::new(message).at(self.at_offset(offset)));
        }
        let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
        let document = Document::parse_with_options(&self.text, options).map_err(|error| self.malformed(&error))?;
        // Entities can nest what the text does not.
        match too_deep(document.root_element()) {
            Some(node) => Err(self.problem(node, tags::too_deep())),
            None => Ok(document),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn location(&self, node: Node) -> Location {
        self.at_offset(node.range().start)
    }

    pub fn problem(&self, node: Node, message: impl Into<String>) -> Problem {
        Problem::new(message).at(self.location(node))
    }

    /// An attribute that must be there and not blank.
    pub fn required<'a>(&self, node: Node<'a, '_>, name: &str) -> Result<&'a str, Problem> {
        attribute(node, name).ok_or_else(|| self.problem(node, format!("`<{}>` needs a `{name}` attribute", tag(node))))
    }

    /// An attribute that must hold a finite number.
    pub fn number(&self, node: Node, name: &str) -> Result<f64, Problem> {
        let text = self.required(node, name)?;
        parse_real(text).ok_or_else(|| self.problem(node, format!("`{name}` is `{text}`, not a finite number")))
    }

    fn line(&self, line: u32) -> Location {
        Location { file: self.path.clone(), line }
    }

    pub fn at_offset(&self, offset: usize) -> Location {
        let block = offset / BLOCK;
        self.line(self.block_lines[block].saturating_add(line_breaks(&self.text.as_bytes()[block * BLOCK..offset])))
    }

    fn malformed(&self, error: &roxmltree::Error) -> Problem {
        use roxmltree::Error::{UnclosedRootNode, UnexpectedEndOfStream};
        match error {
            UnclosedRootNode | UnexpectedEndOfStream => Problem::new("malformed XML: the file ends too early")
                .at(self.at_offset(self.text.trim_end().len()))
                .help("it may have been cut short, or lack a closing tag"),
            _ => Problem::new(format!("malformed XML: {error}")).at(self.line(error.pos().row)),
        }
    }
}

fn line_breaks(bytes: &[u8]) -> u32 {
    memchr::memchr_iter(b'\n', bytes).count() as u32
}

fn too_deep<'a, 'input>(root: Node<'a, 'input>) -> Option<Node<'a, 'input>> {
    let mut open = vec![root.children()];
    while let Some(children) = open.last_mut() {
        match children.find(Node::is_element) {
            Some(child) if open.len() == tags::MAX_DEPTH => return Some(child),
            Some(child) => open.push(child.children()),
            None => drop(open.pop()),
        }
    }
    None
}

/// An element's name without its prefix.
pub fn tag<'input>(node: Node<'_, 'input>) -> &'input str {
    node.tag_name().name()
}

/// The child elements, without the text and comments between them.
pub fn elements<'a, 'input>(node: Node<'a, 'input>) -> impl Iterator<Item = Node<'a, 'input>> + Clone {
    node.children().filter(Node::is_element)
}

/// The child elements with this local name, in any namespace.
pub fn children<'a, 'input>(node: Node<'a, 'input>, name: &str) -> impl Iterator<Item = Node<'a, 'input>> + Clone {
    elements(node).filter(move |&child| tag(child) == name)
}

pub fn child<'a, 'input>(node: Node<'a, 'input>, name: &str) -> Option<Node<'a, 'input>> {
    children(node, name).next()
}

/// The `item`s of every `list` in `node`.
pub fn items<'a>(node: Node<'a, 'a>, list: &'a str, item: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    children(node, list).flat_map(move |list| children(list, item))
}

/// The trimmed value of an attribute that has no prefix or that of its element. A blank one counts as absent.
pub fn attribute<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    let own = node.tag_name().namespace();
    let found = node.attributes().find(|a| a.name() == name && (a.namespace().is_none() || a.namespace() == own))?;
    Some(found.value().trim()).filter(|value| !value.is_empty())
}

/// A finite decimal number, with or without a point or an exponent.
pub fn parse_real(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

/// Text as it must be written in an element or in double quotes.
pub fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// XML Schema's `boolean`.
pub fn parse_flag(text: &str) -> Option<bool> {
    match text {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

/// An element's own text, trimmed, and joined where comments split it.
pub fn text<'a>(node: Node<'a, '_>) -> Cow<'a, str> {
    joined_text(node.children())
}

pub fn joined_text<'a, 'input: 'a>(nodes: impl Iterator<Item = Node<'a, 'input>>) -> Cow<'a, str> {
    let mut parts = nodes.filter(Node::is_text).filter_map(|node| node.text());
    match (parts.next().unwrap_or(""), parts.next()) {
        (only, None) => only.trim().into(),
        (first, Some(second)) => [first, second].into_iter().chain(parts).collect::<String>().trim().to_owned().into(),
    }
}
