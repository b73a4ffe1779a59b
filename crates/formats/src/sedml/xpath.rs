//! The part of XPath that SED-ML targets use: steps by name, with tests on attributes or a position.
//!
//! Prefixes are dropped. Files in the wild often leave them undeclared, or bind them to another version of the
//! model's format.

use blastema_diagnostics::Problem;

use roxmltree::NodeId;
use rustc_hash::FxHashMap;

use crate::xml::{self, Document, Node};

/// A document's elements by their names and attributes, so that a target is found without a search.
pub struct Index<'a> {
    root: Node<'a, 'a>,
    /// In document order. An element is listed under its parent, and under `None`.
    elements: FxHashMap<(Option<NodeId>, Mark<'a>), Vec<Node<'a, 'a>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Mark<'a> {
    Name(&'a str),
    Attribute(&'a str, &'a str),
}

impl<'a> Index<'a> {
    pub fn new(document: &'a Document<'a>) -> Self {
        let mut elements = FxHashMap::<_, Vec<Node>>::default();
        for node in document.descendants().filter(Node::is_element) {
            let attributes = node.attributes().map(|own| Mark::Attribute(own.name(), own.value()));
            for mark in attributes.chain([Mark::Name(xml::tag(node))]) {
                for scope in [None, node.parent().map(|parent| parent.id())] {
                    let listed = elements.entry((scope, mark)).or_default();
                    listed.extend((listed.last() != Some(&node)).then_some(node));
                }
            }
        }
        Self { root: document.root(), elements }
    }

    fn marked(&self, parent: Option<Node>, mark: Mark<'a>) -> impl Iterator<Item = Node<'a, 'a>> {
        self.elements.get(&(parent.map(|parent| parent.id()), mark)).into_iter().flatten().copied()
    }
}

pub struct Target<'t> {
    steps: Vec<Step<'t>>,
    /// Set if the path ends at an attribute.
    pub attribute: Option<&'t str>,
}

struct Step<'t> {
    any_depth: bool,
    name: &'t str,
    tests: Vec<(&'t str, &'t str)>,
    position: Option<usize>,
}

impl<'t> Target<'t> {
    pub fn parse(text: &'t str) -> Result<Self, Problem> {
        Self::read(text).ok_or_else(|| {
            Problem::new(format!("the XPath `{text}` is not supported"))
                .help("write steps such as `/sbml:sbml/sbml:model/sbml:listOfParameters/sbml:parameter[@id='k']`")
        })
    }

    fn read(text: &'t str) -> Option<Self> {
        let (mut steps, mut rest) = (Vec::new(), text.trim());
        while !rest.is_empty() {
            let deep = ["//", "/descendant::"].iter().find_map(|opening| rest.strip_prefix(opening));
            rest = deep.or(rest.strip_prefix('/')).or(steps.is_empty().then_some(rest))?;
            if let Some(attribute) = rest.strip_prefix('@') {
                let (name, after) = name(attribute)?;
                return (after.is_empty() && deep.is_none()).then_some(Self { steps, attribute: Some(name) });
            }
            let (name, after) = name(rest)?;
            let mut step = Step { any_depth: deep.is_some(), name, tests: Vec::new(), position: None };
            rest = after;
            while let Some(predicate) = rest.strip_prefix('[') {
                rest = step.predicate(predicate)?;
            }
            steps.push(step);
        }
        Some(Self { steps, attribute: None })
    }

    /// The elements, in document order.
    pub fn select(&self, index: &Index<'t>) -> Vec<Node<'t, 't>> {
        self.steps.iter().fold(vec![index.root], |nodes, step| {
            let mut found = match step.any_depth {
                true => step.below(&nodes, index),
                false => nodes.into_iter().flat_map(|node| step.among_children(node, index)).collect(),
            };
            found.sort_by_key(|node| node.id().get());
            found
        })
    }

    /// Whether what it selects depends on one of these attributes.
    pub fn tests_any(&self, attributes: &[&str]) -> bool {
        self.steps.iter().flat_map(|step| &step.tests).any(|(name, _)| attributes.contains(name))
    }

    /// What the last steps require of an attribute, joined by dots. It names things that only an import or a
    /// submodel brings, which the file itself does not show.
    pub fn spelt_name(&self, attribute: &str, steps: usize) -> Option<String> {
        let last = &self.steps[self.steps.len().checked_sub(steps)?..];
        let names = last.iter().map(|step| Some(step.tests.iter().find(|(name, _)| *name == attribute)?.1));
        Some(names.collect::<Option<Vec<_>>>()?.join("."))
    }
}

impl<'t> Step<'t> {
    /// Reads up to and including the closing bracket.
    fn predicate(&mut self, mut rest: &'t str) -> Option<&'t str> {
        if self.position.is_some() {
            return None;
        }
        if let Some((Ok(position), after)) = rest.split_once(']').map(|(inner, after)| (inner.trim().parse(), after)) {
            self.position = Some(position);
            return Some(after);
        }
        loop {
            let (attribute, after) = name(rest.trim_start().strip_prefix('@')?)?;
            let quoted = after.trim_start().strip_prefix('=')?.trim_start();
            let quote = quoted.chars().next().filter(|quote| matches!(quote, '\'' | '"'))?;
            let (value, after) = quoted[1..].split_once(quote)?;
            self.tests.push((attribute, value));
            match after.trim_start().strip_prefix("and") {
                Some(more) => rest = more,
                None => return after.trim_start().strip_prefix(']'),
            }
        }
    }

    /// What every element that passes has.
    fn mark(&self) -> Option<Mark<'t>> {
        let tested = self.tests.first().map(|&(name, value)| Mark::Attribute(name, value));
        tested.or((self.name != "*").then_some(Mark::Name(self.name)))
    }

    fn passes(&self, node: &Node) -> bool {
        let has =
            |&(name, value): &(&str, &str)| node.attributes().any(|own| own.name() == name && own.value() == value);
        (self.name == "*" || self.name == xml::tag(*node)) && self.tests.iter().all(has)
    }

    fn among_children(&self, parent: Node<'t, 't>, index: &Index<'t>) -> Vec<Node<'t, 't>> {
        let likely: Box<dyn Iterator<Item = Node>> = match self.mark() {
            Some(mark) => Box::new(index.marked(Some(parent), mark)),
            None => Box::new(xml::elements(parent)),
        };
        let mut passing = likely.filter(|node| self.passes(node));
        match self.position {
            Some(position) => position.checked_sub(1).and_then(|before| passing.nth(before)).into_iter().collect(),
            None => passing.collect(),
        }
    }

    fn below(&self, nodes: &[Node<'t, 't>], index: &Index<'t>) -> Vec<Node<'t, 't>> {
        let mut parents: Vec<Node> = match self.mark() {
            Some(mark) => index.marked(None, mark).filter_map(|node| node.parent()).collect(),
            None => index.root.descendants().collect(),
        };
        parents.sort_by_key(|node| node.id().get());
        parents.dedup();
        let is_given = |outer: Node| nodes.binary_search_by_key(&outer.id().get(), |node| node.id().get()).is_ok();
        parents.retain(|parent| parent.ancestors().any(is_given));
        parents.into_iter().flat_map(|parent| self.among_children(parent, index)).collect()
    }
}

/// The local part of the name that `text` begins with, and what follows it.
fn name(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !c.is_alphanumeric() && !"_-:*".contains(c)).unwrap_or(text.len());
    let (name, rest) = text.split_at(end);
    Some((name.rsplit(':').next().filter(|local| !local.is_empty() && !name.contains("::"))?, rest))
}
