//! What defines each set of connected variables.
//!
//! CellML's equations have no direction. One defines the variable or derivative that stands alone on a side. Where
//! both sides stand alone, as in `a = b` or `v = dx/dt`, it defines the one that nothing else does. Any other
//! equation is implicit, and is paired with a variable or derivative behind it that nothing else defines.

use std::collections::{BTreeMap, VecDeque};

use blastema_diagnostics::Location;
use blastema_model::Expr;
use rustc_hash::{FxHashMap, FxHashSet};

use super::component::Equation;
use super::network::{Instance, Network};
use super::{Report, problem};

/// By set. A set that nothing defines or uses is left out.
pub type Sets<'a> = BTreeMap<usize, Set<'a>>;

pub struct Set<'a> {
    /// The member that gives the set its name and units.
    pub owner: usize,
    pub location: &'a Location,
    pub kind: Kind<'a>,
}

pub enum Kind<'a> {
    Time,
    /// The owner's initial value.
    Constant,
    /// The expressions are those of the owner's component.
    Algebraic(&'a Expr),
    /// `by` is the member that the derivative is taken by, `initial` the one with the initial value.
    State {
        rate: &'a Expr,
        by: usize,
        initial: Option<usize>,
    },
    Implicit(Implicit<'a>),
    /// A state whose derivative is implicit, and the member with its initial value.
    ImplicitState(Implicit<'a>, Option<usize>),
}

/// An equation that has to be solved.
pub struct Implicit<'a> {
    /// Any member of the equation's component.
    pub member: usize,
    pub sides: &'a [Expr; 2],
}

/// What an equation can define.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Unknown {
    Value(usize),
    Rate(usize),
}

/// One way to read an equation.
#[derive(Clone, Copy)]
struct Reading<'a> {
    unknown: Unknown,
    member: usize,
    by: Option<usize>,
    value: &'a Expr,
}

struct Candidate<'a> {
    instance: &'a Instance,
    equation: &'a Equation,
    /// The left side's first.
    readings: Vec<Reading<'a>>,
}

pub fn define<'a>(network: &'a Network, report: &mut Report) -> Sets<'a> {
    let mut analysis = Analysis {
        network,
        report,
        sets: Sets::new(),
        differentiated: BTreeMap::new(),
        initial: BTreeMap::new(),
        doubtful: network.doubtful.iter().map(|&member| network.set(member)).collect(),
    };
    analysis.find_initial_values();
    analysis.find_derivatives();
    if analysis.differentiated.is_empty() {
        analysis.find_time_without_derivatives();
    }
    let surplus = analysis.match_equations();
    analysis.match_implicit(surplus).iter().for_each(|candidate| analysis.refuse(candidate));
    analysis.check_states();
    analysis.check_uses();
    analysis.sets
}

struct Analysis<'a, 'r> {
    network: &'a Network,
    report: &'r mut Report,
    sets: Sets<'a>,
    /// For each set whose derivative appears, the first member and place.
    differentiated: BTreeMap<usize, (usize, &'a Location)>,
    /// For each set that has an initial value, the member that holds it.
    initial: BTreeMap<usize, usize>,
    /// Sets whose lack of a definition would only echo another error.
    doubtful: FxHashSet<usize>,
}

impl<'a> Analysis<'a, '_> {
    fn declared_at(&self, member: usize) -> &'a Location {
        &self.network.declaration(member).location
    }

    fn find_initial_values(&mut self) {
        let network = self.network;
        let declaration = |member| &network.declaration(member).value;
        let mut holders: Vec<usize> =
            (0..network.members.len()).filter(|&m| declaration(m).initial.is_some()).collect();
        holders.sort_by_key(|&member| declaration(member).receives());
        for member in holders {
            let first = *self.initial.entry(network.set(member)).or_insert(member);
            if first != member {
                let (title, source, at) = (network.title(member), network.title(first), self.declared_at(first));
                if declaration(member).receives() && !declaration(first).receives() {
                    let message = format!("the initial value of `{title}` is ignored: it is an input from `{source}`");
                    self.report.warn(self.declared_at(member), message);
                } else {
                    let message = format!("`{title}` has two initial values: it is connected to `{source}` ({at})");
                    self.report.error(self.declared_at(member), message);
                }
            }
        }
    }

    /// Finds time and the states, after which any other set with an initial value is a constant.
    fn find_derivatives(&mut self) {
        let network = self.network;
        let mut bound: Vec<(usize, &Location)> = Vec::new();
        for instance in &network.instances {
            for derivative in &instance.component.derivatives {
                let (of, by) = (instance.first + derivative.of, instance.first + derivative.by);
                self.differentiated.entry(network.set(of)).or_insert((of, &derivative.location));
                bound.push((by, &derivative.location));
            }
        }
        bound.sort_by_key(|&(by, _)| self.doubtful.contains(&network.set(by)));
        if let Some(&(time, _)) = bound.first() {
            self.declare_time(network.set(time));
            for (by, location) in bound {
                if network.set(by) != network.set(time) && self.doubtful.insert(network.set(by)) {
                    let (time, by) = (network.title(time), network.title(by));
                    let message = format!("derivatives are taken by both `{time}` and `{by}`, which are not connected");
                    self.report.errors.push(problem(location, message).help("a model has one variable of integration"));
                }
            }
        }
        for (&set, &owner) in self.initial.iter().filter(|(set, _)| !self.differentiated.contains_key(set)) {
            let location = self.declared_at(owner);
            self.sets.entry(set).or_insert(Set { owner, location, kind: Kind::Constant });
        }
    }

    /// Time takes its units from its source, or else from its outermost, first declaration.
    fn declare_time(&mut self, set: usize) {
        let network = self.network;
        let rank = |&member: &usize| {
            let instance = network.instance(member);
            (network.declaration(member).value.receives(), instance.depth, instance.document)
        };
        let owner = (set..network.members.len()).filter(|&m| network.set(m) == set).min_by_key(rank).unwrap_or(set);
        self.sets.insert(set, Set { owner, location: self.declared_at(owner), kind: Kind::Time });
        if let Some(&holder) = self.initial.get(&set)
            && network.declaration(holder).value.initial != Some(Expr::Number(0.0))
        {
            let message = format!("the initial value of `{}` is ignored: time starts at 0", network.title(holder));
            self.report.warn(self.declared_at(holder), message);
        }
    }

    /// With no derivative to point it out, time is the first undefined variable that is named like it.
    fn find_time_without_derivatives(&mut self) {
        let network = self.network;
        let is_like_time = |&member: &usize| {
            let name = &network.declaration(member).name;
            let is_duration = network.members[member].units.as_ref().is_some_and(|units| units.is_time());
            name.eq_ignore_ascii_case("time") || (name == "t" && is_duration)
        };
        let defining = candidates(network).filter(|candidate| {
            candidate.readings.len() == 1 || matches!(candidate.equation.sides[0], Expr::Variable(_))
        });
        let assigned: FxHashSet<usize> = defining.map(|candidate| network.set(candidate.readings[0].member)).collect();
        let sets = (0..network.members.len()).filter(is_like_time).map(|member| network.set(member));
        let mut undefined = sets.filter(|set| !self.sets.contains_key(set) && !assigned.contains(set));
        if let Some(set) = undefined.next() {
            self.declare_time(set);
        }
    }

    fn is_free(&self, unknown: Unknown) -> bool {
        match unknown {
            Unknown::Value(set) => !self.sets.contains_key(&set) && !self.differentiated.contains_key(&set),
            Unknown::Rate(set) => !self.sets.contains_key(&set),
        }
    }

    /// Gives each equation an unknown, those with no choice first, and returns the equations that got none.
    fn match_equations(&mut self) -> Vec<Candidate<'a>> {
        let mut waiting: Vec<Option<Candidate>> = candidates(self.network).map(Some).collect();
        let mut rivals = FxHashMap::<Unknown, Vec<usize>>::default();
        let (mut forced, mut narrowed) = (VecDeque::new(), Vec::new());
        for (index, candidate) in waiting.iter().flatten().enumerate() {
            candidate.readings.iter().for_each(|reading| rivals.entry(reading.unknown).or_default().push(index));
            if candidate.readings.len() < 2 {
                forced.push_back(index);
            } else if !candidate.readings.iter().all(|reading| self.is_free(reading.unknown)) {
                narrowed.push(index);
            }
        }
        forced.extend(narrowed);
        let (mut open, mut surplus) = (0..waiting.len(), Vec::new());
        while let Some(index) = forced.pop_front().or_else(|| open.next()) {
            let Some(candidate) = waiting[index].take() else { continue };
            let Some(&Reading { unknown, member, by, value }) =
                candidate.readings.iter().find(|r| self.is_free(r.unknown))
            else {
                surplus.push(candidate);
                continue;
            };
            let set = self.network.set(member);
            let kind = match by {
                Some(by) => Kind::State { rate: value, by, initial: self.initial.get(&set).copied() },
                None => Kind::Algebraic(value),
            };
            self.sets.insert(set, Set { owner: member, location: &candidate.equation.location, kind });
            forced.extend(&rivals[&unknown]);
        }
        surplus
    }

    /// Pairs as many equations as possible with unknowns, and returns the rest.
    fn match_implicit(&mut self, surplus: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
        let network = self.network;
        let choices: Vec<_> = surplus.iter().map(|candidate| self.undefined_behind(candidate)).collect();
        let (mut solved_by, mut chosen) = (FxHashMap::<usize, usize>::default(), vec![None; surplus.len()]);
        for first in 0..surplus.len() {
            // Breadth first, for a chain of equations that can each hand their unknown to the one before.
            let (mut reached, mut claims) = (VecDeque::from([first]), FxHashMap::default());
            let mut free = None;
            while let (None, Some(equation)) = (free, reached.pop_front()) {
                for &member in &choices[equation] {
                    let set = network.set(member);
                    if free.is_none() && *claims.entry(set).or_insert((equation, member)) == (equation, member) {
                        solved_by.get(&set).map_or_else(|| free = Some(set), |&other| reached.push_back(other));
                    }
                }
            }
            while let Some(set) = free {
                let (equation, member) = claims[&set];
                solved_by.insert(set, equation);
                free = chosen[equation].replace(member).map(|former| network.set(former));
            }
        }
        let mut rest = Vec::new();
        for (candidate, owner) in surplus.into_iter().zip(chosen) {
            let Some(owner) = owner else {
                rest.push(candidate);
                continue;
            };
            let (set, Equation { sides, location, .. }) = (network.set(owner), candidate.equation);
            let equation = Implicit { member: candidate.instance.first, sides };
            let kind = match self.differentiated.contains_key(&set) {
                true => Kind::ImplicitState(equation, self.initial.get(&set).copied()),
                false => Kind::Implicit(equation),
            };
            self.sets.insert(set, Set { owner, location, kind });
        }
        rest
    }

    /// Says why an equation defines nothing.
    fn refuse(&mut self, candidate: &Candidate) {
        let (network, at) = (self.network, &candidate.equation.location);
        let Some(&Reading { member, .. }) = candidate.readings.first() else {
            return self.report.error(at, "this equation is one too many: all its variables are defined already");
        };
        let title = network.title(member);
        let Some(Set { location, kind, .. }) = self.sets.get(&network.set(member)) else {
            self.doubtful.insert(network.set(member));
            let message = format!("derivatives of algebraic variables are not supported: `{title}` is differentiated");
            return self.report.error(at, format!("{message} at {}", self.differentiated[&network.set(member)].1));
        };
        let first = match kind {
            Kind::Time => "is the variable of integration",
            Kind::Constant => "has an initial value",
            Kind::Algebraic(_) | Kind::Implicit(_) => "has an equation",
            Kind::State { .. } | Kind::ImplicitState(..) => "has a differential equation",
        };
        self.report.error(at, format!("`{title}` is defined twice: it already {first} ({location})"));
    }

    /// The members whose value or derivative is undefined and which an equation depends on, directly or through
    /// algebraic variables.
    fn undefined_behind(&self, candidate: &Candidate) -> Vec<usize> {
        let (mut reached, mut seen, mut undefined) = (VecDeque::new(), FxHashSet::default(), Vec::new());
        // A state's value is known, so only its derivative can be an unknown.
        let reach = |instance: &Instance, expression: &Expr, reached: &mut VecDeque<usize>| {
            expression.visit(&mut |part| {
                mentioned(instance, part).into_iter().for_each(|member| {
                    if matches!(part, Expr::Rate(_)) || !self.differentiated.contains_key(&self.network.set(member)) {
                        reached.push_back(member);
                    }
                });
            });
        };
        candidate.equation.sides.iter().for_each(|side| reach(candidate.instance, side, &mut reached));
        while let Some(member) = reached.pop_front() {
            let set = self.network.set(member);
            match self.sets.get(&set) {
                _ if !seen.insert(set) => {}
                Some(&Set { owner, kind: Kind::Algebraic(value) | Kind::State { rate: value, .. }, .. }) => {
                    reach(self.network.instance(owner), value, &mut reached);
                }
                Some(_) => {}
                None => undefined.push(member),
            }
        }
        undefined
    }

    fn check_states(&mut self) {
        for (set, &(member, at)) in self.differentiated.iter().filter(|(set, _)| !self.doubtful.contains(set)) {
            match self.sets.get(set) {
                Some(&Set {
                    owner, kind: Kind::State { initial: None, .. } | Kind::ImplicitState(_, None), ..
                }) => {
                    let message = format!("the state `{}` has no initial value", self.network.title(owner));
                    self.report.error(self.declared_at(owner), message);
                }
                Some(Set { kind: Kind::State { .. } | Kind::ImplicitState(..), .. }) => {}
                _ => {
                    let title = self.network.title(member);
                    let message = format!("the derivative of `{title}` is used, but no equation defines it");
                    self.report.error(at, message);
                }
            }
        }
    }

    fn check_uses(&mut self) {
        let network = self.network;
        let mut uses: Vec<(usize, &Location)> = Vec::new();
        for instance in &network.instances {
            let component = &instance.component;
            let initial =
                component.variables.entries.iter().filter_map(|v| Some((v.value.initial.as_ref()?, &v.location)));
            let sides = component.equations.iter().flat_map(|e| e.sides.iter().map(|side| (side, &e.location)));
            let resets =
                component.resets.iter().flat_map(|r| r.test.iter().chain([&r.value]).map(|x| (x, &r.location)));
            uses.extend(component.resets.iter().map(|reset| (instance.first + reset.variable, &reset.location)));
            for (expression, at) in initial.chain(sides).chain(resets) {
                expression.visit(&mut |part| uses.extend(mentioned(instance, part).map(|member| (member, at))));
            }
        }
        for (member, at) in uses {
            let set = network.set(member);
            if self.is_free(Unknown::Value(set)) && self.doubtful.insert(set) {
                let message = format!("`{}` is used at line {} but has no value", network.title(member), at.line);
                let help = "give it an initial value or an equation, or connect it to a variable that has one";
                self.report.errors.push(problem(self.declared_at(member), message).help(help));
            }
        }
    }
}

fn candidates(network: &Network) -> impl Iterator<Item = Candidate<'_>> {
    network.instances.iter().flat_map(move |instance| {
        instance.component.equations.iter().map(move |equation| {
            let [left, right] = &equation.sides;
            let readings = [(left, right), (right, left)].into_iter().filter_map(|(alone, value)| match alone {
                Expr::Variable(variable) => {
                    let member = instance.first + variable.index();
                    Some(Reading { unknown: Unknown::Value(network.set(member)), member, by: None, value })
                }
                Expr::Rate(index) => {
                    let derivative = &instance.component.derivatives[index.index()];
                    let (member, by) = (instance.first + derivative.of, Some(instance.first + derivative.by));
                    Some(Reading { unknown: Unknown::Rate(network.set(member)), member, by, value })
                }
                _ => None,
            });
            Candidate { instance, equation, readings: readings.collect() }
        })
    })
}

/// The member whose value or derivative this part of one of the instance's expressions is.
fn mentioned(instance: &Instance, part: &Expr) -> Option<usize> {
    match part {
        Expr::Variable(variable) => Some(instance.first + variable.index()),
        Expr::Rate(index) => Some(instance.first + instance.component.derivatives[index.index()].of),
        _ => None,
    }
}
