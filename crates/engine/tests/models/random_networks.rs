//! Random models with several classes, links, delays, assignments and stale values.

use blastema_compiler::compile;
use blastema_model::*;
use fastrand::Rng;

use crate::reference::{Reference, everything};
use crate::support::*;

const STEP: f64 = 0.1;
const STEPS: u64 = 14;

fn sin(angle: Expr) -> Expr {
    Operator::Call(Function::Sin).of([angle])
}

/// A bounded mix of the variables that the class has so far. Its first is a state with a history.
fn mix(rng: &mut Rng, class: &Class) -> Expr {
    let mut term = || match rng.u32(0..12) {
        0 => Expr::Time,
        1 => Expr::Delay { variable: VariableId(0), lag: Box::new(number(rng.choice([0.0, 0.1, 0.3, 0.37]).unwrap())) },
        _ => of(VariableId(rng.u32(0..class.variables.len() as u32))),
    };
    let (a, b) = (term(), term());
    match rng.u32(0..4) {
        0 => sin(sin(a) * 2.0) * sin(sin(b) + 0.3),
        1 => sin(a + b),
        _ => (a - b * rng.f64()) * 0.4,
    }
}

fn input(rng: &mut Rng, classes: &mut [Class], reader: usize) {
    let mut feeds = Vec::new();
    for least in [1, 0].into_iter().take(rng.usize(1..3)) {
        let (source, most) = (rng.usize(0..classes.len()), rng.choice([1, 1, 3, 7]).unwrap());
        let variable = VariableId(rng.u32(0..classes[source].variables.len() as u32));
        let mut list = |_| (0..rng.u32(least..=most)).map(|_| rng.u32(0..classes[source].instances as u32)).collect();
        feeds.push(feed(source as u32, variable, (0..classes[reader].instances).map(&mut list)));
    }
    // Whether an input follows an assignment is decided for its class, so it must be alike for all its instances.
    let assigned = |feed: &Feed| !classes[feed.class.index()].variable(feed.variable).assignments.is_empty();
    if feeds.iter().any(assigned) {
        feeds.truncate(1);
    }
    use Reduction::*;
    let link = classes[reader].link(rng.choice([Sum, Sum, Mean, Min, Max, Count]).unwrap(), feeds);
    classes[reader].add(Variable::new("input", Role::Input, link));
}

pub fn network(seed: u64) -> Model {
    let mut rng = Rng::with_seed(seed);
    let (linked, moment) =
        (rng.u8(0..5) > 0, rng.choice([None, Some(Moment::BeforeStep), Some(Moment::AfterStep)]).unwrap());
    let mut classes: Vec<Class> = (0..rng.u32(1..4)).map(|_| class(rng.choice([1, 3, 11]).unwrap())).collect();
    for class in &mut classes {
        for _ in 0..2 {
            let state = class.state(sin(Expr::Instance + rng.f64()));
            let moments = moment.filter(|_| rng.bool()).into_iter();
            class.variables[state.index()].assignments =
                moments.map(|moment| Assignment { moment, value: of(state) }).collect();
        }
        class.variables[0].max_delay = Some(0.55);
        class.constant(Expr::Instance * 0.1 + rng.f64());
    }
    for _ in 0..12 {
        let k = rng.usize(0..classes.len());
        let value = mix(&mut rng, &classes[k]);
        match rng.u32(0..10) {
            0..4 if linked => input(&mut rng, &mut classes, k),
            4 => {
                _ = classes[k].add(Variable {
                    initial: Some(number(0.25)),
                    ..Variable::new("overridden", Role::Algebraic, value)
                })
            }
            5 => {
                _ = classes[k].algebraic(Expr::select(Operator::Less.of([Expr::Time, number(0.62)]), value, Expr::Held))
            }
            _ => _ = classes[k].algebraic(value),
        }
    }
    for class in &mut classes {
        for state in [VariableId(0), VariableId(1)] {
            let [rate, test, reset] = [(); 3].map(|()| mix(&mut rng, class));
            class.rate(state, sin(rate) - state);
            let reset = Expr::select(Operator::Less.of([sin(test * 9.0), number(0.123)]), sin(reset), of(state));
            class.variables[state.index()]
                .assignments
                .iter_mut()
                .for_each(|assignment| assignment.value = reset.clone());
        }
    }
    Model { clock: Clock::Accumulated, ..model(classes) }
}

fn method(seed: u64) -> Method {
    if seed.is_multiple_of(2) { Method::Euler } else { Method::Rk4 }
}

#[test]
fn compiled_networks_follow_the_definition_of_a_step() {
    for seed in 0..300 {
        let model = network(seed);
        let trace = run(&model, &request(method(seed), STEP, everything(&model)), STEPS);
        let mut reference = Reference::new(&model, STEP);
        for (step, row) in trace.rows.iter().enumerate() {
            for (got, (at, expected)) in row.iter().zip(&reference.values) {
                assert!((got - expected).abs() < 1e-7, "seed {seed}, step {step}: {at:?} is {got}, not {expected}");
            }
            reference.advance(method(seed));
        }
    }
}

#[test]
fn single_precision_stays_near_and_ignores_what_is_recorded() {
    for seed in 0..40 {
        let model = network(seed);
        let single = |probes| {
            let mut request = request(method(seed), STEP, probes);
            request.arithmetic.precision = Precision::Single;
            run(&model, &request, 2)
        };
        let (near, exact) =
            (single(everything(&model)), run(&model, &request(method(seed), STEP, everything(&model)), 2));
        assert!(near.last().iter().zip(exact.last()).all(|(near, exact)| (near - exact).abs() < 1e-3), "seed {seed}");
        assert_eq!(near.digest, single(vec![]).digest, "seed {seed}");
    }
}

#[test]
fn what_is_recorded_changes_no_bit() {
    for seed in 0..100 {
        let model = network(seed);
        let [all, none] =
            [everything(&model), vec![]].map(|probes| run(&model, &request(method(seed), STEP, probes), STEPS));
        assert_eq!(all.digest, none.digest, "seed {seed}");
    }
}

#[test]
fn every_back_end_gives_the_interpreters_bits() {
    for seed in 0..4 {
        let model = network(seed);
        let plan = compile(&model, &request(method(seed), STEP, everything(&model))).unwrap();
        assert_same_bits_everywhere(&plan, &every_step(STEPS), &format!("seed {seed}"));
    }
}
