//! From sets of connected variables to the model's variables and names.
//!
//! A set becomes one variable, in its owner's units. A member in the same units is another name for it; one in
//! other units gets an algebraic variable that converts it.

use blastema_model::{
    Class, ClassId, Event, EventAssignment, Expr, Member, Model, NameGroup, Names, Operator, Placement, Quantity, Role,
    Unit, Variable, VariableId,
};
use rustc_hash::FxHashSet;

use super::definitions::{Implicit, Kind, Set, Sets};
use super::network::Network;
use super::units::{Conversion, Units};
use super::{Report, loops};

/// Stands in wherever an error has been reported, in which case the model is thrown away.
const FAULTY: Expr = Expr::Number(f64::NAN);

pub fn model(name: String, network: &Network, sets: &Sets, report: &mut Report) -> Model {
    let time = sets.values().find(|set| matches!(set.kind, Kind::Time)).map(|set| set.owner);
    let mut assembler = Assembler { network, sets, time, ids: vec![None; network.members.len()] };
    let defined = || (0..network.members.len()).filter_map(|member| Some((member, sets.get(&network.set(member))?)));

    let stored: Vec<(usize, &Set)> = defined()
        .filter(|&(member, set)| member == set.owner || assembler.conversion(set.owner, member) != Conversion::Same)
        .collect();
    for (index, &(member, _)) in stored.iter().enumerate() {
        assembler.ids[member] = Some(VariableId(index as u32));
    }
    let mut variables: Vec<_> = stored.iter().map(|&(member, set)| assembler.variable(member, set, report)).collect();
    for (index, (member, set)) in stored.into_iter().enumerate() {
        // The derivative is an unknown of its own, which every mention of the state's rate then reads.
        if let (Kind::ImplicitState(equation, _), true) = (&set.kind, member == set.owner) {
            let unknown = Variable::implicit(
                format!("d({})/dt", variables[index].name),
                0.0.into(),
                assembler.residual(equation),
            );
            variables[index].value = VariableId(variables.len() as u32).into();
            variables.push(Variable { location: Some(set.location.clone()), ..unknown });
        }
    }
    loops::tear(&mut variables);
    let events = assembler.resets(report);

    let named = defined().filter_map(|(member, set)| {
        let (title, unit) = (network.title(member), assembler.unit(member));
        let id = assembler.ids[member].or(assembler.ids[set.owner])?;
        Some((Quantity { title, key: None, unit, alias: member != set.owner }, id))
    });
    let (quantities, ids) = named.unzip();
    let placements = vec![Placement { class: ClassId(0), variables: ids }];
    Model {
        series: Vec::new(),
        classes: vec![Class { name: name.clone(), instances: 1, variables, events, ..Class::default() }],
        names: Names { groups: vec![NameGroup { quantities, members: vec![Member::default()], placements }] },
        time_unit: time.map(|owner| assembler.unit(owner)).unwrap_or_default(),
        name,
        ..Model::default()
    }
}

struct Assembler<'a> {
    network: &'a Network,
    sets: &'a Sets<'a>,
    /// The member in whose units the model's time runs.
    time: Option<usize>,
    /// For each member that has a variable of its own.
    ids: Vec<Option<VariableId>>,
}

impl Assembler<'_> {
    fn unit(&self, member: usize) -> Unit {
        self.network.members[member].units.as_ref().map(Units::to_unit).unwrap_or_default()
    }

    /// Between members of one set, whose units were checked when they were connected.
    fn conversion(&self, from: usize, to: usize) -> Conversion {
        self.network.conversion(from, to).unwrap_or(Conversion::Same)
    }

    fn variable(&self, member: usize, set: &Set, report: &mut Report) -> Variable {
        let mut initial = None;
        let (role, value) = match set.kind {
            _ if member != set.owner => {
                (Role::Algebraic, self.conversion(set.owner, member).apply(self.value(set.owner)))
            }
            Kind::Time => (Role::Algebraic, Expr::Time),
            Kind::Constant => (Role::Constant, self.initial_value(member, report)),
            Kind::Algebraic(value) => (Role::Algebraic, self.translate(member, value)),
            Kind::Implicit(ref equation) => {
                initial = Some(0.0.into());
                (Role::Implicit, self.residual(equation))
            }
            Kind::ImplicitState(_, holder) => {
                initial =
                    holder.map(|holder| self.conversion(holder, member).apply(self.initial_value(holder, report)));
                (Role::State, FAULTY)
            }
            Kind::State { rate, by, initial: holder } => {
                initial =
                    holder.map(|holder| self.conversion(holder, member).apply(self.initial_value(holder, report)));
                // dx/dt = dx/dt' · dt'/dt, where t' is the component's own time.
                (Role::State, self.conversion(self.time.unwrap_or(by), by).apply(self.translate(member, rate)))
            }
        };
        let location = if member == set.owner { set.location } else { &self.network.declaration(member).location };
        let variable = Variable::new(self.network.title(member), role, value);
        Variable { unit: self.unit(member), location: Some(location.clone()), initial, ..variable }
    }

    /// Events of one instant are executed in this order, so a variable's reset of the lowest order has the last word.
    fn resets(&self, report: &mut Report) -> Vec<Event> {
        let network = self.network;
        let all =
            network.instances.iter().flat_map(|own| own.component.resets.iter().map(|r| (own.first + r.variable, r)));
        let mut resets: Vec<_> = all.collect();
        resets.sort_by_key(|(_, reset)| std::cmp::Reverse(reset.order));
        let (mut events, mut orders) = (Vec::new(), FxHashSet::default());
        for (member, reset) in resets {
            let (Some(set), title) = (self.sets.get(&network.set(member)), network.title(member)) else { continue };
            if !orders.insert((set.owner, reset.order)) {
                report.error(&reset.location, format!("`{title}` has two resets of order {}", reset.order));
            }
            let is_stored = matches!(set.kind, Kind::Constant | Kind::State { .. } | Kind::ImplicitState(..));
            let Some(target) = self.ids[set.owner].filter(|_| is_stored) else {
                report
                    .error(&reset.location, format!("`{title}` cannot be reset: it is neither a state nor a constant"));
                continue;
            };
            let trigger = Operator::Equal.of(reset.test.each_ref().map(|side| self.translate(member, side)));
            let value = self.conversion(member, set.owner).apply(self.translate(member, &reset.value));
            events.push(Event {
                location: Some(reset.location.clone()),
                initially_true: false,
                assignments: vec![EventAssignment::new(target, value)],
                ..Event::new(format!("reset of {title}"), trigger)
            });
        }
        events
    }

    fn residual(&self, &Implicit { member, sides: [left, right] }: &Implicit) -> Expr {
        self.translate(member, left) - self.translate(member, right)
    }

    fn initial_value(&self, member: usize, report: &mut Report) -> Expr {
        let network = self.network;
        let declaration = network.declaration(member);
        let Some(initial) = &declaration.value.initial else { return FAULTY };
        if let Expr::Variable(source) = initial {
            let source = network.instance(member).first + source.index();
            if network.conversion(source, member) != Ok(Conversion::Same) {
                let (target, source) = (network.describe(member), network.describe(source));
                report.warn(&declaration.location, format!("{target} starts at the number of {source}, unconverted"));
            }
        }
        self.translate(member, initial)
    }

    /// A member's value in its own units.
    fn value(&self, member: usize) -> Expr {
        let Some(set) = self.sets.get(&self.network.set(member)) else { return FAULTY };
        let holder = if self.ids[member].is_some() { member } else { set.owner };
        if Some(holder) == self.time { Expr::Time } else { self.ids[holder].map_or(FAULTY, Expr::Variable) }
    }

    /// The derivative of one member by another, in their own units.
    fn rate(&self, of: usize, by: usize) -> Option<Expr> {
        let state = self.sets.get(&self.network.set(of))?.owner;
        let rate = self.conversion(state, of).apply(Expr::Rate(self.ids[state]?));
        Some(self.conversion(by, self.time?).apply(rate))
    }

    /// An expression of the component that declares `member`, in terms of the model's variables.
    fn translate(&self, member: usize, expression: &Expr) -> Expr {
        let instance = self.network.instance(member);
        let mut expression = expression.clone();
        expression.edit(&mut |part| match *part {
            Expr::Variable(variable) => *part = self.value(instance.first + variable.index()),
            Expr::Rate(index) => {
                let derivative = &instance.component.derivatives[index.index()];
                *part = self.rate(instance.first + derivative.of, instance.first + derivative.by).unwrap_or(FAULTY);
            }
            _ => {}
        });
        expression
    }
}
