//! From a formula to an expression of one class: names are looked up and units converted.

use std::collections::BTreeSet;

use blastema_diagnostics::{Problem, Problems};
use blastema_model::{Expr, Feed, Link, LinkId, Member, Operator, Probe, Reduction, Unit};
use rustc_hash::FxHashMap;

use crate::amount::millimetres;
use crate::draft::{Draft, Part, Slot, Subject};
use crate::{Formula, Given};

pub(crate) const BUILT_IN: [&str; 10] =
    ["cell.index", "cell.count", "cell.x", "cell.y", "cell.z", "default", "time", "pi", "true", "false"];

/// Where a formula is to be evaluated.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'s> {
    pub part: &'s Part<'s>,
    /// The unit of the result, if it is known.
    pub unit: Option<&'s Unit>,
    pub default: Option<&'s Expr>,
    /// Whether it is evaluated during the run, not just at its start.
    pub in_time: bool,
}

impl Draft<'_> {
    /// `None` once the problems have been noted.
    pub fn lower(&mut self, formula: &Given<Formula>, scope: Scope) -> Option<Expr> {
        let result = self.expression(&formula.value, scope);
        let expr = self.note(&formula.origin, result)?;
        let doubt = self.note(&formula.origin, self.check_written_units(scope.part.slot.0, &expr, scope.unit))?;
        self.warnings.0.extend(doubt.map(|doubt| formula.origin.blame(doubt)));
        Some(expr)
    }

    fn expression(&mut self, formula: &Formula, scope: Scope) -> Result<Expr, Problems> {
        let (operator, operands) = match formula {
            Formula::Amount(amount) => {
                return Ok(match (&amount.unit, scope.unit) {
                    (Some(unit), None) => {
                        Err(Problem::new(format!("it is not clear what to convert `{unit}` to here"))
                            .help("a quantity must be the result, or be added to or compared with a variable"))?
                    }
                    (_, unit) => amount.in_unit(unit.unwrap_or(&Unit::default()))?.into(),
                });
            }
            Formula::Name { text, quoted } => return Ok(self.name(text, *quoted, scope)?),
            Formula::Apply(operator, operands) => (*operator, operands),
        };
        let alike = alike_operands(operator, operands);
        let stated = operands[alike.clone()].iter().find_map(|operand| self.unit_of(operand, scope));
        let common = stated.as_ref().or(scope.unit.filter(|_| !is_relation(operator)));
        let mut problems = Problems::default();
        let lowered = operands.iter().enumerate().filter_map(|(position, operand)| {
            problems
                .note(self.expression(operand, Scope { unit: common.filter(|_| alike.contains(&position)), ..scope }))
        });
        let lowered = Expr::Apply(operator, lowered.collect());
        problems.or(lowered)
    }

    /// The unit that the names in a formula give it, where that is plain to see.
    pub fn unit_of(&self, formula: &Formula, scope: Scope) -> Option<Unit> {
        match formula {
            Formula::Amount(_) => None,
            Formula::Name { text, quoted } => match (text.as_str(), quoted) {
                ("cell.x" | "cell.y" | "cell.z", false) => Some(millimetres(1)),
                ("time", false) => Some(self.time_unit.clone()),
                ("default", false) => scope.default.map(|_| self.variable(scope.part.slot).unit.clone()),
                (name, false) if BUILT_IN.contains(&name) => None,
                (name, _) => self.known(name).map(|subject| subject.unit),
            },
            Formula::Apply(operator, _) if is_relation(*operator) => None,
            Formula::Apply(operator, operands) => {
                operands[alike_operands(*operator, operands)].iter().find_map(|operand| self.unit_of(operand, scope))
            }
        }
    }

    fn name(&mut self, name: &str, quoted: bool, scope: Scope) -> Result<Expr, Problem> {
        let class = scope.part.slot.0;
        match if quoted { "" } else { name } {
            "cell.index" | "cell.x" | "cell.y" | "cell.z" if self.is_total(class) => Err(mixes_scales()),
            "cell.index" => Ok(self.cell_index(class)),
            "cell.count" => Ok(self.cell_count(class)),
            "cell.x" => self.cell_position(class, 0),
            "cell.y" => self.cell_position(class, 1),
            "cell.z" => self.cell_position(class, 2),
            "default" => scope.default.cloned().ok_or_else(|| Problem::new("`default` has no meaning here")),
            "time" if scope.in_time => Ok(Expr::Time),
            "time" => Err(Problem::new("this is computed once, at the start, so it cannot depend on `time`")),
            "pi" => Ok(std::f64::consts::PI.into()),
            "true" => Ok(1.0.into()),
            "false" => Ok(0.0.into()),
            _ if (name.starts_with("row.") || name.starts_with("field.")) && self.known(name).is_none() => {
                if name.starts_with("field.") && self.is_total(class) {
                    Err(mixes_scales())
                } else {
                    self.datum(class, name, scope.unit)
                }
            }
            _ => match self.subject(name) {
                Ok(subject) => self.reach(&subject, scope.part),
                Err(problem) if name.starts_with("cell.") || !name.contains('.') => {
                    Err(problem.suggest(name, BUILT_IN))
                }
                Err(problem) => Err(problem),
            },
        }
    }

    /// The value of `subject` as the instances of `part` see it: its only place, or that of the same member.
    pub fn reach(&mut self, subject: &Subject, part: &Part) -> Result<Expr, Problem> {
        if self.is_total(subject.places[0].probe.class) != self.is_total(part.slot.0) {
            return Err(mixes_scales());
        }
        fn identity(member: &Member) -> &str {
            member.key.as_deref().unwrap_or(&member.title)
        }
        let by_member: FxHashMap<&str, Probe> =
            subject.places.iter().map(|place| (identity(place.member), place.probe)).collect();
        let source_for = |member| match subject.places.as_slice() {
            [only] => Some(only.probe),
            _ => by_member.get(identity(member)).copied(),
        };
        let pairs = part.places.iter().map(|place| Some((place.probe, source_for(place.member)?)));
        let pairs: Vec<(Probe, Probe)> = pairs.collect::<Option<_>>().ok_or_else(|| {
            let example = subject.places[0].member.qualify(&subject.title);
            Problem::new(format!("`{}` has several instances", subject.title))
                .help(format!("name one, like `{example}`"))
        })?;
        let first = pairs[0].1;
        if pairs.iter().all(|(reader, source)| *source == Probe { variable: first.variable, ..*reader }) {
            return Ok(first.variable.into());
        }

        // Instances outside the part need a source too, though their result is not used.
        let class = &mut self.classes[part.slot.0.index()];
        let mut sources = vec![first; class.instances as usize];
        pairs.iter().for_each(|(reader, source)| sources[reader.instance as usize] = *source);
        let slots: BTreeSet<Slot> = sources.iter().map(|source| (source.class, source.variable)).collect();
        let feed = |(class, variable): Slot| {
            let mut feed = Feed { class, variable, starts: vec![0], sources: Vec::new() };
            for source in &sources {
                feed.sources
                    .extend(((source.class, source.variable) == (class, variable)).then_some(source.instance as u32));
                feed.starts.push(feed.sources.len() as u32);
            }
            feed
        };
        class.links.push(Link { reduction: Reduction::Sum, feeds: slots.into_iter().map(feed).collect() });
        Ok(Expr::Link(LinkId(class.links.len() as u32 - 1)))
    }
}

fn mixes_scales() -> Problem {
    Problem::new("a pseudo-ECG is one number for the whole tissue, so it cannot be combined with a cell's variables")
}

fn is_relation(operator: Operator) -> bool {
    use Operator::*;
    matches!(operator, Less | LessOrEqual | Greater | GreaterOrEqual | Equal | NotEqual)
}

/// The operands that share a unit with one another and, except in a relation, with the result.
fn alike_operands(operator: Operator, operands: &[Formula]) -> std::ops::Range<usize> {
    use Operator::*;
    let mut dimensioned = (0..operands.len()).filter(|&position| !is_pure_number(&operands[position]));
    match operator {
        Add | Subtract | Negate | Abs | Min | Max | Modulo | Remainder => 0..operands.len(),
        _ if is_relation(operator) => 0..2,
        Piecewise => 1..3,
        Multiply | Divide => match (dimensioned.next(), dimensioned.next()) {
            (Some(only), None) if operator == Multiply || only == 0 => only..only + 1,
            _ => 0..0,
        },
        _ => 0..0,
    }
}

fn is_pure_number(formula: &Formula) -> bool {
    match formula {
        Formula::Amount(amount) => amount.unit.is_none(),
        Formula::Name { text, quoted } => !quoted && ["cell.index", "cell.count", "pi"].contains(&text.as_str()),
        Formula::Apply(Operator::Call(_), _) => true,
        Formula::Apply(operator, operands) => is_relation(*operator) || operands.iter().all(is_pure_number),
    }
}
