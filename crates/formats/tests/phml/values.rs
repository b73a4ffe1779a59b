//! The values of a model at time 0, by name.

use blastema_model::{Expr, Function, Model, NameIndex, Operator, Probe, Variable};

pub fn probe(model: &Model, name: &str) -> Probe {
    let selection = NameIndex::new(&model.names).find(name).unwrap();
    assert_eq!(selection.members.len(), 1, "{name} is in several instances");
    selection.probe(&selection.members[0])
}

pub fn named<'a>(model: &'a Model, name: &str) -> &'a Variable {
    let probe = probe(model, name);
    model.class(probe.class).variable(probe.variable)
}

pub fn start(model: &Model, name: &str) -> f64 {
    value(model, probe(model, name))
}

pub fn rate(model: &Model, name: &str) -> f64 {
    evaluate(model, probe(model, name), &named(model, name).value)
}

/// The number of instances of each class, largest first.
pub fn class_sizes(model: &Model) -> Vec<u64> {
    let mut sizes: Vec<u64> = model.classes.iter().map(|class| class.instances).collect();
    sizes.sort_unstable_by(|a, b| b.cmp(a));
    sizes
}

fn value(model: &Model, at: Probe) -> f64 {
    evaluate(model, at, model.class(at.class).variable(at.variable).at_start())
}

fn evaluate(model: &Model, at: Probe, expression: &Expr) -> f64 {
    let class = model.class(at.class);
    match *expression {
        Expr::Number(number) => number,
        Expr::Time | Expr::Step => 0.0,
        Expr::Variable(variable) | Expr::Delay { variable, .. } => value(model, Probe { variable, ..at }),
        Expr::Column(column) => class.columns[column.index()][at.instance as usize],
        Expr::Link(link) => {
            let link = &class.links[link.index()];
            let sources = link.feeds.iter().flat_map(|feed| {
                let probe =
                    |&source: &u32| Probe { class: feed.class, variable: feed.variable, instance: source.into() };
                feed.sources_of(at.instance as usize).iter().map(probe)
            });
            evaluate(
                model,
                at,
                &link.reduction.written_out(sources.map(|source| value(model, source).into()).collect()),
            )
        }
        Expr::Apply(operator, ref operands) => {
            let x: Vec<f64> = operands.iter().map(|operand| evaluate(model, at, operand)).collect();
            match operator {
                Operator::Add => x.iter().sum(),
                Operator::Multiply => x.iter().product(),
                Operator::Min => x.into_iter().fold(f64::INFINITY, f64::min),
                Operator::Max => x.into_iter().fold(f64::NEG_INFINITY, f64::max),
                Operator::And => (!x.contains(&0.0)).into(),
                Operator::Subtract => x[0] - x[1],
                Operator::Divide => x[0] / x[1],
                Operator::Power => x[0].powf(x[1]),
                Operator::Modulo => x[0].rem_euclid(x[1]),
                Operator::Less => (x[0] < x[1]).into(),
                Operator::GreaterOrEqual => (x[0] >= x[1]).into(),
                Operator::Negate => -x[0],
                Operator::Call(Function::Exp) => x[0].exp(),
                Operator::Piecewise => *x.chunks(2).find(|p| p.len() == 1 || p[0] != 0.0).unwrap().last().unwrap(),
                other => panic!("no fixture uses {other:?}"),
            }
        }
        ref other => panic!("{other:?} has no value at time 0"),
    }
}
