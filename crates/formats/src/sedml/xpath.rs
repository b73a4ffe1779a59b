//! The part of XPath that SED-ML targets use: steps by name, with tests on attributes or a position.
//!
//! Prefixes are dropped. Files in the wild often leave them undeclared, or bind them to another version of the
//! model's format.

use blastema_diagnostics::Problem;

use crate::xml::{self, Node};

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
    pub fn select<'a, 'input>(&self, document: Node<'a, 'input>) -> Vec<Node<'a, 'input>> {
        self.steps.iter().fold(vec![document], |nodes, step| {
            let (mut found, mut searched_to) = (Vec::new(), 0);
            for node in nodes {
                if !step.any_depth {
                    found.extend(step.among_children(node));
                } else if node.range().end > searched_to {
                    searched_to = node.range().end;
                    found.extend(node.descendants().flat_map(|parent| step.among_children(parent)));
                }
            }
            found.sort_by_key(|node| node.range().start);
            found
        })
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

    fn among_children<'a, 'input>(&self, parent: Node<'a, 'input>) -> Vec<Node<'a, 'input>> {
        let passes = |node: &Node| {
            let has =
                |&(name, value): &(&str, &str)| node.attributes().any(|own| own.name() == name && own.value() == value);
            (self.name == "*" || self.name == xml::tag(*node)) && self.tests.iter().all(has)
        };
        let passing = (1..).zip(xml::elements(parent).filter(passes));
        passing.filter(|(index, _)| self.position.is_none_or(|wanted| wanted == *index)).map(|(_, node)| node).collect()
    }
}

/// The local part of the name that `text` begins with, and what follows it.
fn name(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !c.is_alphanumeric() && !"_-:*".contains(c)).unwrap_or(text.len());
    let (name, rest) = text.split_at(end);
    Some((name.rsplit(':').next().filter(|local| !local.is_empty() && !name.contains("::"))?, rest))
}
