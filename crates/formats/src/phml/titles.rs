//! Readable, unique titles for modules and instances.

use rustc_hash::{FxHashMap, FxHashSet};

use super::structure::{Structure, Template};
use crate::xml;

/// How many enclosing capsules a title may name.
const LONGEST_PATH: usize = 6;

/// A title for each of `modules`: its name if no other has it, else with as few of its capsules before it as tell it
/// apart, else with a counter.
pub fn of_modules(structure: &Structure, modules: &[usize]) -> Vec<String> {
    let name = |module: usize| identifier(&structure.modules[module].name);
    let mut titles: Vec<String> = modules.iter().map(|&module| name(module)).collect();
    // The place in `titles`, the outermost module named so far, and the path from there.
    let mut unsettled: Vec<_> = (0..).zip(modules).map(|(place, &module)| (place, module, name(module))).collect();
    for _ in 0..=LONGEST_PATH {
        let mut uses: FxHashMap<String, usize> = FxHashMap::default();
        unsettled.iter().for_each(|(.., path)| *uses.entry(path.clone()).or_default() += 1);
        let lengthen = |(place, outermost, path): (usize, usize, String)| {
            if uses[&path] == 1 {
                titles[place] = path;
                return None;
            }
            let parent = structure.modules[outermost].parent?;
            Some((place, parent, format!("{}.{path}", name(parent))))
        };
        unsettled = unsettled.into_iter().filter_map(lengthen).collect();
    }
    number_repeats(&mut titles);
    titles
}

/// A title for each instance of a template: its label, or else its place among them, from 1.
pub fn of_instances(structure: &Structure, template: &Template) -> Vec<String> {
    let label = |&instance: &u32| xml::attribute(structure.instances[instance as usize].node, "label");
    let title = |(ordinal, instance): (u32, _)| label(instance).map_or_else(|| ordinal.to_string(), identifier);
    let mut titles: Vec<String> = (1..).zip(&template.instances).map(title).collect();
    if template.instances.iter().any(|instance| label(instance).is_some()) {
        number_repeats(&mut titles);
    }
    titles
}

/// A title for all the copies of a module, one of which has this name: `gate` for `gate_12`.
pub fn of_copies(name: &str) -> String {
    let stem = name.trim_end_matches(|c: char| !c.is_alphabetic());
    identifier(if stem.is_empty() { name } else { stem })
}

/// Replaces what would break a column title or a name in an expression.
fn identifier(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric(), "_")
}

/// Adds `_2`, `_3` and so on to each title that an earlier one has too.
fn number_repeats(titles: &mut [String]) {
    let mut taken: FxHashSet<String> = titles.iter().cloned().collect();
    let mut uses: FxHashMap<String, usize> = FxHashMap::default();
    for title in titles {
        let count = uses.entry(title.clone()).or_default();
        *count += 1;
        while *count > 1 {
            let numbered = format!("{title}_{count}");
            if taken.insert(numbered.clone()) {
                *title = numbered;
                break;
            }
            *count += 1;
        }
    }
}
