//! Results that must be exact.

use blastema_kernel::Elementary::{self, *};

fn specials() -> Vec<f64> {
    let (odd, even) = (2_f64.powi(53) - 1.0, 2_f64.powi(53));
    let small = [0.0, 5e-324, 1e-310, f64::MIN_POSITIVE, 1e-200, 0.5, 1.0_f64.next_down(), 1.0, 1.0_f64.next_up(), 1.5];
    let large = [2.0, 3.0, 720.0, 1e4, 1075.0, odd / 4.0, 2_f64.powi(51) + 1.0, odd, even, 1e200, f64::MAX];
    small.into_iter().chain(large).chain([f64::INFINITY, f64::NAN]).flat_map(|x| [x, -x]).collect()
}

fn system(function: Elementary, x: f64, y: f64) -> Option<f64> {
    Some(match function {
        Exp => x.exp(),
        Expm1 => x.exp_m1(),
        Log => x.ln(),
        Log10 => x.log10(),
        Pow => x.powf(y),
        Fmod => x % y,
        Sin => x.sin(),
        Cos => x.cos(),
        Tan => x.tan(),
        Asin => x.asin(),
        Acos => x.acos(),
        Atan => x.atan(),
        Sinh => x.sinh(),
        Cosh => x.cosh(),
        Tanh => x.tanh(),
        // Rust's own versions overflow early, or lose digits near 1.
        Asinh | Acosh if x.abs() == f64::MAX => return None,
        Acosh if x == 1.0_f64.next_up() => return None,
        Asinh => x.asinh(),
        Acosh => x.acosh(),
        Atanh => x.abs().atanh().copysign(x),
        Factorial => return None,
    })
}

#[test]
fn zeros_infinities_and_nans_follow_c() {
    for (function, x) in Elementary::ALL.into_iter().flat_map(|f| specials().into_iter().map(move |x| (f, x))) {
        for y in if function.operands() == 2 { specials() } else { vec![0.0] } {
            let Some(expected) = system(function, x, y) else { continue };
            let result = function.evaluate(&[x, y][..function.operands()]);
            let exact = expected == 0.0 || expected.is_infinite() || x == 0.0 || x.is_infinite();
            let allowed = if exact { 0 } else { 2 };
            let agrees = if expected.is_nan() {
                result.is_nan()
            } else {
                result.to_bits().abs_diff(expected.to_bits()) <= allowed
            };
            assert!(agrees, "{function:?}({x:e}, {y:e}) = {result:e}, not {expected:e}");
        }
    }
}

#[test]
fn no_nan_is_mistaken_for_a_number() {
    for bits in (0..52).map(|bit| 0x7ff << 52 | 1 << bit).chain([u64::MAX, 0xfff8 << 48]) {
        for function in Elementary::ALL {
            let nan = f64::from_bits(bits);
            assert!(function.evaluate(&[nan, 3.0][..function.operands()]).is_nan(), "{function:?} {bits:x}");
            assert!(function.operands() == 1 || function.evaluate(&[-3.0, nan]).is_nan(), "{function:?} {bits:x}");
        }
    }
}

#[test]
fn powers_of_ten_have_whole_logarithms() {
    for power in -307..=308 {
        assert_eq!(Log10.evaluate(&[format!("1e{power}").parse().unwrap()]), f64::from(power));
    }
}

#[test]
fn powers_that_a_double_holds_are_exact() {
    let pow = |x: f64, y: f64| Pow.evaluate(&[x, y]);
    for base in (-300..=300).filter(|&base: &i32| base.abs() > 1) {
        let powers = (0..).map(|n| (n, i128::from(base).pow(n))).take_while(|(_, power)| power.abs() < 1 << 100);
        for (n, power) in powers.filter(|&(_, power)| power as f64 as i128 == power) {
            assert_eq!(pow(base.into(), n.into()), power as f64, "{base}^{n}");
        }
    }
    let mut power = 5e-324;
    for n in -1074..=1023 {
        assert_eq!((pow(2.0, n.into()), pow(0.5, (-n).into())), (power, power));
        power *= 2.0;
    }
    let mut rng = fastrand::Rng::with_seed(0);
    for _ in 0..10_000 {
        let (x, root) = (f64::from_bits(rng.u64(1..f64::MAX.to_bits())), f64::from(rng.u32(1..1 << 26)));
        assert_eq!((pow(x, 1.0), pow(root * root, 0.5), pow(root, 2.0)), (x, root, root * root));
    }
}

#[test]
fn the_factorial_takes_whole_numbers_only() {
    let factorial = |x| Factorial.evaluate(&[x]);
    assert_eq!([-0.0, 0.0, 1.0, 20.0].map(factorial), [1.0, 1.0, 1.0, 2432902008176640000.0]);
    assert_eq!([171.0, 256.0, 1e300, f64::INFINITY].map(factorial), [f64::INFINITY; 4]);
    assert!([-1.0, 0.5, 1000.5, 5e-324, f64::NEG_INFINITY].map(factorial).iter().all(|x| x.is_nan()));
}
