//! `[record]` and `--record`: the columns of the output.

use blastema_diagnostics::Problem;
use blastema_model::{Probe, Role};

use crate::draft::{Draft, Subject};
use crate::{Purpose, Record};

/// More columns than this are taken for an oversight, unless the variables were named.
const MOST_BY_DEFAULT: u64 = 100_000;
const MOST_BY_NAME: u64 = 5_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub title: String,
    pub probe: Probe,
}

/// A recorded variable, whichever cells are recorded.
#[derive(Clone, Debug, PartialEq)]
pub struct Recorded {
    /// As the user wrote it.
    pub name: String,
    /// Its instances in cell 0.
    pub probes: Vec<Probe>,
}

impl<'a> Draft<'a> {
    pub fn record(&mut self, record: &Record, purpose: Purpose) -> (Vec<Recorded>, Vec<Column>) {
        let mut subjects = Vec::new();
        for name in &record.variables {
            let subject = self.subject(&name.value);
            subjects.extend(self.note(&name.origin, subject).map(|subject| (name.value.clone(), subject)));
        }
        if record.variables.is_empty() && self.totals.is_some() {
            subjects = self.electrodes();
        } else if record.variables.is_empty() {
            let states = self.listed(&[Role::State]);
            subjects =
                if states.is_empty() { self.listed(&[Role::Algebraic, Role::Input, Role::Implicit]) } else { states };
        }
        let chosen: Option<Vec<u64>> = (record.sites.as_ref())
            .map(|sites| sites.iter().filter_map(|site| self.problems.note(self.cells.index_of(site))).collect());

        let cells = chosen.as_ref().map_or(self.cells.count, |cells| cells.len() as u64);
        let places = || subjects.iter().flat_map(|(_, subject)| &subject.places);
        let in_cells = places().filter(|place| !self.is_total(place.probe.class)).count() as u64;
        let count = cells.saturating_mul(in_cells).saturating_add(places().count() as u64 - in_cells);
        let too_many = count > if record.variables.is_empty() { MOST_BY_DEFAULT } else { MOST_BY_NAME };
        let mut columns = Vec::new();
        if too_many && purpose == Purpose::Traces {
            let help =
                "choose variables with --record and cells with `cells` under [record], or ask only for --summary";
            self.problems.push(Problem::new(format!("the output would have {count} columns")).help(help));
        } else if !too_many && purpose != Purpose::Summary && count > 0 {
            let cells = chosen.unwrap_or_else(|| (0..cells.min(count)).collect());
            for (_, subject) in &subjects {
                columns.extend(self.columns(subject, &cells));
            }
        }
        let recorded = |(name, subject): (String, Subject)| Recorded {
            name,
            probes: subject.places.iter().map(|place| place.probe).collect(),
        };
        (subjects.into_iter().map(recorded).collect(), columns)
    }

    pub fn listed(&self, roles: &[Role]) -> Vec<(String, Subject<'a>)> {
        let has_role = |probe: Probe| roles.contains(&self.variable((probe.class, probe.variable)).role);
        let listed = self.names.listed().filter(|selection| has_role(selection.probe(&selection.members[0])));
        listed.map(|selection| (selection.quantity().title.clone(), selection.into())).collect()
    }

    fn columns(&self, subject: &Subject, cells: &[u64]) -> impl Iterator<Item = Column> {
        subject.places.iter().flat_map(move |place| {
            let title = place.member.qualify(&subject.title);
            let per_cell = self.classes[place.probe.class.index()].instances;
            let is_total = self.is_total(place.probe.class);
            (if is_total { &[0] } else { cells }).iter().map(move |cell| Column {
                title: if self.cells.count > 1 && !is_total { format!("{title}#{cell}") } else { title.clone() },
                probe: Probe {
                    instance: cell.saturating_mul(per_cell).saturating_add(place.probe.instance),
                    ..place.probe
                },
            })
        })
    }
}
