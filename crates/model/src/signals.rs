//! What drives a model from outside its equations: random draws and recorded data.

use crate::{Class, Expr, Model, Operator};

/// A series that is written out is evaluated in full, and stops an adaptive solver at each sample.
const LONGEST_WRITTEN_OUT: usize = 2000;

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

impl Series {
    fn written_out(&self, time: &Expr) -> Expr {
        let is_before = |end: f64| Operator::Less.of([time.clone(), end.into()]);
        let mut pieces = vec![is_before(self.times[0]), self.values[0].into()];
        for (times, values) in self.times.windows(2).zip(self.values.windows(2)).filter(|(at, _)| at[0] < at[1]) {
            let slope = (values[1] - values[0]) / (times[1] - times[0]);
            pieces.extend([is_before(times[1]), (time.clone() - times[0]) * slope + values[0]]);
        }
        pieces.push(self.values[self.values.len() - 1].into());
        Operator::Piecewise.of(pieces)
    }
}

impl Model {
    /// Replaces each series that is short enough by a piecewise expression, whose corners an adaptive solver finds.
    pub fn write_out_series(&mut self) {
        for expression in self.classes.iter_mut().flat_map(Class::expressions_mut) {
            expression.edit(&mut |expr| {
                if let Expr::Apply(Operator::Series(id), operands) = expr
                    && self.series[id.index()].times.len() <= LONGEST_WRITTEN_OUT
                {
                    *expr = self.series[id.index()].written_out(&operands[0]);
                }
            });
        }
    }
}
