//! A model while an experiment is applied to it.
//!
//! Until [`crate::replicate`] runs, last of all, the classes' instances, columns and links are those of one cell,
//! whereas [`Expr::Instance`] already counts through all cells. Data that differ between cells are the exception:
//! their columns and links have their full length from the start.

use std::collections::BTreeMap;

use blastema_diagnostics::{Problem, Problems};
use blastema_model::{
    Class, ClassId, Expr, Member, NameIndex, Names, Operator, Probe, Role, Selection, Unit, Variable, VariableId,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Origin;
use crate::cells::Cells;
use crate::data::Data;
use crate::region::Models;

pub(crate) type Slot = (ClassId, VariableId);

pub(crate) static ONLY_MEMBER: Member = Member { title: String::new(), key: None, placement: 0, instance: 0 };

pub(crate) struct Draft<'a> {
    pub names: &'a Names,
    pub index: NameIndex<'a>,
    pub classes: &'a mut Vec<Class>,
    pub time_unit: &'a Unit,
    pub cells: Cells,
    pub defined: FxHashMap<String, Subject<'a>>,
    /// The constants behind `cell.x` and its like, each made once in a class.
    pub geometry: FxHashMap<(ClassId, String), VariableId>,
    pub data: Data,
    /// For each state that is to be clamped: when, and to what.
    pub clamps: BTreeMap<Slot, Vec<(Expr, Expr)>>,
    pub models: Models,
    /// The class of the pseudo-ECG.
    pub totals: Option<ClassId>,
    pub problems: Problems,
    pub warnings: Problems,
}

/// What a name stands for within one cell.
#[derive(Clone)]
pub(crate) struct Subject<'a> {
    pub title: String,
    pub unit: Unit,
    pub alias: bool,
    /// At least one.
    pub places: Vec<Place<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub member: &'a Member,
    pub probe: Probe,
}

/// The places of a subject that are the same variable of one class.
pub(crate) struct Part<'a> {
    pub slot: Slot,
    pub places: Vec<Place<'a>>,
}

impl<'a> From<Selection<'a>> for Subject<'a> {
    fn from(selection: Selection<'a>) -> Self {
        let quantity = selection.quantity();
        let places = selection.members.iter().map(|member| Place { member, probe: selection.probe(member) }).collect();
        Self { title: quantity.title.clone(), unit: quantity.unit.clone(), alias: quantity.alias, places }
    }
}

impl<'a> Subject<'a> {
    /// A variable that the experiment has added.
    pub fn of(title: String, unit: Unit, slot: Slot) -> Self {
        Self { title, unit, alias: false, places: Part::of(slot).places }
    }

    pub fn parts(&self) -> Vec<Part<'a>> {
        let mut parts = BTreeMap::<Slot, Vec<Place>>::new();
        self.places.iter().for_each(|place| parts.entry(place.slot()).or_default().push(*place));
        parts.into_iter().map(|(slot, places)| Part { slot, places }).collect()
    }
}

impl Part<'_> {
    /// A variable of a class's first instance.
    pub fn of(slot @ (class, variable): Slot) -> Self {
        Self { slot, places: vec![Place { member: &ONLY_MEMBER, probe: Probe { class, variable, instance: 0 } }] }
    }
}

impl Place<'_> {
    pub fn slot(&self) -> Slot {
        (self.probe.class, self.probe.variable)
    }
}

impl<'a> Draft<'a> {
    pub fn variable(&self, (class, variable): Slot) -> &Variable {
        self.classes[class.index()].variable(variable)
    }

    pub fn variable_mut(&mut self, (class, variable): Slot) -> &mut Variable {
        &mut self.classes[class.index()].variables[variable.index()]
    }

    pub fn add(&mut self, class: ClassId, variable: Variable) -> VariableId {
        self.classes[class.index()].add(variable)
    }

    /// Keeps a number out of the stepping equations, so that another value needs no other kernel.
    pub fn constant(&mut self, class: ClassId, name: impl Into<String>, value: impl Into<Expr>) -> Expr {
        self.add(class, Variable::new(name, Role::Constant, value.into())).into()
    }

    /// Keeps the error, if any, as a problem at `origin`.
    pub fn note<T>(&mut self, origin: &Origin, result: Result<T, impl Into<Problems>>) -> Option<T> {
        let blame = |error: Problems| Problems(error.0.into_iter().map(|problem| origin.blame(problem)).collect());
        self.problems.note(result.map_err(|error| blame(error.into())))
    }

    /// A defined variable, else one of the model's.
    pub fn subject(&self, name: &str) -> Result<Subject<'a>, Problem> {
        let missing = || self.model_subject(name).map_err(|problem| problem.suggest(name, self.defined.keys()));
        self.known(name).map_or_else(missing, Ok)
    }

    /// The same for a name that may well be absent, without the search for a near one.
    pub fn known(&self, name: &str) -> Option<Subject<'a>> {
        self.defined.get(name).cloned().or_else(|| self.in_model(name))
    }

    pub fn in_model(&self, name: &str) -> Option<Subject<'a>> {
        // The second reading is for a model with a component called `model`.
        name.strip_prefix("model.")
            .and_then(|own| self.index.get(own))
            .or_else(|| self.index.get(name))
            .map(Subject::from)
    }

    fn model_subject(&self, name: &str) -> Result<Subject<'a>, Problem> {
        let missing = || self.index.find(name.strip_prefix("model.").unwrap_or(name)).map(Subject::from);
        self.in_model(name).map_or_else(missing, Ok)
    }

    /// A variable of the model that is to be changed, which a converted copy of another cannot be.
    pub fn target(&self, name: &str) -> Result<Subject<'a>, Problem> {
        let subject = self.model_subject(name)?;
        let place = subject.places[0];
        if !subject.alias || self.names.title_of(place.probe).is_some() {
            return Ok(subject);
        }
        let problem = Problem::new(format!("`{name}` is a copy of another variable, converted to other units"));
        let sources = self.reads(place.probe.class, &self.variable(place.slot()).value);
        let original = |&(class, variable): &Slot| self.names.title_of(Probe { class, variable, ..place.probe });
        Err(match sources.iter().find_map(original) {
            Some(title) => problem.help(format!("name `{title}` instead; a value with a unit is converted")),
            None => problem,
        })
    }

    /// The variables that an expression of `class` mentions, through links too.
    pub fn reads(&self, class: ClassId, expr: &Expr) -> Vec<Slot> {
        let mut slots = Vec::new();
        expr.visit(&mut |expr| match expr {
            Expr::Variable(variable)
            | Expr::Rate(variable)
            | Expr::Neighbour { variable, .. }
            | Expr::Delay { variable, .. } => slots.push((class, *variable)),
            Expr::Link(link) => {
                let feeds = &self.classes[class.index()].links[link.index()].feeds;
                slots.extend(feeds.iter().map(|feed| (feed.class, feed.variable)));
            }
            _ => {}
        });
        slots
    }

    pub fn varies_in_time(&self, class: ClassId, expr: &Expr) -> bool {
        let (mut pending, mut seen) = (vec![(class, expr)], FxHashSet::default());
        while let Some((class, expr)) = pending.pop() {
            let mut varies = false;
            expr.visit(&mut |expr| varies |= matches!(expr, Expr::Time | Expr::Step | Expr::Delay { .. }));
            varies |= expr.applies(|operator| matches!(operator, Operator::Random(_) | Operator::Past));
            for slot in self.reads(class, expr).into_iter().filter(|slot| seen.insert(*slot)) {
                let variable = self.variable(slot);
                let events = &self.classes[slot.0.index()].events;
                varies |= events.iter().flat_map(|event| &event.assignments).any(|a| a.variable == slot.1);
                varies |= variable.role == Role::State || !variable.assignments.is_empty();
                if variable.role != Role::Constant {
                    varies |= variable.initial.is_some();
                    pending.push((slot.0, &variable.value));
                }
            }
            if varies {
                return true;
            }
        }
        false
    }

    /// `inside` in the instances that belong to `part`, and `outside` in the others of its class.
    pub fn within(&mut self, part: &Part, inside: Expr, outside: Expr) -> Expr {
        let class = &self.classes[part.slot.0.index()];
        let belongs = match part.places.as_slice() {
            places if places.len() as u64 == class.instances => return inside,
            [place] => Operator::Equal.of([instance_in_cell(class.instances), (place.probe.instance as f64).into()]),
            places => {
                let mut mask = vec![0.0; class.instances as usize];
                places.iter().for_each(|place| mask[place.probe.instance as usize] = 1.0);
                self.column(part.slot.0, mask)
            }
        };
        let belongs = self.constant(part.slot.0, "is selected", belongs);
        first_choice(belongs, inside, outside)
    }
}

/// Like [`Expr::select`], but it extends a piecewise `otherwise`, so that repeating it does not deepen the tree.
pub(crate) fn first_choice(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    match otherwise {
        Expr::Apply(Operator::Piecewise, mut pieces) => {
            pieces.splice(..0, [condition, then]);
            Expr::Apply(Operator::Piecewise, pieces)
        }
        otherwise => Expr::select(condition, then, otherwise),
    }
}

/// What [`Expr::Instance`] would be if there were only one cell.
pub(crate) fn instance_in_cell(per_cell: u64) -> Expr {
    match per_cell {
        1 => Expr::Number(0.0),
        _ => Operator::Remainder.of([Expr::Instance, (per_cell as f64).into()]),
    }
}
