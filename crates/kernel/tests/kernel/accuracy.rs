//! The elementary functions against 192-bit arithmetic.
//!
//! `BLASTEMA_SAMPLES` sets the number of operands for each function, and `--nocapture` shows the worst errors.

use std::f64::consts::FRAC_PI_2;

use astro_float_num::{BigFloat, Consts, RoundingMode};
use blastema_kernel::Elementary::{self, *};
use fastrand::Rng;

const BITS: usize = 192;
const MODE: RoundingMode = RoundingMode::None;

fn big(x: f64) -> BigFloat {
    // In two steps, so as not to rely on the crate's reading of subnormals.
    let scale = if x.is_subnormal() { 2_f64.powi(64) } else { 1.0 };
    BigFloat::from_f64(x * scale, BITS).div(&BigFloat::from_f64(scale, BITS), BITS, MODE)
}

fn oracle(function: Elementary, [x, y]: [f64; 2], constants: &mut Consts) -> BigFloat {
    let a = big(x);
    match function {
        Exp => a.exp(BITS, MODE, constants),
        Expm1 => big(x / 2.0).exp(BITS, MODE, constants).mul(
            &a.div(&big(2.0), BITS, MODE).sinh(BITS, MODE, constants).mul(&big(2.0), BITS, MODE),
            BITS,
            MODE,
        ),
        Log => a.ln(BITS, MODE, constants),
        Log10 => a.log10(BITS, MODE, constants),
        Pow => a.ln(BITS, MODE, constants).mul(&big(y), BITS, MODE).exp(BITS, MODE, constants),
        Sin => a.sin(BITS, MODE, constants),
        Cos => a.cos(BITS, MODE, constants),
        Tan => a.tan(BITS, MODE, constants),
        Asin => a.asin(BITS, MODE, constants),
        Acos => a.acos(BITS, MODE, constants),
        Atan => a.atan(BITS, MODE, constants),
        Sinh => a.sinh(BITS, MODE, constants),
        Cosh => a.cosh(BITS, MODE, constants),
        Tanh => a.tanh(BITS, MODE, constants),
        Asinh => a.asinh(BITS, MODE, constants),
        Acosh => a.acosh(BITS, MODE, constants),
        Atanh => a.atanh(BITS, MODE, constants),
        Factorial => (1..=x as u32).fold(big(1.0), |product, n| product.mul(&big(n.into()), BITS, MODE)),
        Fmod => unreachable!("it is exact, and compared with Rust's remainder"),
    }
}

/// The error in units of the true value's last place.
fn error_in_ulps(result: f64, truth: &BigFloat) -> f64 {
    assert!(!truth.is_nan());
    if !result.is_finite() {
        let overflows = truth.abs() > big(f64::MAX) && !result.is_nan() && (result < 0.0) == truth.is_negative();
        return if overflows { 0.0 } else { f64::INFINITY };
    }
    let difference = big(result).sub(truth, BITS, MODE);
    let Some((&top, _)) = difference.mantissa_digits().and_then(<[_]>::split_last) else { return f64::INFINITY };
    let last_place = if truth.is_zero() { -1074 } else { (truth.exponent().unwrap() - 53).max(-1074) };
    let scale = difference.exponent().unwrap() - last_place - 8 * size_of_val(&top) as i32;
    if top == 0 { 0.0 } else { top as f64 * 2_f64.powi(scale) }
}

fn between(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low + (high - low) * rng.f64()
}

/// Evenly over the doubles in a positive range.
fn any_size(rng: &mut Rng, low: f64, high: f64) -> f64 {
    f64::from_bits(rng.u64(low.to_bits()..=high.to_bits()))
}

fn signed(rng: &mut Rng, size: f64) -> f64 {
    if rng.bool() { size } else { -size }
}

/// Sizes up to `limit`: of any magnitude, of moderate ones, and where the reductions change their step.
fn size_up_to(rng: &mut Rng, limit: f64) -> f64 {
    match rng.u8(..6) {
        0 => any_size(rng, 5e-324, limit),
        1 => any_size(rng, 1e-10, limit.min(1e20)),
        2 => between(rng, 0.0, 0.12),
        3 => between(rng, 0.0, limit.min(4.0)),
        4 => between(rng, 0.0, limit.min(750.0)),
        _ => limit * (1.0 - any_size(rng, 1e-16, 0.07)),
    }
}

fn near_one(rng: &mut Rng) -> f64 {
    let distance = if rng.bool() { any_size(rng, 2e-16, 0.3) } else { between(rng, 0.0, 0.12) };
    1.0 + signed(rng, distance)
}

fn operands(function: Elementary, rng: &mut Rng) -> [f64; 2] {
    let mut either_sign = |limit| {
        let size = size_up_to(rng, limit);
        signed(rng, size)
    };
    let x = match function {
        Exp | Expm1 => either_sign(746.0),
        Sinh | Cosh => either_sign(711.0),
        Tanh => either_sign(25.0),
        Asin | Acos | Atanh => either_sign(1.0),
        Atan | Asinh => either_sign(f64::MAX),
        Sin | Cos | Tan => match (either_sign(f64::MAX), rng.u8(..4)) {
            (_, 0) => any_size(rng, 1.0, 1e12).round() * FRAC_PI_2,
            (x, _) => x,
        },
        Acosh => 1.0 + size_up_to(rng, f64::MAX),
        Log | Log10 | Pow if rng.bool() => near_one(rng),
        Log | Log10 | Pow => size_up_to(rng, f64::MAX),
        Factorial | Fmod => rng.u8(..=171).into(),
    };
    let exponent = size_up_to(rng, 746.0);
    [x, signed(rng, exponent) / x.ln().abs().max(1e-17)]
}

/// Where results become subnormal or infinite, where methods change, and the double nearest to a multiple of π/2.
fn hard_operands(function: Elementary) -> Vec<f64> {
    let centres = match function {
        Exp | Expm1 | Sinh | Cosh => {
            vec![704.0, -704.0, 709.782712893384, 710.4758600739439, -708.3964185322641, -745.1332191019411]
        }
        Sin | Cos | Tan => vec![6381956970095103.0 * 2_f64.powi(797), 2_f64.powi(30), 45.553093477052, 1e22],
        Log | Log10 => vec![1.0, f64::MIN_POSITIVE, 1e-323],
        Asinh | Atan => vec![2_f64.powi(-27), 2_f64.powi(60), 1.0],
        Acosh => vec![1.0_f64.next_up(), 2_f64.powi(60)],
        Asin | Acos | Atanh | Tanh => vec![2_f64.powi(-27), 1.0 - f64::EPSILON, f64::EPSILON - 1.0],
        Pow | Fmod | Factorial => vec![],
    };
    centres.into_iter().flat_map(|x| [x.next_down(), x, x.next_up()]).collect()
}

fn check(function: Elementary, bound: f64) {
    let samples = std::env::var("BLASTEMA_SAMPLES").map_or(2000, |text| text.parse().unwrap());
    let (mut rng, mut constants) = (Rng::with_seed(function as u64), Consts::new().unwrap());
    let hard = hard_operands(function).into_iter().map(|x| [x, 0.0]);
    let mut worst = (0.0, [0.0; 2]);
    for operands in hard.chain((0..samples).map(|_| operands(function, &mut rng))) {
        let result = function.evaluate(&operands[..function.operands()]);
        let error = error_in_ulps(result, &oracle(function, operands, &mut constants));
        if error > worst.0 {
            worst = (error, operands);
        }
    }
    let report = format!("{function:?}: {:.3} ulp at {:?}", worst.0, &worst.1[..function.operands()]);
    println!("{report}");
    assert!(worst.0 <= bound, "{report}");
}

macro_rules! bounds {
    ($($test:ident $function:ident $bound:literal,)*) => {$(
        #[test]
        fn $test() {
            check($function, $bound);
        }
    )*};
}

bounds! {
    exp Exp 1.2,
    expm1 Expm1 1.2,
    log Log 1.3,
    log10 Log10 0.6,
    pow Pow 0.9,
    sin Sin 0.9,
    cos Cos 0.9,
    tan Tan 0.9,
    asin Asin 0.6,
    acos Acos 0.6,
    atan Atan 0.6,
    sinh Sinh 0.6,
    cosh Cosh 0.6,
    tanh Tanh 0.6,
    asinh Asinh 0.6,
    acosh Acosh 0.6,
    atanh Atanh 0.6,
    factorial Factorial 0.5,
}

#[test]
fn the_measure_counts_last_places() {
    assert_eq!(error_in_ulps(1.0 + 3.0 * f64::EPSILON, &big(1.0)), 3.0);
    assert_eq!(error_in_ulps(1e-323, &big(5e-324)), 1.0);
    assert_eq!(error_in_ulps(f64::NAN, &big(1.0)), f64::INFINITY);
}

#[test]
fn fmod_is_exact() {
    let mut rng = Rng::with_seed(0);
    for _ in 0..10_000 {
        let y = size_up_to(&mut rng, f64::MAX);
        let multiple = y * any_size(&mut rng, 1.0, 1e18).round();
        let x = [size_up_to(&mut rng, f64::MAX), multiple, multiple.next_down()][rng.usize(..3)].min(f64::MAX);
        let (x, y) = (signed(&mut rng, x), signed(&mut rng, y));
        assert_eq!(Fmod.evaluate(&[x, y]).to_bits(), (x % y).to_bits(), "{x:e} {y:e}");
    }
}
