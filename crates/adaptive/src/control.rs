//! The rules that both solvers follow. Times are fractions of the run's length.

/// The first step is at most this.
pub const FIRST_STEP: f64 = 1e-6;

/// Guards are first sampled this soon after a stop, and are never sampled more finely.
pub const FINEST_STRIDE: f64 = 1e-10;
pub const STRIDE_GROWTH: f64 = 4.0;

/// A stride is too long if a guard leaves its straight course by more than this part of its distance from 0.
pub const ALLOWED_BEND: f64 = 0.5;

/// A guard on states can be mere noise, so the extra samples for those are rationed: so many at most are in hand,
/// and so many are earned by a step and by a stop.
pub const MOST_SAMPLES: f64 = 20_000.0;
pub const SAMPLES_PER_STEP: f64 = 2.0;
pub const SAMPLES_PER_STOP: f64 = 200.0;

/// A switch that turns back this soon is chattering, as `x > 0` does in `dx/dt = -1 if x > 0, else 1`. It is then
/// held for a time that grows with each occasion, up to a limit.
pub const CHATTER: f64 = 1e-9;
pub const HOLD_GROWTH: f64 = 4.0;
pub const LONGEST_HOLD: f64 = 1e-5;

/// A run has stalled when this many steps together advance less than this.
pub const STALLED_STEPS: u64 = 200_000;
pub const STALLED_ADVANCE: f64 = 1e-9;

/// How many changes of modes and executions of events one instant may take.
pub const MOST_ROUNDS: u64 = 100_000;

/// A step is at least this part of the present time.
pub const SMALLEST_STEP: f64 = 4.0 * f64::EPSILON;

/// The default absolute tolerance, over the relative one and the unknown's scale.
pub const ABSOLUTE_PER_RELATIVE: f64 = 1e-4;

/// `x` to the power `-1/degree` within 7%, from the bits of `x`, which are nearly its logarithm.
pub fn rough_inverse_root(x: f64, degree: usize) -> f64 {
    let one = 1.0_f64.to_bits() as i64;
    f64::from_bits((one - (x.max(1e-300).to_bits() as i64 - one) / degree as i64) as u64)
}

/// A number between two that are not negative, halfway by count. So 64 halvings leave neighbours, even next to 0.
pub fn halfway(low: f64, high: f64) -> f64 {
    f64::from_bits(low.to_bits().midpoint(high.to_bits()))
}
