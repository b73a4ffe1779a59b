//! What each kind of measure remembers from one sample to the next.

use std::array::from_fn;

use blastema_model::{Expr, Moment, Operator, VariableId};

use super::Kind;

pub(super) struct Watch {
    pub signal: Expr,
    pub threshold: Expr,
    pub step: Expr,
    /// Whether a window begins with the sample before this step.
    pub opens: Expr,
    /// The id that the first memory will get. The others follow it.
    pub first: u32,
    /// The signal before the step, if `signal` itself can be had after it. A measure that compares two samples then
    /// has both at hand, and saves a tissue the traffic of remembering one.
    pub before: Option<Expr>,
}

pub(super) struct Recipe {
    /// The next value of each.
    pub memories: Vec<Expr>,
    pub moment: Moment,
    /// If the present sample is the window's last.
    pub result: Expr,
}

/// Two successive samples.
struct Pair<'w> {
    watch: &'w Watch,
    earlier: Expr,
    later: Expr,
    /// Of the later one.
    time: Expr,
}

fn holds(relation: Operator, a: &Expr, b: &Expr) -> Expr {
    relation.of([a.clone(), b.clone()])
}

fn is_unset(value: &Expr) -> Expr {
    holds(Operator::NotEqual, value, value)
}

fn choose(condition: &Expr, then: &Expr, otherwise: &Expr) -> Expr {
    Expr::select(condition.clone(), then.clone(), otherwise.clone())
}

/// The greater or the lesser of the two, but NaN if either is.
fn extreme(beyond: Operator, sample: &Expr, so_far: &Expr) -> Expr {
    choose(&Operator::Or.of([holds(beyond, sample, so_far), is_unset(sample)]), sample, so_far)
}

impl Watch {
    fn memory(&self, number: u32) -> Expr {
        VariableId(self.first + number).into()
    }

    pub fn recipe(&self, kind: Kind) -> Recipe {
        let x = &self.signal;
        match kind {
            Kind::Final => self.by_sample(vec![], x.clone()),
            Kind::Peak | Kind::Minimum => {
                let next =
                    extreme(if kind == Kind::Peak { Operator::Greater } else { Operator::Less }, x, &self.memory(0));
                self.by_sample(vec![[x.clone(), next.clone()]], next)
            }
            Kind::Integral | Kind::Mean => {
                // By the trapezium rule, the first and the last sample count half.
                let (half, steps) = (x.clone() * 0.5, self.memory(1) + 1.0);
                let (sum, total) = (self.memory(0) + half.clone(), [half, self.memory(0) + x.clone()]);
                match kind {
                    Kind::Integral => self.by_sample(vec![total], sum * self.step.clone()),
                    _ => self.by_sample(vec![total, [0.0.into(), steps.clone()]], sum / steps),
                }
            }
            Kind::MaxSlope => self.by_pair(
                [f64::NEG_INFINITY],
                |pair, [most]| [extreme(Operator::Greater, &(pair.later.clone() - pair.earlier.clone()), &most)],
                |[most]| most / self.step.clone(),
            ),
            Kind::Spikes => {
                self.by_pair([0.0], |pair, [count]| [count + pair.crosses(&self.threshold, true)], |[count]| count)
            }
            Kind::Crossing { upward } => {
                let next = |pair: &Pair, [time]: [Expr; 1]| {
                    let first = Operator::And.of([is_unset(&time), pair.crosses(&self.threshold, upward)]);
                    [choose(&first, &pair.time_at(&self.threshold, &first), &time)]
                };
                self.by_pair([f64::NAN], next, |[time]| time)
            }
            Kind::Duration { fraction: None } => {
                self.by_pair([f64::NAN; 2], |pair, memories| pair.duration(memories, None), duration_if_over)
            }
            Kind::Duration { fraction: Some(fraction) } => self.by_pair(
                [f64::NAN, f64::NEG_INFINITY, f64::INFINITY],
                |pair, memories| pair.repolarisation(memories, fraction),
                |[onset, top, _]| duration_if_over([onset, top]),
            ),
        }
    }

    /// Each memory has its value after a window's first sample, and after any later one.
    fn by_sample(&self, memories: Vec<[Expr; 2]>, result: Expr) -> Recipe {
        // One that ignores its past needs no choice.
        let value = |[fresh, next]: [Expr; 2]| if fresh == next { next } else { choose(&self.opens, &fresh, &next) };
        Recipe { memories: memories.into_iter().map(value).collect(), moment: Moment::BeforeStep, result }
    }

    /// The memories are `fresh` before a window's first pair of samples, and `next` takes in a pair.
    fn by_pair<const N: usize>(
        &self,
        fresh: [f64; N],
        next: impl Fn(&Pair, [Expr; N]) -> [Expr; N],
        result: impl Fn([Expr; N]) -> Expr,
    ) -> Recipe {
        let (memories, later): ([Expr; N], _) = (from_fn(|number| self.memory(number as u32)), self.signal.clone());
        if let Some(earlier) = self.before.clone() {
            let pair = Pair { watch: self, earlier, later, time: Expr::Time + self.step.clone() };
            let so_far = from_fn(|number| choose(&self.opens, &fresh[number].into(), &memories[number]));
            return Recipe {
                memories: next(&pair, so_far).into(),
                moment: Moment::AfterStep,
                result: result(memories),
            };
        }
        let pair = Pair { watch: self, earlier: self.memory(N as u32), later: later.clone(), time: Expr::Time };
        let next = next(&pair, memories);
        let memories = fresh.into_iter().zip(next.clone()).map(|(fresh, next)| [fresh.into(), next]);
        self.by_sample(memories.chain([[later.clone(), later]]).collect(), result(next))
    }
}

/// The onset of an action potential that has ended.
const OVER: f64 = f64::NEG_INFINITY;

fn duration_if_over([onset, top]: [Expr; 2]) -> Expr {
    choose(&holds(Operator::Equal, &onset, &OVER.into()), &top, &f64::NAN.into())
}

impl Pair<'_> {
    /// In a tissue the cost is that of the memories, so they are few and seldom change. `top` holds the peak until the
    /// end, and then the duration. Without a `level` to fall to, the threshold is that, and no peak is needed.
    fn duration(&self, [onset, top]: [Expr; 2], level: Option<Expr>) -> [Expr; 2] {
        use Operator::{And, Greater, Or};
        let (threshold, tracks_peak) = (&self.watch.threshold, level.is_some());
        let level = level.unwrap_or(threshold.clone());
        let (waiting, under_way) = (is_unset(&onset), holds(Greater, &onset, &OVER.into()));
        let begins = And.of([waiting.clone(), self.crosses(threshold, true)]);
        let ends = And.of([under_way.clone(), self.crosses(&level, false)]);
        // One condition, so that a branch can skip the interpolation.
        let event = holds(Or, &begins, &ends);
        let time = self.time_at(&choose(&waiting, threshold, &level), &event);
        let peak = if tracks_peak { choose(&under_way, &extreme(Greater, &self.later, &top), &top) } else { top };
        [
            choose(&event, &choose(&waiting, &time, &OVER.into()), &onset),
            choose(&event, &choose(&waiting, &self.later, &(time.clone() - onset.clone())), &peak),
        ]
    }

    /// A duration that ends this fraction of the way from the peak to `rest`, which takes a sample only once the next
    /// has risen.
    fn repolarisation(&self, [onset, top, rest]: [Expr; 3], fraction: f64) -> [Expr; 3] {
        use Operator::{And, Less, LessOrEqual, Not};
        let level = top.clone() - (top.clone() - rest.clone()) * fraction;
        let rises = And.of([is_unset(&onset), Not.of([holds(LessOrEqual, &self.later, &self.earlier)])]);
        let [onset, top] = self.duration([onset, top], Some(level));
        [onset, top, choose(&rises, &extreme(Less, &self.earlier, &rest), &rest)]
    }

    /// Whether the earlier sample was short of the level and the later one is not.
    fn crosses(&self, level: &Expr, upward: bool) -> Expr {
        use Operator::{And, Greater, GreaterOrEqual, Less, LessOrEqual};
        let (short, reached) = if upward { (Less, GreaterOrEqual) } else { (Greater, LessOrEqual) };
        And.of([holds(short, &self.earlier, level), holds(reached, &self.later, level)])
    }

    /// When the line between the two samples meets the level. Unless `crossed`, it divides 1 by 1, because zeros
    /// and NaNs would send a device down its slow path.
    fn time_at(&self, level: &Expr, crossed: &Expr) -> Expr {
        let since = |earlier: &Expr| choose(crossed, &(self.later.clone() - earlier.clone()), &1.0.into());
        self.time.clone() - since(level) / since(&self.earlier) * self.watch.step.clone()
    }
}
