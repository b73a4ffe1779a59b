//! Random expressions: optimised and not, against the standard library, and on every back end.

use blastema_compiler::{Request, compile};
use blastema_engine::Schedule;
use blastema_interpreter::Interpreter;
use blastema_model::*;
use fastrand::Rng;

use crate::support::*;

const INSTANCES: usize = 13;
/// Two states and two constants, of which one is shared.
const INPUTS: u32 = 4;

fn literal(rng: &mut Rng) -> Expr {
    number(rng.choice([-3.0, -1.0, -0.2, 0.1, 0.3, 0.5, 1.0, 2.0, 7.0, 10.0, 49.0]).unwrap())
}

/// Earlier expressions are reused, as a model's variables are.
fn expression(rng: &mut Rng, depth: u32, earlier: &[Expr]) -> Expr {
    use Operator::*;
    if depth == 0 {
        return match rng.u32(0..8) {
            0 | 1 => literal(rng),
            2 if !earlier.is_empty() => rng.choice(earlier).unwrap().clone(),
            _ => of(VariableId(rng.u32(0..INPUTS))),
        };
    }
    let kind = rng.u32(0..20);
    let mut next = || {
        let depth = rng.u32(depth.saturating_sub(2)..depth);
        expression(rng, depth, earlier)
    };
    let (a, b, c) = (next(), next(), next());
    match kind {
        0..=9 => [Add, Subtract, Multiply, Divide, Multiply, Add, Divide, Subtract, Min, Max][kind as usize].of([a, b]),
        10 => rng.choice([Negate, Abs, Sqrt, Floor, Call(Function::Ln), Call(Function::Tanh)]).unwrap().of([a]),
        11 => Power.of([a, number(rng.choice([-2.0, -1.0, 0.5, 1.4, 1.5, 2.0, 3.0, 8.0]).unwrap())]),
        12 => Expr::select(Less.of([a.clone(), b]), c, a),
        13 | 14 => literal(rng) / a,
        15 => exp(a),
        16 => exp((a - b) * literal(rng)),
        _ => exp((of(VariableId(rng.u32(0..2))) + expression(rng, 0, &[])) / expression(rng, 0, &[])),
    }
}

/// A value, and how far any careful evaluation may be from it. The bound is infinite where nothing can be said.
#[derive(Clone, Copy)]
struct Bounded(f64, f64);

fn bounded(expression: &Expr, inputs: &[f64]) -> Bounded {
    use Operator::*;
    let (operator, operands) = match expression {
        Expr::Number(value) => return Bounded(*value, 0.0),
        Expr::Variable(variable) => return Bounded(inputs[variable.index()], 0.0),
        Expr::Apply(operator, operands) => (*operator, operands),
        other => panic!("{other:?}"),
    };
    let x: Vec<Bounded> = operands.iter().map(|operand| bounded(operand, inputs)).collect();
    let (Bounded(a, da), Bounded(b, db)) = (x[0], *x.get(1).unwrap_or(&x[0]));
    let unless = |doubtful: bool| if doubtful { f64::INFINITY } else { 0.0 };
    // The value, the error that it inherits, and its own in roundings.
    let (value, inherited, roundings) = match operator {
        Add => (a + b, da + db, 1.0),
        Subtract => (a - b, da + db, 1.0),
        Multiply => (a * b, da * b.abs() + db * a.abs() + da * db, 1.0),
        Divide => (a / b, (da + db * (a / b).abs()) / b.abs() + unless(db >= 1e-3 * b.abs()), 2.0),
        Min => (a.min(b), da + db, 0.0),
        Max => (a.max(b), da + db, 0.0),
        Negate => (-a, da, 0.0),
        Abs => (a.abs(), da, 0.0),
        Sqrt => (a.sqrt(), da / a.sqrt(), 1.0),
        Floor => (a.floor(), unless((a - da).floor() != (a + da).floor()), 0.0),
        Power => (a.powf(b), (b * a.powf(b - 1.0)).abs() * da + unless(da >= 1e-3 * a.abs()), 2.0 + b.abs()),
        Less => ((a < b).into(), unless((a - b).abs() <= da + db), 0.0),
        Piecewise => (x[if a != 0.0 { 1 } else { 2 }].0, da + x[if a != 0.0 { 1 } else { 2 }].1, 0.0),
        Call(Function::Ln) => (a.ln(), da / a.abs() + unless(da >= 1e-3 * a.abs()), 2.0),
        Call(Function::Tanh) => (a.tanh(), da, 2.0),
        // Splitting off an offset below 64 and raising to a power up to 20.
        Call(Function::Exp) => (a.exp(), a.exp() * da + unless(da > 1e-3), 160.0 + 2.0 * a.abs()),
        other => panic!("{other:?}"),
    };
    let ordinary = x.iter().all(|operand| operand.1.is_finite()) && (1e-100..1e100).contains(&value.abs());
    Bounded(value, inherited + roundings * f64::EPSILON * value.abs() + unless(!ordinary))
}

struct Case {
    model: Model,
    request: Request,
    expressions: Vec<Expr>,
    inputs: Vec<[f64; INPUTS as usize]>,
}

/// The expressions are the rates of states that start at 0, so one Euler step of 1 gives their values.
fn case(seed: u64, count: usize, mut input: impl FnMut(&mut Rng) -> f64) -> Case {
    let (mut rng, mut cell) = (Rng::with_seed(seed), class(INSTANCES as u64));
    let shared = input(&mut rng);
    let inputs: Vec<_> = (0..INSTANCES).map(|_| [input(&mut rng), input(&mut rng), input(&mut rng), shared]).collect();
    let [a, b, c] = [0, 1, 2].map(|k| cell.column(&inputs.iter().map(|row| row[k]).collect::<Vec<_>>()));
    let _ = [cell.state(a), cell.state(b), cell.constant(c), cell.constant(shared)];
    let (mut expressions, mut small) = (Vec::new(), Vec::new());
    for _ in 0..count {
        small.push(expression(&mut rng, 2, &[]));
        expressions.push(expression(&mut rng, 4, &small));
    }
    let states: Vec<_> =
        expressions.iter().map(|rate| cell.add(Variable::state("y", number(0.0), rate.clone()))).collect();
    let model = model([cell]);
    Case { request: request(Method::Euler, 1.0, probes(&model, &states)), model, expressions, inputs }
}

const ONE_STEP: Schedule =
    Schedule { steps: 1, first_row: 1, row_every: Some(1), listed_rows: None, survive_failures: true };

#[test]
fn optimised_and_unoptimised_values_are_within_their_error_bounds() {
    let (mut checked, mut differing) = (0, 0);
    for seed in 0..400 {
        let case = case(seed, 6, |rng| rng.f64() * 12.0 - 4.0);
        let [fast, plain] = [true, false].map(|optimise| {
            let plan = compile(&case.model, &Request { optimise, ..case.request.clone() }).unwrap();
            run_on(&mut Interpreter::new(), &plan, &ONE_STEP).0.rows.remove(0)
        });
        for (k, (fast, plain)) in fast.into_iter().zip(plain).enumerate() {
            let expression = &case.expressions[k / INSTANCES];
            let Bounded(expected, bound) = bounded(expression, &case.inputs[k % INSTANCES]);
            if bound.is_finite() {
                let within = [fast, plain].iter().all(|got| (got - expected).abs() <= 2.0 * bound);
                assert!(within, "seed {seed}: {fast:e} and {plain:e} for {expected:e} ± {bound:e}: {expression:?}");
                checked += 1;
                differing += u32::from(fast != plain);
            }
        }
    }
    assert!(checked > 15_000 && differing > 3_000, "{checked} checked, {differing} changed by the optimiser");
}

#[test]
fn approximate_values_are_within_wider_bounds() {
    let mut tabulated = 0;
    for seed in 0..120 {
        // The bounds take inputs as exact, so they must be in float32.
        let mut case = case(seed, 6, |rng| (rng.f32() * 12.0 - 4.0).into());
        case.model.classes[0].variables[0].unit.scale = Scale::named("volt").map(|volt| volt.scaled(1.0, -2.0));
        let arithmetic = Arithmetic { tables: seed % 4 == 0, precision: Precision::Single };
        let plan = match compile(&case.model, &Request { arithmetic, ..case.request.clone() }) {
            Err(refusal) if refusal.to_string().contains("f32 cannot hold") => continue,
            compiled => compiled.unwrap(),
        };
        tabulated += plan.tabulated;
        let widening = f64::from(f32::EPSILON) / f64::EPSILON * if arithmetic.tables { 1000.0 } else { 2.0 };
        for (k, &got) in run_on(&mut Interpreter::new(), &plan, &ONE_STEP).0.last().iter().enumerate() {
            let expression = &case.expressions[k / INSTANCES];
            let Bounded(expected, bound) = bounded(expression, &case.inputs[k % INSTANCES]);
            // The bound is of first order, and knows nothing of float32's range.
            if (1e-6..1e6).contains(&expected.abs()) && widening * bound < 0.01 * expected.abs() {
                let error = (got - expected).abs() - f64::from(f32::EPSILON) * expected.abs();
                assert!(error <= widening * bound, "seed {seed}: {got:e} for {expected:e}: {expression:?}");
            }
        }
    }
    assert!(tabulated > 10, "{tabulated} tables");
}

#[test]
fn every_back_end_gives_the_interpreters_bits() {
    let special = [0.0, -0.0, 1.0, 5e-324, -1e-308, 1e300, 710.0, -745.0, 1e-160];
    for seed in 0..2 {
        let case =
            case(seed, 30, |rng| if rng.u8(0..4) == 0 { rng.choice(special).unwrap() } else { rng.f64() * 12.0 - 4.0 });
        assert_same_bits_everywhere(&compile(&case.model, &case.request).unwrap(), &ONE_STEP, &format!("seed {seed}"));
    }
}
