//! What each kind of measure remembers from one sample to the next.

use blastema_model::{Expr, Operator, VariableId};

use super::Kind;

pub(super) struct Watch {
    pub signal: Expr,
    pub threshold: Expr,
    pub step: Expr,
    /// The id that the first memory will get. The others follow it.
    pub first: u32,
}

pub(super) struct Recipe {
    /// The value of each after a window's first sample, and after any later one.
    pub memories: Vec<[Expr; 2]>,
    /// If the present sample is the window's last.
    pub result: Expr,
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
        let (x, step, unset) = (&self.signal, &self.step, Expr::from(f64::NAN));
        let single = |fresh: Expr, next: Expr| Recipe { memories: vec![[fresh, next.clone()]], result: next };
        // Memory 0 is the previous sample.
        let with_previous = |mut recipe: Recipe| {
            recipe.memories.insert(0, [x.clone(), x.clone()]);
            recipe
        };
        match kind {
            Kind::Final => Recipe { memories: vec![], result: x.clone() },
            Kind::Peak => single(x.clone(), extreme(Operator::Greater, x, &self.memory(0))),
            Kind::Minimum => single(x.clone(), extreme(Operator::Less, x, &self.memory(0))),
            Kind::Integral | Kind::Mean => {
                // By the trapezium rule, the first and the last sample count half.
                let (half, steps) = (x.clone() * 0.5, self.memory(1) + 1.0);
                let (sum, mut memories) = (self.memory(0) + half.clone(), vec![[half, self.memory(0) + x.clone()]]);
                if kind == Kind::Integral {
                    return Recipe { memories, result: sum * step.clone() };
                }
                memories.push([0.0.into(), steps.clone()]);
                Recipe { memories, result: sum / steps }
            }
            Kind::MaxSlope => {
                let rise = extreme(Operator::Greater, &(x.clone() - self.memory(0)), &self.memory(1));
                let recipe = single(f64::NEG_INFINITY.into(), rise.clone());
                with_previous(Recipe { result: rise / step.clone(), ..recipe })
            }
            Kind::Spikes => with_previous(single(0.0.into(), self.memory(1) + self.crosses(&self.threshold, true))),
            Kind::Crossing { upward } => {
                let first = Operator::And.of([is_unset(&self.memory(1)), self.crosses(&self.threshold, upward)]);
                with_previous(single(unset, choose(&first, &self.time_at(&self.threshold, &first), &self.memory(1))))
            }
            Kind::Duration { fraction } => with_previous(self.duration(fraction)),
        }
    }

    /// In a tissue the cost is that of the memories, so they are few and seldom change. `top` holds the peak until the
    /// end, and then the duration, which an onset of −∞ marks. `rest` takes a sample only once the next has risen.
    fn duration(&self, fraction: Option<f64>) -> Recipe {
        use Operator::{And, Equal, Greater, Less, LessOrEqual, Not, Or};
        let (x, threshold, unset, over) =
            (&self.signal, &self.threshold, Expr::from(f64::NAN), f64::NEG_INFINITY.into());
        let [previous, onset, top, rest] = [0, 1, 2, 3].map(|number| self.memory(number));
        let level = fraction.map_or(threshold.clone(), |part| top.clone() - (top.clone() - rest.clone()) * part);
        let (waiting, under_way) = (is_unset(&onset), holds(Greater, &onset, &over));
        let begins = And.of([waiting.clone(), self.crosses(threshold, true)]);
        let ends = And.of([under_way.clone(), self.crosses(&level, false)]);
        let time = self.time_at(&choose(&waiting, threshold, &level), &holds(Or, &begins, &ends));
        let duration = time.clone() - onset.clone();
        let peak = choose(&holds(Or, &begins, &under_way), &extreme(Greater, x, &top), &top);
        let mut memories = vec![
            [unset.clone(), choose(&begins, &time, &choose(&ends, &over, &onset))],
            [f64::NEG_INFINITY.into(), choose(&ends, &duration, if fraction.is_some() { &peak } else { &top })],
        ];
        if fraction.is_some() {
            let rises = And.of([waiting, Not.of([holds(LessOrEqual, x, &previous)])]);
            memories.push([f64::INFINITY.into(), choose(&rises, &extreme(Less, &previous, &rest), &rest)]);
        }
        Recipe { memories, result: choose(&ends, &duration, &choose(&holds(Equal, &onset, &over), &top, &unset)) }
    }

    /// Whether the previous sample was short of the level and the present one is not.
    fn crosses(&self, level: &Expr, upward: bool) -> Expr {
        use Operator::{And, Greater, GreaterOrEqual, Less, LessOrEqual};
        let (short, reached) = if upward { (Less, GreaterOrEqual) } else { (Greater, LessOrEqual) };
        And.of([holds(short, &self.memory(0), level), holds(reached, &self.signal, level)])
    }

    /// When the line between the two samples meets the level. Unless `crossed`, it divides 1 by 1, because zeros
    /// and NaNs would send a device down its slow path.
    fn time_at(&self, level: &Expr, crossed: &Expr) -> Expr {
        let since = |earlier: Expr| choose(crossed, &(self.signal.clone() - earlier), &1.0.into());
        Expr::Time - since(level.clone()) / since(self.memory(0)) * self.step.clone()
    }
}
