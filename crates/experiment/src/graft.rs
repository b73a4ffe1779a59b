//! Joins the equations of another cell model to a tissue's, so that the two share one voltage.
//!
//! The tissue stays one class, so neighbours, records and partitions are those of any tissue. Each model's variables
//! [exist only](Variable::only_in) where a constant of its own says so.

use blastema_diagnostics::Problem;
use blastema_model::{
    Class, ClassId, Distribution, Expr, Model, NameIndex, Operator, Role, SeriesId, Unit, Variable, VariableId,
};

use crate::draft::{Slot, first_choice};
use crate::tissue::check_voltage;

/// The constants that say whether a cell has a model, one in each class that the model has variables in. The first is
/// in the voltage's class. Their values are yet to be given.
pub(crate) type Flags = Vec<Slot>;

/// The state of this name, if it can be a tissue's voltage.
pub(crate) fn voltage_of(model: &Model, name: &str) -> Result<Slot, Problem> {
    let index = NameIndex::new(&model.names);
    let found = index.get(name).map_or_else(|| index.find(name.strip_prefix("model.").unwrap_or(name)), Ok)?;
    let probe = found.probe(&found.members[0]);
    check_voltage(model.class(probe.class), probe.variable, found.members.len(), &found.quantity().title)?;
    Ok((probe.class, probe.variable))
}

/// Makes all of a model's variables but its voltage depend on new flags.
pub(crate) fn confine(model: &mut Model, (home, voltage): Slot, name: &str) -> Flags {
    let mut flags = Vec::new();
    for (id, class) in (0..).map(ClassId).zip(&mut model.classes) {
        let flag = VariableId(class.variables.len() as u32);
        class.variables.iter_mut().for_each(|variable| variable.only_in = Some(flag));
        flags.push((id, class.add(Variable::new(name, Role::Constant, 1.0.into()))));
    }
    model.classes[home.index()].variables[voltage.index()].only_in = None;
    flags.swap(0, home.index());
    flags
}

/// Adds `other`, with `name` and a dot before each of its names.
pub(crate) fn graft(
    model: &mut Model,
    voltage: Slot,
    mut other: Model,
    own_voltage: Slot,
    name: &str,
) -> Result<Flags, Problem> {
    let variable = |model: &Model, (class, id): Slot| model.class(class).variable(id).clone();
    let (ours, theirs) = (variable(model, voltage), variable(&other, own_voltage));
    if other.classes.iter().any(|class| !class.events.is_empty()) {
        return Err(Problem::new("the model has events, which a tissue cannot run"));
    }
    if !(ours.assignments.is_empty() && theirs.assignments.is_empty()) {
        return Err(Problem::new("models cannot share a voltage that one of them assigns to"));
    }
    let pace = ratio("time", &model.time_unit, &other.time_unit)?;
    let gain = ratio("voltage", &ours.unit, &theirs.unit)?;
    change_clock(&mut other, pace);
    let flags = confine(&mut other, own_voltage, &format!("region.{name}"));
    let moves = Moves::new(model, voltage.0, &other, own_voltage.0);
    let (own_voltage, flags) =
        (moves.slot(own_voltage), flags.into_iter().map(|flag| moves.slot(flag)).collect::<Flags>());
    moves.append(model, other, name);

    let (class, flag) = (&mut model.classes[voltage.0.index()], flags[0].1);
    for expression in class.expressions_mut() {
        expression.edit(&mut |part| {
            if *part == Expr::Rate(own_voltage.1) {
                *part = times(Expr::Rate(voltage.1), gain);
            }
        });
    }
    let copy = &mut class.variables[own_voltage.1.index()];
    let (rate, start) = (copy.value.clone(), copy.at_start().clone());
    (copy.role, copy.value, copy.initial) = (Role::Algebraic, Expr::from(voltage.1) * gain, None);
    (copy.restates, copy.only_in) = (true, Some(flag));
    let shared = &mut class.variables[voltage.1.index()];
    shared.initial = Some(first_choice(flag.into(), over(start, gain), shared.at_start().clone()));
    shared.value = first_choice(flag.into(), over(rate, gain), shared.value.clone());
    Ok(flags)
}

/// How many of `theirs` make one of `ours`.
fn ratio(what: &str, ours: &Unit, theirs: &Unit) -> Result<f64, Problem> {
    let converted = match (&ours.scale, &theirs.scale) {
        (Some(ours), Some(theirs)) => ours.convert(1.0, theirs),
        _ => (ours.name == theirs.name).then_some(1.0),
    };
    let shown = |unit: &Unit| if unit.name.is_empty() { "no unit".to_owned() } else { format!("`{}`", unit.name) };
    converted.ok_or_else(|| {
        let (ours, theirs) = (shown(ours), shown(theirs));
        Problem::new(format!("its {what} is in {theirs}, which cannot be converted to the tissue's, in {ours}"))
    })
}

fn times(expr: Expr, factor: f64) -> Expr {
    if factor == 1.0 { expr } else { expr * factor }
}

fn over(expr: Expr, divisor: f64) -> Expr {
    if divisor == 1.0 { expr } else { expr / divisor }
}

/// Lets a model run on a clock whose unit is `pace` of its own.
fn change_clock(model: &mut Model, pace: f64) {
    for variable in model.classes.iter_mut().flat_map(|class| &mut class.variables) {
        for expression in variable.expressions_mut() {
            expression.edit(&mut |part| match part {
                Expr::Time | Expr::Step => *part = times(part.clone(), pace),
                Expr::Rate(_) => *part = over(part.clone(), pace),
                Expr::Delay { lag, .. } => **lag = over((**lag).clone(), pace),
                Expr::Apply(Operator::Past, operands) => operands[1] = over(operands[1].clone(), pace),
                Expr::Apply(Operator::Random(Distribution::WhiteNoise), _) => *part = over(part.clone(), pace.sqrt()),
                _ => {}
            });
        }
        variable.max_delay = variable.max_delay.map(|reach| reach / pace);
        if variable.role == Role::State {
            variable.value = times(variable.value.clone(), pace);
        }
    }
}

/// For each class of the model being added: where it goes, and how many variables come before its own there.
struct Moves(Vec<(ClassId, u32)>);

impl Moves {
    /// `joining` becomes part of `home`, and the other classes follow those of `model`.
    fn new(model: &Model, home: ClassId, other: &Model, joining: ClassId) -> Self {
        let next = |id: ClassId| ClassId(model.classes.len() as u32 + id.0 - u32::from(id > joining));
        let offset = model.class(home).variables.len() as u32;
        Self(other.class_ids().map(|id| if id == joining { (home, offset) } else { (next(id), 0) }).collect())
    }

    fn slot(&self, (class, variable): Slot) -> Slot {
        let (class, offset) = self.0[class.index()];
        (class, VariableId(variable.0 + offset))
    }

    fn append(&self, model: &mut Model, other: Model, prefix: &str) {
        let prefixed = |name: &mut String| *name = format!("{prefix}.{name}");
        let series = model.series.len() as u32;
        model.series.extend(other.series);
        for (mut class, &(id, offset)) in other.classes.into_iter().zip(&self.0) {
            if id.index() == model.classes.len() {
                prefixed(&mut class.name);
                model.classes.push(Class { name: class.name, instances: class.instances, ..Class::default() });
            }
            let home = &mut model.classes[id.index()];
            let (columns, links) = (home.columns.len() as u32, home.links.len() as u32);
            for variable in &mut class.variables {
                variable.shift(offset);
                prefixed(&mut variable.name);
                for expression in variable.expressions_mut() {
                    expression.edit(&mut |part| match part {
                        Expr::Column(column) => column.0 += columns,
                        Expr::Link(link) => link.0 += links,
                        Expr::Apply(Operator::Series(SeriesId(own)), _) => *own += series,
                        _ => {}
                    });
                }
            }
            for feed in class.links.iter_mut().flat_map(|link| &mut link.feeds) {
                (feed.class, feed.variable) = self.slot((feed.class, feed.variable));
            }
            home.variables.extend(class.variables);
            home.columns.extend(class.columns);
            home.links.extend(class.links);
        }
        for mut group in other.names.groups {
            for quantity in &mut group.quantities {
                std::iter::once(&mut quantity.title).chain(&mut quantity.key).for_each(prefixed);
            }
            for placement in &mut group.placements {
                let (class, offset) = self.0[placement.class.index()];
                placement.class = class;
                placement.variables.iter_mut().for_each(|variable| variable.0 += offset);
            }
            model.names.groups.push(group);
        }
    }
}
