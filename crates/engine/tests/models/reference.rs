//! A simulator that follows the step's definition literally: every variable of every instance is stored, and
//! expressions are walked as trees. It shares nothing with the compiler.

use std::collections::BTreeMap;

use blastema_model::*;

pub type Values = BTreeMap<Probe, f64>;

pub struct Reference<'m> {
    model: &'m Model,
    step: f64,
    time: f64,
    history: Vec<(f64, Values)>,
    pub values: Values,
}

/// One evaluation: variables that are missing from `known` are computed when they are asked for.
struct Evaluation<'a> {
    from: &'a Reference<'a>,
    time: f64,
    known: Values,
}

impl<'m> Reference<'m> {
    pub fn new(model: &'m Model, step: f64) -> Self {
        let mut reference = Self { model, step, time: 0.0, history: vec![], values: Values::new() };
        reference.values = reference.complete(0.0, Values::new());
        reference
    }

    fn variable(&self, at: Probe) -> &'m Variable {
        self.model.class(at.class).variable(at.variable)
    }

    fn complete(&self, time: f64, known: Values) -> Values {
        let mut evaluation = Evaluation { from: self, time, known };
        everything(self.model).into_iter().map(|at| (at, evaluation.value(at))).collect()
    }

    /// The states moved by `change`, with algebraic variables to match.
    fn moved(&self, time: f64, change: impl Fn(&Probe) -> f64) -> Values {
        let kept = self.values.iter().filter_map(|(at, &value)| match self.variable(*at).role {
            Role::State => Some((*at, value + change(at))),
            Role::Constant => Some((*at, value)),
            Role::Algebraic | Role::Input | Role::Implicit => None,
        });
        self.complete(time, kept.collect())
    }

    fn changes(&self, time: f64, values: Values) -> Values {
        let mut evaluation = Evaluation { from: self, time, known: values };
        let states = self.values.keys().filter(|&&at| self.variable(at).role == Role::State);
        states.map(|&at| (at, self.step * evaluation.of(&self.variable(at).value, at))).collect()
    }

    fn assign(&mut self, moment: Moment) {
        let mut evaluation = Evaluation { from: self, time: self.time, known: self.values.clone() };
        let mut next = self.values.clone();
        for &at in self.values.keys() {
            for assignment in self.variable(at).assignments.iter().filter(|assignment| assignment.moment == moment) {
                next.insert(at, evaluation.of(&assignment.value, at));
            }
        }
        evaluation.known = next.clone();
        for &at in self.values.keys().filter(|&&at| self.variable(at).role == Role::Input) {
            let Expr::Link(link) = self.variable(at).value else { panic!("an input is a link") };
            let mut feeds = self.model.class(at.class).links[link.index()].feeds.iter();
            if feeds.any(|feed| !self.model.class(feed.class).variable(feed.variable).assignments.is_empty()) {
                next.insert(at, evaluation.of(&self.variable(at).value, at));
            }
        }
        self.values = next;
    }

    pub fn advance(&mut self, method: Method) {
        let (t, h) = (self.time, self.step);
        self.history.push((t, self.values.clone()));
        self.assign(Moment::BeforeStep);
        let k1 = self.changes(t, self.values.clone());
        self.values = if method == Method::Euler {
            self.moved(t + h, |at| k1[at])
        } else {
            let k2 = self.changes(t + h / 2.0, self.moved(t + h / 2.0, |at| k1[at] / 2.0));
            let k3 = self.changes(t + h / 2.0, self.moved(t + h / 2.0, |at| k2[at] / 2.0));
            let k4 = self.changes(t + h, self.moved(t + h, |at| k3[at]));
            self.moved(t + h, |at| (k1[at] + 2.0 * k2[at] + 2.0 * k3[at] + k4[at]) / 6.0)
        };
        self.time = t + h;
        self.assign(Moment::AfterStep);
    }
}

pub fn everything(model: &Model) -> Vec<Probe> {
    let variables = model.class_ids().flat_map(|class| model.class(class).variable_ids().map(move |v| (class, v)));
    let instances =
        |(class, variable)| (0..model.class(class).instances).map(move |instance| Probe { class, variable, instance });
    variables.flat_map(instances).collect()
}

impl Evaluation<'_> {
    fn value(&mut self, at: Probe) -> f64 {
        if !self.known.contains_key(&at) {
            let variable = self.from.variable(at);
            let value = self.of(if self.from.history.is_empty() { variable.at_start() } else { &variable.value }, at);
            self.known.insert(at, value);
        }
        self.known[&at]
    }

    fn of(&mut self, expression: &Expr, at: Probe) -> f64 {
        let class = self.from.model.class(at.class);
        match *expression {
            Expr::Number(value) => value,
            Expr::Time => self.time,
            Expr::Instance => at.instance as f64,
            Expr::Held => self.from.values[&at],
            Expr::Variable(variable) => self.value(Probe { variable, ..at }),
            Expr::Delay { variable, .. } if self.from.history.is_empty() => self.value(Probe { variable, ..at }),
            Expr::Delay { variable, ref lag } => {
                let query = self.time - self.of(lag, at);
                let distance = |(time, _): &&(f64, Values)| (time - query).abs();
                let nearest = self.from.history.iter().rev().min_by(|a, b| distance(a).total_cmp(&distance(b)));
                nearest.unwrap().1[&Probe { variable, ..at }]
            }
            Expr::Link(link) => {
                let (link, mut values) = (&class.links[link.index()], Vec::new());
                for feed in &link.feeds {
                    for &source in feed.sources_of(at.instance as usize) {
                        values.push(self.value(Probe {
                            class: feed.class,
                            variable: feed.variable,
                            instance: source.into(),
                        }));
                    }
                }
                match link.reduction {
                    Reduction::Sum => values.iter().sum(),
                    Reduction::Mean => values.iter().sum::<f64>() / values.len() as f64,
                    Reduction::Min => values.into_iter().fold(f64::MAX, f64::min),
                    Reduction::Max => values.into_iter().fold(f64::MIN, f64::max),
                    Reduction::Count => values.len() as f64,
                }
            }
            Expr::Apply(Operator::Piecewise, ref parts) => {
                let holds = self.of(&parts[0], at) != 0.0;
                self.of(&parts[if holds { 1 } else { 2 }], at)
            }
            Expr::Apply(operator, ref operands) => {
                let x: Vec<f64> = operands.iter().map(|operand| self.of(operand, at)).collect();
                match operator {
                    Operator::Add => x[0] + x[1],
                    Operator::Subtract => x[0] - x[1],
                    Operator::Multiply => x[0] * x[1],
                    Operator::Less => (x[0] < x[1]).into(),
                    Operator::Call(Function::Sin) => x[0].sin(),
                    other => panic!("{other:?}"),
                }
            }
            ref other => panic!("{other:?}"),
        }
    }
}
