//! A model's variables under the titles, and in the order, that Flint gives its columns.

use blastema_formats::Catalogue;
use blastema_model::{Model, Role};
use rustc_hash::FxHashSet;

const UUID_LENGTH: usize = 36;

#[derive(Clone)]
pub struct FlintColumn {
    /// What `--record` calls it.
    pub name: String,
    /// `module-id:name`, and `@label` in an instance. The elements of an array share it.
    pub title: String,
    /// `[k]` in an array.
    pub element: String,
    /// Whether Flint writes it unasked.
    pub is_default: bool,
    /// The ids of its module and its instance; only PHML has them.
    owners: Vec<String>,
    quantity: String,
}

pub fn columns(model: &Model, catalogue: &Catalogue) -> Vec<FlintColumn> {
    let entries = if let Catalogue::Phml(entries) = catalogue { &entries[..] } else { &[] };
    let series: FxHashSet<_> =
        entries.iter().filter(|it| it.is_time_series).map(|it| (&*it.module, &*it.name)).collect();
    let titles: FxHashSet<&str> = model.names.listed().map(|selection| selection.quantity().title.as_str()).collect();
    let mut columns = Vec::new();
    for selection in model.names.listed() {
        let own = &selection.quantity().title;
        let key = selection.quantity().key.as_ref().filter(|_| !entries.is_empty());
        let (module, quantity, element) = match (key.and_then(|key| key.split_once(':')), catalogue) {
            (Some((module, name)), _) => {
                let start = name.find('[').filter(|&at| name[at + 1..].starts_with(|c: char| c.is_ascii_digit()));
                let (name, element) = name.split_at(start.unwrap_or(name.len()));
                (Some(module), name.to_owned(), element)
            }
            // Flint knows a species only as a concentration.
            (None, Catalogue::Sbml) if titles.contains(format!("[{own}]").as_str()) => continue,
            (None, Catalogue::Sbml) => (None, format!("sbml:{}", own.trim_matches(['[', ']'])), ""),
            (None, _) => (None, own.rsplit('.').next().unwrap_or(own).to_owned(), ""),
        };
        let is_extra =
            module.is_some_and(|module| series.contains(&(module, &quantity)) || quantity.contains(['.', '[']));
        for (place, member) in selection.members.iter().enumerate() {
            let probe = selection.probe(member);
            let column = FlintColumn {
                name: member.qualify(own),
                title: module.map_or(own.clone(), |module| member.qualify(&format!("{module}:{quantity}"))),
                element: element.to_owned(),
                is_default: !is_extra && model.class(probe.class).variable(probe.variable).role != Role::Constant,
                owners: module.into_iter().chain(member.key.as_deref()).map(str::to_owned).collect(),
                quantity: quantity.clone(),
            };
            columns.push(((module, place), column));
        }
    }
    columns.sort_by_key(|(order, _)| *order);
    columns.into_iter().map(|(_, column)| column).collect()
}

/// Names of columns as Flint's files give them: an id, any one separator and a name. Our own names serve too.
pub struct Wanted<'a> {
    /// Each with its separator made a colon.
    names: Vec<String>,
    given: Vec<&'a str>,
}

impl<'a> Wanted<'a> {
    pub fn new(given: impl Iterator<Item = &'a str>) -> Self {
        let given: Vec<&str> = given.map(str::trim).collect();
        let is_uuid = |id: &str| id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        let with_colon = |name: &&str| match name.split_at_checked(UUID_LENGTH).filter(|(id, _)| is_uuid(id)) {
            Some((id, rest)) => format!("{}:{}", id.to_lowercase(), rest.chars().skip(1).collect::<String>()),
            None => (*name).to_owned(),
        };
        Self { names: given.iter().map(with_colon).collect(), given }
    }

    /// The columns that are named, in their own order, and the places of the names that mean none.
    pub fn choose(&self, columns: &[FlintColumn]) -> (Vec<FlintColumn>, Vec<usize>) {
        let without_id = |name: &'_ str| {
            name.split_once(':').filter(|(id, _)| id.len() == UUID_LENGTH).map(|(_, rest)| format!(":{rest}"))
        };
        let spellings = |place: usize| {
            [Some(self.names[place].clone()), Some(self.given[place].to_owned()), without_id(&self.names[place])]
        };
        let wanted: FxHashSet<String> = (0..self.names.len()).flat_map(spellings).flatten().collect();
        let (mut chosen, mut met) = (Vec::new(), FxHashSet::default());
        for column in columns {
            let mut own = vec![column.name.clone(), column.title.clone()];
            own.extend(column.owners.iter().map(|id| format!("{}:{}", id.to_lowercase(), column.quantity)));
            own.extend(column.owners.is_empty().then(|| format!(":{}", column.quantity)));
            own.retain(|name| wanted.contains(name));
            chosen.extend((!own.is_empty()).then(|| column.clone()));
            met.extend(own);
        }
        // The time is always written. Flint gives it an id of zeros.
        met.extend(["time", ":time"].map(String::from));
        let is_unmet = |&place: &usize| !spellings(place).iter().flatten().any(|name| met.contains(name));
        (chosen, (0..self.names.len()).filter(is_unmet).collect())
    }
}
