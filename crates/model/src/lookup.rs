//! From names to variables and back.

use std::cell::OnceCell;

use blastema_diagnostics::{Problem, candidates, nearest};
use rustc_hash::FxHashMap;

use crate::{Member, NameGroup, Names, Probe, Quantity};

/// One quantity in some of its group's members.
#[derive(Clone, Copy, Debug)]
pub struct Selection<'a> {
    group: &'a NameGroup,
    position: usize,
    pub members: &'a [Member],
}

impl<'a> Selection<'a> {
    pub fn quantity(&self) -> &'a Quantity {
        &self.group.quantities[self.position]
    }

    /// Where `member`, one of [`Self::members`], keeps the quantity.
    pub fn probe(&self, member: &Member) -> Probe {
        let placement = &self.group.placements[member.placement as usize];
        Probe { class: placement.class, variable: placement.variables[self.position], instance: member.instance.into() }
    }
}

impl Member {
    /// The full name of a quantity in this member.
    pub fn qualify(&self, quantity: &str) -> String {
        if self.title.is_empty() { quantity.to_owned() } else { format!("{quantity}@{}", self.title) }
    }
}

impl Names {
    /// Every quantity that is not an alias, in all its members, in the order of the default output.
    pub fn listed(&self) -> impl Iterator<Item = Selection<'_>> {
        let all = self.groups.iter().flat_map(|group| {
            (0..group.quantities.len()).map(move |position| Selection { group, position, members: &group.members })
        });
        all.filter(|selection| !selection.quantity().alias && !selection.members.is_empty())
    }

    /// The full name of a variable, if users have one for it that is not an alias. This searches all names.
    pub fn title_of(&self, probe: Probe) -> Option<String> {
        self.listed().find_map(|selection| {
            let mut placements = selection.group.placements.iter();
            placements.find(|at| at.class == probe.class && at.variables[selection.position] == probe.variable)?;
            let member = selection.members.iter().find(|member| selection.probe(member) == probe)?;
            Some(member.qualify(&selection.quantity().title))
        })
    }
}

/// Finds names in constant time. Each table is built when it is first needed, so a run that names a few members of
/// one group does not pay for the others.
pub struct NameIndex<'a> {
    names: &'a Names,
    /// The group, and the position in it.
    quantities: OnceCell<FxHashMap<&'a str, (usize, usize)>>,
    members: Vec<OnceCell<FxHashMap<&'a str, usize>>>,
}

impl<'a> NameIndex<'a> {
    pub fn new(names: &'a Names) -> Self {
        Self { names, quantities: OnceCell::new(), members: vec![OnceCell::new(); names.groups.len()] }
    }

    /// Looks up `quantity@member`, or `quantity` in all its members. Each part is a title or a key.
    pub fn get(&self, name: &str) -> Option<Selection<'a>> {
        if let Some((_, selection)) = self.quantity(name) {
            return Some(selection);
        }
        self.splits(name).find_map(|(group, selection, member)| {
            let member = *self.members_of(group).get(member)?;
            Some(Selection { members: &selection.members[member..=member], ..selection })
        })
    }

    /// Like [`Self::get`], with the nearest name in the error.
    pub fn find(&self, name: &str) -> Result<Selection<'a>, Problem> {
        self.get(name).ok_or_else(|| self.unknown(name))
    }

    fn unknown(&self, name: &str) -> Problem {
        if let Some((_, selection, member)) = self.splits(name).next() {
            let title = &selection.quantity().title;
            let known = selection.members.iter().flat_map(|member| spellings(&member.title, &member.key));
            let example = selection.members[0].qualify(title);
            return Problem::new(format!("`{title}` has no instance `{member}`"))
                .help(format!("write it like `{example}`"))
                .suggest(member, known);
        }
        let wanted = name.split_once('@').map_or(name, |(quantity, _)| quantity);
        let quantities = || self.names.groups.iter().flat_map(|group| &group.quantities);
        // Leaving out the component or module is a commoner slip than a misspelling.
        let ends_so = |title: &&str| title.strip_suffix(wanted).is_some_and(|rest| rest.ends_with(['.', ':', '/']));
        let completed =
            candidates(self.names.listed()).map(|selection| selection.quantity().title.as_str()).find(ends_so);
        let known = quantities().flat_map(|quantity| spellings(&quantity.title, &quantity.key));
        let help = match completed.or_else(|| nearest(wanted, known)) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "`blastema check` lists the model's variables".to_owned(),
        };
        Problem::new(format!("the model has no variable `{name}`")).help(help)
    }

    /// The ways to read `name` as a known quantity, `@` and something else. Titles may contain `@` themselves.
    fn splits<'n>(&self, name: &'n str) -> impl Iterator<Item = (usize, Selection<'a>, &'n str)> {
        name.match_indices('@').filter_map(move |(at, _)| {
            let (group, selection) = self.quantity(&name[..at])?;
            Some((group, selection, &name[at + 1..]))
        })
    }

    fn quantity(&self, name: &str) -> Option<(usize, Selection<'a>)> {
        let table = self.quantities.get_or_init(|| {
            let groups = self.names.groups.iter().enumerate().filter(|(_, group)| !group.members.is_empty());
            table(groups.flat_map(|(index, group)| {
                let quantities = group.quantities.iter().enumerate();
                quantities.map(move |(position, quantity)| (&quantity.title, &quantity.key, (index, position)))
            }))
        });
        let &(index, position) = table.get(name)?;
        let group = &self.names.groups[index];
        Some((index, Selection { group, position, members: &group.members }))
    }

    fn members_of(&self, group: usize) -> &FxHashMap<&'a str, usize> {
        let members = self.names.groups[group].members.iter().enumerate();
        self.members[group].get_or_init(|| table(members.map(|(index, member)| (&member.title, &member.key, index))))
    }
}

fn spellings<'a>(title: &'a str, key: &'a Option<String>) -> impl Iterator<Item = &'a str> {
    std::iter::once(title).chain(key.as_deref())
}

/// A title wins over a key that is spelt the same.
fn table<'a, T: Copy>(entries: impl Iterator<Item = (&'a String, &'a Option<String>, T)>) -> FxHashMap<&'a str, T> {
    let mut table = FxHashMap::default();
    for (title, key, value) in entries {
        table.insert(title.as_str(), value);
        if let Some(key) = key {
            table.entry(key.as_str()).or_insert(value);
        }
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ClassId, Placement, Unit, VariableId};

    fn names() -> Names {
        let quantity = |title: &str, key: &str, alias| Quantity {
            title: title.into(),
            key: Some(key.into()),
            unit: Unit::default(),
            alias,
        };
        let member =
            |k: u32| Member { title: format!("cell{k}"), key: Some(format!("id-{k}")), placement: 0, instance: k };
        let group = NameGroup {
            quantities: vec![quantity("gate.V", "g:V", true), quantity("membrane.V", "m:V", false)],
            members: (0..3).map(member).collect(),
            placements: vec![Placement { class: ClassId(1), variables: vec![VariableId(4), VariableId(4)] }],
        };
        Names { groups: vec![group] }
    }

    #[test]
    fn finds_titles_and_keys_with_and_without_a_member() {
        let names = names();
        let index = NameIndex::new(&names);
        let probe = Probe { class: ClassId(1), variable: VariableId(4), instance: 2 };
        for name in ["membrane.V@cell2", "m:V@id-2", "gate.V@id-2"] {
            let found = index.find(name).unwrap();
            assert_eq!(found.members.iter().map(|member| found.probe(member)).collect::<Vec<_>>(), [probe]);
        }
        assert_eq!(index.find("m:V").unwrap().members.len(), 3);
        assert_eq!(names.title_of(probe).as_deref(), Some("membrane.V@cell2"));
        assert_eq!(names.title_of(Probe { instance: 3, ..probe }), None);
    }

    #[test]
    fn offers_the_nearest_name() {
        let names = names();
        let help = |name| NameIndex::new(&names).find(name).unwrap_err().help.unwrap();
        assert_eq!(help("membrain.V"), "did you mean `membrane.V`?");
        assert_eq!(help("V"), "did you mean `membrane.V`?");
        assert_eq!(help("membrane.V@cel1"), "did you mean `cell1`?");
    }
}
