//! From mathematics as written to expressions of the class's variables.
//!
//! Functions are expanded in place, and each submodel's time, extents and replaced values are converted.

use std::cell::RefCell;

use blastema_diagnostics::{Problem, Problems};
use blastema_model::{Class, Expr, Operator, Role, Variable};
use rustc_hash::FxHashSet;

use super::document::Kind;
use super::hierarchy::{Conversion, Hierarchy, PartId};
use super::math::Atom;
use super::roles::{Driver, Roles};
use super::symbols::Symbols;

/// Stands in wherever an error has been reported, in which case the model is thrown away.
pub const FAULTY: Expr = Expr::Number(f64::NAN);

/// Functions that call others several times multiply, and so do submodels.
const MAX_TERMS: usize = 5_000_000;
const MAX_DEPTH: usize = 1024;

pub struct Lowering<'a> {
    pub hierarchy: &'a Hierarchy,
    pub roles: &'a Roles,
    pub symbols: &'a Symbols,
    pub class: Class,
    pub problems: Problems,
    /// The quantities whose values the model needs.
    pub used: RefCell<FxHashSet<PartId>>,
    terms: usize,
    depth: usize,
    /// The functions being expanded.
    calls: Vec<PartId>,
}

/// Where an expression stands.
#[derive(Clone, Copy)]
struct Scope<'s> {
    owner: PartId,
    /// The part that is not a function, whose submodel says what time is.
    user: PartId,
    arguments: &'s [(&'s str, Expr)],
    in_delay: bool,
}

#[derive(Clone, Copy)]
pub enum Measure {
    Time,
    Extent,
}

pub fn times(value: Expr, factor: Option<Expr>) -> Expr {
    factor.into_iter().fold(value, |value, factor| value * factor)
}

pub fn divided(value: Expr, divisor: Option<Expr>) -> Expr {
    divisor.into_iter().fold(value, |value, divisor| value / divisor)
}

impl<'a> Lowering<'a> {
    pub fn new(hierarchy: &'a Hierarchy, roles: &'a Roles, symbols: &'a Symbols, class: Class) -> Self {
        let (problems, used) = Default::default();
        Self { hierarchy, roles, symbols, class, problems, used, terms: 0, depth: 0, calls: Vec::new() }
    }

    pub fn or_faulty(&mut self, result: Result<Expr, Problem>) -> Expr {
        self.problems.note(result).unwrap_or(FAULTY)
    }

    /// The mathematics of a part, in its own submodel's terms.
    pub fn math(&mut self, part: PartId) -> Expr {
        let Some(math) = &self.hierarchy.element(part).math else { return FAULTY };
        self.expression(&math.expr, Scope { owner: part, user: part, arguments: &[], in_delay: false })
    }

    /// The mathematics of a rule or an assignment, in the terms of whatever has replaced its target.
    pub fn assigned(&mut self, part: PartId) -> Expr {
        let value = self.math(part);
        let (Kind::InitialAssignment(name)
        | Kind::AssignmentRule(name)
        | Kind::RateRule(name)
        | Kind::EventAssignment(name)) = &self.hierarchy.element(part).kind
        else {
            return value;
        };
        let Ok(target) = self.hierarchy.lookup(part, name) else { return FAULTY };
        self.convert(value, &self.hierarchy.survivor(target).1, false)
    }

    /// What a name in one of `user`'s attributes or in its mathematics stands for.
    pub fn name(&mut self, user: PartId, name: &str) -> Expr {
        let Some(part) = self.problems.note(self.hierarchy.lookup(user, name)) else { return FAULTY };
        let (survivor, _) = self.hierarchy.survivor(part);
        let value = self.as_declared(part);
        if !matches!(self.hierarchy.element(survivor).kind, Kind::Reaction { .. }) {
            return value;
        }
        // A rate is stored in the main model's units, and read in those of the model that holds both.
        let holders: Vec<usize> = self.hierarchy.lineage(self.hierarchy.instance_of(survivor)).collect();
        let common = self.hierarchy.lineage(self.hierarchy.instance_of(user)).find(|own| holders.contains(own));
        let [time, extent] = [Measure::Time, Measure::Extent].map(|measure| self.factor(common.unwrap_or(0), measure));
        divided(times(value, time), extent)
    }

    /// A quantity's value as its own model sees it, even if it has been replaced.
    fn as_declared(&mut self, part: PartId) -> Expr {
        let (survivor, conversions) = self.hierarchy.survivor(part);
        let value = self.value(survivor);
        let value = self.or_faulty(value);
        self.convert(value, &conversions, true)
    }

    /// Of a live quantity.
    pub fn value(&self, part: PartId) -> Result<Expr, Problem> {
        self.used.borrow_mut().insert(part);
        let element = self.hierarchy.element(part);
        match (self.symbols.get(&part), &element.kind) {
            (Some(symbol), _) => Ok(symbol.meaning.into()),
            (None, Kind::Participant { .. }) => Ok(element.value.unwrap_or(1.0).into()),
            _ => Err(self
                .hierarchy
                .problem(part, format!("`{}` is used as a value, but is none", self.hierarchy.title(part)))),
        }
    }

    fn convert(&mut self, mut value: Expr, conversions: &[Conversion], backwards: bool) -> Expr {
        for &Conversion { factor, divides } in conversions {
            let factor = self.nested(factor, |this| this.as_declared(factor));
            value = if divides == backwards { value * factor } else { value / factor };
        }
        value
    }

    /// How many of the main model's units make one of a submodel's.
    pub fn factor(&mut self, instance: usize, measure: Measure) -> Option<Expr> {
        let hierarchy = self.hierarchy;
        let factors = hierarchy.lineage(instance).filter_map(|instance| {
            let submodel = hierarchy.instances[instance].submodel?;
            let Kind::Submodel { time_factor, extent_factor, .. } = &hierarchy.element(submodel).kind else {
                return None;
            };
            let name = if matches!(measure, Measure::Time) { time_factor } else { extent_factor }.as_ref()?;
            Some(self.nested(submodel, |this| this.name(submodel, name)))
        });
        factors.reduce(|product, factor| product * factor)
    }

    pub fn time_factor(&mut self, part: PartId) -> Option<Expr> {
        self.factor(self.hierarchy.instance_of(part), Measure::Time)
    }

    /// The derivative of what a live quantity means, by the main model's time.
    pub fn rate(&self, part: PartId, user: PartId) -> Result<Expr, Problem> {
        self.value(part)?;
        let (Some(symbol), Some(role)) = (self.symbols.get(&part), self.roles.get(&part)) else {
            return Ok(0.0.into());
        };
        let refuse = |reason| {
            let title = self.hierarchy.title(part);
            self.hierarchy.problem(user, format!("`rateOf` needs the rate of `{title}`, which {reason}"))
        };
        let is_fast = |&participant: &PartId| super::fast::is_in_fast_reaction(self.hierarchy, participant);
        let stored = match role.driver {
            Driver::Assignment(_) => Err(refuse("is given by a formula"))?,
            Driver::Algebraic(_) => Err(refuse("is given by an algebraic rule"))?,
            Driver::Reactions if role.participations.iter().any(is_fast) => Err(refuse("a fast reaction changes"))?,
            Driver::Rate(_) | Driver::Reactions => Expr::Rate(symbol.stored),
            Driver::None => 0.0.into(),
        };
        let Some(dissolved) = symbol.dissolved.filter(|_| symbol.stored != symbol.meaning) else { return Ok(stored) };
        Ok(match self.rate(dissolved.compartment, user)? {
            Expr::Number(0.0) => stored / dissolved.size,
            growth => (stored - growth * dissolved.concentration) / dissolved.size,
        })
    }

    /// Counts a term, and gives up on all that follow once there are too many.
    fn nested(&mut self, part: PartId, lower: impl FnOnce(&mut Self) -> Expr) -> Expr {
        self.terms += 1;
        if self.terms > MAX_TERMS {
            return FAULTY;
        }
        if self.terms == MAX_TERMS || self.depth == MAX_DEPTH {
            let message = match self.depth {
                MAX_DEPTH => format!("functions or conversion factors are nested more than {MAX_DEPTH} deep"),
                _ => format!("the mathematics expands to more than {MAX_TERMS} terms"),
            };
            self.problems.push(self.hierarchy.problem(part, message));
            self.terms = MAX_TERMS;
            return FAULTY;
        }
        self.depth += 1;
        let lowered = lower(self);
        self.depth -= 1;
        lowered
    }

    fn expression(&mut self, expr: &Expr, scope: Scope) -> Expr {
        self.nested(scope.user, |this| match expr {
            Expr::Time => divided(Expr::Time, this.time_factor(scope.user)),
            Expr::Variable(index) => match &this.hierarchy.element(scope.owner).math {
                Some(math) => {
                    let lowered = this.atom(&math.atoms[index.index()], scope);
                    this.or_faulty(lowered)
                }
                None => FAULTY,
            },
            Expr::Apply(operator, operands) => {
                Expr::Apply(*operator, operands.iter().map(|operand| this.expression(operand, scope)).collect())
            }
            other => other.clone(),
        })
    }

    fn atom(&mut self, atom: &Atom, scope: Scope) -> Result<Expr, Problem> {
        let argument = |name: &str| scope.arguments.iter().find(|(own, _)| *own == name).map(|(_, value)| value);
        Ok(match atom {
            Atom::Name(name) => argument(name).cloned().unwrap_or_else(|| self.name(scope.owner, name)),
            Atom::Call(name, operands) => self.call(name, operands, scope)?,
            Atom::Delay { value, lag } => {
                let value = self.expression(value, Scope { in_delay: true, ..scope });
                let lag = self.expression(lag, scope);
                Operator::Past.of([value, times(lag, self.time_factor(scope.user))])
            }
            Atom::RateOf(name) => {
                let (part, conversions) = match argument(name) {
                    Some(value) => (self.quantity_meaning(value, scope)?, Vec::new()),
                    None => self.hierarchy.survivor(self.hierarchy.lookup(scope.owner, name)?),
                };
                let rate = self.convert(self.rate(part, scope.user)?, &conversions, true);
                let rate = times(rate, self.time_factor(scope.user));
                // Nothing changes before time 0.
                let is_before = Operator::Less.of([Expr::Time, 0.0.into()]);
                if scope.in_delay { Expr::select(is_before, 0.0.into(), rate) } else { rate }
            }
        })
    }

    fn quantity_meaning(&self, argument: &Expr, scope: Scope) -> Result<PartId, Problem> {
        let found = self.symbols.iter().find(|(_, symbol)| *argument == symbol.meaning.into());
        let problem = || self.hierarchy.problem(scope.user, "an argument that is passed on to `rateOf` must be a name");
        found.map(|(&part, _)| part).ok_or_else(problem)
    }

    fn call(&mut self, name: &str, operands: &[Expr], scope: Scope) -> Result<Expr, Problem> {
        let hierarchy = self.hierarchy;
        let function = hierarchy.resolve(scope.owner, name)?;
        let fault = |message: &str| hierarchy.problem(scope.owner, format!("`{name}` {message}"));
        let element = hierarchy.element(function);
        let Kind::Function { parameters } = &element.kind else { return Err(fault("is not a function")) };
        let body = element.math.as_ref().ok_or_else(|| fault("has no mathematics"))?;
        if parameters.len() != operands.len() {
            return Err(fault(&format!("takes {} argument(s), not {}", parameters.len(), operands.len())));
        }
        if self.calls.contains(&function) {
            return Err(fault("calls itself, which SBML does not allow"));
        }
        let mut arguments = Vec::new();
        for (parameter, operand) in parameters.iter().zip(operands) {
            // An argument in a variable of its own is not copied for each use.
            let value = match self.expression(operand, scope) {
                value @ Expr::Apply(..) => {
                    let variable = Variable::new(format!("{parameter} of {name}"), Role::Algebraic, value);
                    let location = Some(hierarchy.element(scope.user).location.clone());
                    self.class.add(Variable { location, ..variable }).into()
                }
                simple => simple,
            };
            arguments.push((parameter.as_str(), value));
        }
        self.calls.push(function);
        let value = self.expression(&body.expr, Scope { owner: function, arguments: &arguments, ..scope });
        self.calls.pop();
        Ok(value)
    }
}
