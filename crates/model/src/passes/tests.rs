//! The passes keep every named value and leave no cycle between classes.

use proptest::prelude::*;

use super::tangles::{Phase, tangles};
use super::{LinkBuilder, fuse, untangle};
use crate::*;

const READ: VariableId = VariableId(0);
const RESULT: VariableId = VariableId(1);

/// For each class, each instance's sources as (class, instance). An instance's result is its own number plus the
/// sum of its sources' results; one without sources reads its own number.
fn network(classes: &[Vec<Vec<(usize, usize)>>]) -> Model {
    let mut model = Model::default();
    for (id, rows) in (0..).map(ClassId).zip(classes) {
        let mut class = Class { instances: rows.len() as u64, ..Class::default() };
        let own = VariableId(2);
        let mut link = LinkBuilder::new(Reduction::Sum);
        for (row, sources) in rows.iter().enumerate() {
            for &(class, instance) in sources {
                link.push(row, Probe { class: ClassId(class as u32), variable: RESULT, instance: instance as u64 });
            }
            if sources.is_empty() {
                link.push(row, Probe { class: id, variable: own, instance: row as u64 });
            }
        }
        let numbers = class.add_column((0..rows.len()).map(|row| (row * 7 + id.index()) as f64).collect());
        let read = class.add_link(id, link);
        class.add(Variable::new("read", Role::Input, read));
        class.add(Variable::new("result", Role::Algebraic, Expr::from(READ) + own));
        class.add(Variable::new("own", Role::Constant, numbers));
        model.names.groups.push(NameGroup {
            quantities: vec![Quantity { title: format!("c{}", id.0), key: None, unit: Unit::default(), alias: false }],
            members: (0..rows.len() as u32).map(|instance| Member { instance, ..Member::default() }).collect(),
            placements: vec![Placement { class: id, variables: vec![RESULT] }],
        });
        model.classes.push(class);
    }
    model
}

fn evaluate(model: &Model, at: Probe, expression: Option<&Expr>) -> f64 {
    let class = model.class(at.class);
    match expression.unwrap_or(&class.variable(at.variable).value) {
        &Expr::Number(number) => number,
        &Expr::Variable(variable) => evaluate(model, Probe { variable, ..at }, None),
        Expr::Column(column) => class.columns[column.index()][at.instance as usize],
        Expr::Link(link) => {
            let mut sum = 0.0;
            for feed @ &Feed { class, variable, .. } in &class.links[link.index()].feeds {
                for &source in feed.sources_of(at.instance as usize) {
                    sum += evaluate(model, Probe { class, variable, instance: source.into() }, None);
                }
            }
            sum
        }
        sum => sum.operands().iter().map(|operand| evaluate(model, at, Some(operand))).sum(),
    }
}

fn results(model: &Model) -> Vec<f64> {
    let probes = model.names.listed().flat_map(|it| it.members.iter().map(move |member| it.probe(member)));
    probes.map(|probe| evaluate(model, probe, None)).collect()
}

fn is_acyclic(model: &Model) -> bool {
    tangles(model, Phase::Stepping).is_empty() && tangles(model, Phase::Start).is_empty()
}

/// Classes of sizes that often match or divide, wired by strides that are often one to one. Sources of a higher rank
/// are left out, so there is no true loop; with a `spread` of 0 the rank is just the class.
fn networks() -> impl Strategy<Value = Model> {
    let wire = (0..6_usize, prop::sample::select(vec![1_usize, 2, 3, 5]), 0..3_usize);
    let class = (prop::sample::select(vec![1_usize, 8, 8, 16, 24]), prop::collection::vec(wire, 0..4));
    (prop::collection::vec(class, 1..6), 0..3_usize).prop_map(|(classes, spread)| {
        let rank = |(class, instance): (usize, usize)| (instance * spread % 3, class);
        let sources = |class: usize, row: usize| {
            let targets = classes[class].1.iter().map(|&(target, stride, shift)| {
                let target = target % classes.len();
                (target, (row * stride + shift) % classes[target].0)
            });
            targets.filter(|&source| rank(source) < rank((class, row))).collect()
        };
        let rows = |class: usize| (0..classes[class].0).map(|row| sources(class, row)).collect();
        network(&(0..classes.len()).map(rows).collect::<Vec<_>>())
    })
}

proptest! {
    #[test]
    fn values_survive_and_cycles_do_not(mut model in networks()) {
        let expected = results(&model);
        untangle(&mut model).unwrap();
        prop_assert!(is_acyclic(&model));
        prop_assert_eq!(&results(&model), &expected);
        fuse(&mut model);
        prop_assert!(is_acyclic(&model));
        prop_assert_eq!(results(&model), expected);
    }
}

#[test]
fn a_long_chain_and_its_readers_stay_linear_in_size() {
    const LENGTH: usize = 20_000;
    let chain = (0..LENGTH).map(|row| row.checked_sub(1).map(|before| (0, before)).into_iter().collect()).collect();
    let mut model = network(&[chain, (0..LENGTH).map(|row| vec![(0, row)]).collect()]);
    untangle(&mut model).unwrap();
    fuse(&mut model);
    assert!(is_acyclic(&model));
    assert_eq!(
        (model.classes.len(), model.classes[0].variables.len(), model.classes[0].links.len()),
        (1, 6 * LENGTH, 0)
    );
}

#[test]
fn a_long_loop_gets_one_short_message() {
    let mut model = network(&[(0..50_000).map(|row| vec![(0, (row + 1) % 50_000)]).collect()]);
    let problems = untangle(&mut model).unwrap_err();
    assert!(problems.0.len() == 1 && problems.0[0].message.ends_with("99987 more"), "{problems}");
}

#[test]
fn a_light_reader_does_not_divide_a_heavy_class() {
    let mut model = network(&[vec![Vec::new(); 24], (0..8).map(|row| vec![(0, 3 * row)]).collect()]);
    model.classes[0].add(Variable::new("more", Role::Algebraic, Expr::Time));
    fuse(&mut model);
    assert_eq!(model.classes.iter().map(|class| class.instances).collect::<Vec<_>>(), [24, 8]);
}
