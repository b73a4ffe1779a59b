//! Kernel code for random draws and for time series.
//!
//! A draw is a pure function of the seed and of its [`Counter`], so it is the same on every device and partition, and
//! wherever it is recomputed. A rejection method's further attempts vary the key, and their number is bounded.

use blastema_kernel::random::{normals, philox, uniform};
use blastema_kernel::{Elementary, Term, Type};
use blastema_model::Distribution;

/// Each attempt succeeds at least three times in four, so this many never fail.
const MOST_ATTEMPTS: i64 = 64;
/// Odd and without pattern, so that the keys of one seed's attempts are not those of a nearby seed.
const KEY_STRIDE: i64 = 0x9e37_79b9_7f4a_7c15_u64 as i64;
/// From this mean on, Poisson draws use transformed rejection, which needs it, rather than inversion.
const LARGE_MEAN: f64 = 10.0;
/// Below [`LARGE_MEAN`], a count above this is rarer than 2⁻¹⁰⁰.
const LARGEST_INVERTED_COUNT: f64 = 70.0;

/// What tells one draw from all others. Every term is an `I64`.
#[derive(Clone, Copy)]
pub struct Counter<'b> {
    pub seed: Term<'b>,
    /// Below 2³².
    pub stream: Term<'b>,
    /// Below 2⁴⁸.
    pub instance: Term<'b>,
    /// Below 2⁴⁴.
    pub step: Term<'b>,
    /// Which evaluation within the step, below 16.
    pub stage: Term<'b>,
}

impl<'b> Counter<'b> {
    fn words(self, attempt: Term<'b>) -> [Term<'b>; 4] {
        let high_parts = ((self.instance >> 32) << 16) | ((self.step >> 32) << 4) | self.stage;
        philox([self.instance, self.step, self.stream, high_parts], self.seed + attempt * KEY_STRIDE)
    }

    fn first_words(self) -> [Term<'b>; 4] {
        self.words(self.seed.like(0))
    }

    /// The first proposal that is accepted. `propose` gives one from random words, and whether it is.
    fn reject(self, wanted: Term<'b>, propose: impl FnOnce([Term<'b>; 4]) -> (Term<'b>, Term<'b>)) -> Term<'b> {
        let b = self.seed.builder;
        let (result, attempt) = (b.local_from(b.constant(f64::NAN)), b.local_from(b.constant(1_i64)));
        b.repeat_while(
            || wanted & b.get(attempt).le(MOST_ATTEMPTS),
            || {
                let (proposal, accepted) = propose(self.words(b.get(attempt)));
                b.set(result, proposal);
                b.set(attempt, accepted.select(b.constant(MOST_ATTEMPTS), b.get(attempt)) + 1);
            },
        );
        b.get(result)
    }
}

pub fn draw<'b>(law: Distribution, [first, second]: [Term<'b>; 2], counter: Counter<'b>, step: Term<'b>) -> Term<'b> {
    let words = counter.first_words();
    let normal = || normals(words[0], words[1])[0];
    let exponential = || first.like(0.0) - log(first.like(1.0) - fraction(words));
    let (value, in_range) = match law {
        Distribution::WhiteNoise => return normal() / step.sqrt(),
        Distribution::Uniform => {
            let value = first + (second - first) * fraction(words);
            (value.lt(second).select(value, first), first.le(second))
        }
        Distribution::Normal => (first + second * normal(), second.gt(0.0)),
        Distribution::LogNormal => (exp(first + second * normal()), second.gt(0.0)),
        Distribution::Exponential => (exponential() / first, first.gt(0.0)),
        Distribution::Weibull => (first * root(exponential(), second), first.gt(0.0) & second.gt(0.0)),
        Distribution::Gamma => (gamma(first, words, counter) * second, first.gt(0.0) & second.gt(0.0)),
        Distribution::Poisson => (poisson(first, words, counter), first.ge(0.0)),
    };
    in_range.select(value, f64::NAN)
}

/// Uniform in [0, 1), with 52 random bits.
fn fraction(words: [Term; 4]) -> Term {
    ((words[0] << 20) | (words[1] >> 12) | 0x3ff0_0000_0000_0000).bitcast(Type::F64) - 1.0
}

fn exp(x: Term) -> Term {
    x.builder.call(Elementary::Exp, &[x])
}

fn log(x: Term) -> Term {
    x.builder.call(Elementary::Log, &[x])
}

fn root<'b>(x: Term<'b>, degree: Term<'b>) -> Term<'b> {
    x.builder.call(Elementary::Pow, &[x, x.like(1.0) / degree])
}

/// Marsaglia and Tsang's method. A shape below 1 is raised by 1, and the draw scaled back by a uniform's root.
fn gamma<'b>(shape: Term<'b>, words: [Term<'b>; 4], counter: Counter<'b>) -> Term<'b> {
    let (one, is_small) = (shape.like(1.0), shape.lt(1.0));
    let mode = is_small.select(shape + 1.0, shape) - 1.0 / 3.0;
    let spread = one / (mode * 9.0).sqrt();
    let raised = counter.reject(shape.gt(0.0), |words| {
        let normal = normals(words[0], words[1])[0];
        let base = spread * normal + 1.0;
        let cube = base * base * base;
        let bound = normal * normal * 0.5 + mode * (one - cube + log(cube));
        (mode * cube, base.gt(0.0) & log(uniform(words[2])).lt(bound))
    });
    is_small.select(raised * root(one - fraction(words), shape), raised)
}

fn poisson<'b>(mean: Term<'b>, words: [Term<'b>; 4], counter: Counter<'b>) -> Term<'b> {
    let (b, is_large) = (mean.builder, mean.ge(LARGE_MEAN));
    let (count, mass, left) = (b.local_from(mean.like(0.0)), b.local_from(exp(-mean)), b.local_from(fraction(words)));
    b.repeat_while(
        || !is_large & b.get(left).ge(b.get(mass)) & b.get(count).lt(LARGEST_INVERTED_COUNT),
        || {
            let next = b.get(count) + 1.0;
            b.set(left, b.get(left) - b.get(mass));
            b.set(mass, b.get(mass) * mean / next);
            b.set(count, next);
        },
    );

    // Hörmann's transformed rejection.
    let width = mean.sqrt() * 2.53 + 0.931;
    let (tail, height) = (width * 0.02483 - 0.059, mean.like(1.1328) / (width - 3.4) + 1.1239);
    let large = counter.reject(is_large, |words| {
        let centred = fraction(words) - 0.5;
        let margin = mean.like(0.5) - centred.abs();
        let count = ((tail * 2.0 / margin + width) * centred + mean + 0.43).floor();
        let hat = log(uniform(words[2]) * height / (tail / (margin * margin) + width));
        (count, count.ge(0.0) & hat.le(log_poisson_mass(count, mean)))
    });
    is_large.select(large, b.get(count))
}

/// k·ln μ − μ − ln k!, by Stirling's series at k + 5, in a form whose large terms cancel before they are rounded.
fn log_poisson_mass<'b>(count: Term<'b>, mean: Term<'b>) -> Term<'b> {
    let shifted = count + 5.0;
    let skipped = [1.0, 2.0, 3.0, 4.0].into_iter().fold(count.like(1.0), |product, k| product * ((count + k) / mean));
    let inverse = count.like(1.0) / shifted;
    let series = inverse * (inverse * inverse * (inverse * inverse * (1.0 / 1260.0) - 1.0 / 360.0) + 1.0 / 12.0);
    let deviance = (shifted - 1.0) * log(mean / shifted) + (shifted - mean);
    deviance + log(skipped) - log(shifted * std::f64::consts::TAU) * 0.5 - series
}

/// A [`blastema_model::Series`] at `time`. `load` reads its times, which its values follow.
pub fn interpolate<'b>(time: Term<'b>, samples: usize, mut load: impl FnMut(Term<'b>) -> Term<'b>) -> Term<'b> {
    let b = time.builder;
    let (last, values) = (b.parameter(samples as i64 - 1), b.parameter(samples as i64));
    // The last sample that is not after `time`, bit by bit from the top; or the first of all.
    let before = (0..usize::BITS - samples.leading_zeros()).rev().fold(b.constant(0_i64), |found, bit| {
        let further = (found + (1_i64 << bit)).min(last);
        load(further).le(time).select(further, found)
    });
    let after = (before + 1).min(last);
    let [start, end, from, to] = [before, after, values + before, values + after].map(load);
    (start.lt(time) & start.lt(end)).select(from + (to - from) * ((time - start) / (end - start)), from)
}
