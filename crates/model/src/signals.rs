//! What drives a model from outside its equations: random draws and recorded data.

/// The law of an [`crate::Operator::Random`], with its two parameters. A parameter that is not listed is ignored.
/// One that is out of range gives NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Distribution {
    /// From the first up to, but not including, the second.
    Uniform,
    /// Mean and standard deviation.
    Normal,
    /// The mean and standard deviation of the logarithm.
    LogNormal,
    /// Rate.
    Exponential,
    /// Shape and scale.
    Gamma,
    /// Mean.
    Poisson,
    /// Scale and shape.
    Weibull,
    /// A Wiener process's increment over the step, divided by the step. Only Euler-Maruyama runs it.
    WhiteNoise,
}

/// Samples joined by straight lines, and held constant before the first and after the last.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// At least one, finite and never decreasing. Where a time is repeated, the value jumps to the later sample's.
    pub times: Vec<f64>,
    pub values: Vec<f64>,
}
