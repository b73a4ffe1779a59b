//! Values as a constant times something that varies.
//!
//! Carrying the constant along gathers all constant factors and divisors of a product into one, which is computed
//! once and usually disappears into a fused multiply-add.

use blastema_kernel::BinaryOp;

use crate::equations::graph::{Graph, Id};

/// `± coefficient · varying`, where a missing part is 1.
#[derive(Clone, Copy)]
pub struct Scaled {
    negative: bool,
    coefficient: Option<Id>,
    varying: Option<Id>,
    /// Whether only the present user needs `varying`, so that it may be merged away.
    private: bool,
    /// Whether other users see the rounded product, so that this one must too.
    settled: bool,
}

impl Scaled {
    /// A node that is not to be taken apart.
    pub fn whole(g: &Graph, id: Id) -> Self {
        let (coefficient, varying) = if g.is_invariant(id) { (Some(id), None) } else { (None, Some(id)) };
        let (coefficient, negative) = match g.literal(id) {
            Some(number) if number.abs() == 1.0 => (None, number < 0.0),
            _ => (coefficient, false),
        };
        Self { negative, coefficient, varying, private: false, settled: false }
    }

    pub fn value(self, g: &mut Graph) -> Id {
        match (self.coefficient, self.varying) {
            (None, Some(varying)) => signed(g, varying, self.negative),
            (_, varying) => {
                let coefficient = self.signed_coefficient(g);
                varying.map_or(coefficient, |varying| g.multiply(coefficient, varying))
            }
        }
    }

    /// The same for one of several users. A reciprocal stays visible, because dividing by it is a product.
    pub fn rounded(self, g: &mut Graph) -> Self {
        let unsigned = Self { negative: false, ..self };
        let keep = self.varying.and_then(|varying| reciprocal_of(g, varying)).is_some();
        let value = unsigned.value(g);
        Self {
            negative: self.negative,
            private: false,
            settled: true,
            ..if keep { self } else { Self::whole(g, value) }
        }
    }

    pub fn negated(self) -> Self {
        Self { negative: !self.negative, ..self }
    }

    pub fn times(self, g: &mut Graph, other: Self) -> Self {
        let coefficient = product(g, self.coefficient, other.coefficient);
        let merged = self.private_divisor(g).zip(other.private_divisor(g));
        let varying = match merged {
            Some((a, b)) => {
                let (one, both) = (g.number(1.0), g.multiply(a, b));
                Some(g.divide(one, both))
            }
            None => product(g, self.varying, other.varying),
        };
        let private = match (self.varying, other.varying) {
            (Some(_), None) => self.private,
            (None, _) => other.private,
            _ => true,
        };
        Self { negative: self.negative != other.negative, coefficient, varying, private, settled: false }
    }

    /// `divide` makes the quotient of two varying values.
    pub fn over(self, g: &mut Graph, divisor: Self, divide: impl FnOnce(&mut Graph, Id, Id) -> Id) -> Self {
        let one = g.number(1.0);
        let coefficient = divisor.coefficient.map(|below| g.divide(self.coefficient.unwrap_or(one), below));
        let (negative, coefficient) = (self.negative != divisor.negative, coefficient.or(self.coefficient));
        let Some(below) = divisor.varying else { return Self { negative, coefficient, settled: false, ..self } };
        let (varying, private) = match (self.varying, reciprocal_of(g, below), self.private_divisor(g)) {
            (above, Some(inverse), _) => (g.multiply(above.unwrap_or(one), inverse), above.is_some()),
            (None, ..) => (g.divide(one, below), divisor.private),
            (_, _, Some(also_below)) => {
                let both = g.multiply(also_below, below);
                (g.divide(one, both), true)
            }
            (Some(above), ..) => (divide(g, above, below), true),
        };
        Self { negative, coefficient, varying: Some(varying), private, settled: false }
    }

    pub fn plus(self, g: &mut Graph, other: Self) -> Self {
        let fused = [(other, self), (self, other)].into_iter().find_map(|(term, rest)| {
            let (a, b) = term.factors(g)?;
            let rest = rest.value(g);
            Some(g.fma(a, b, rest))
        });
        let sum = fused.unwrap_or_else(|| {
            let (first, second) = if self.negative { (other, self) } else { (self, other) };
            let (a, b) = (first.value(g), Self { negative: false, ..second }.value(g));
            if second.negative { g.subtract(a, b) } else { g.add(a, b) }
        });
        Self { private: true, ..Self::whole(g, sum) }
    }

    /// Two signed factors of a product that has not been rounded yet.
    fn factors(self, g: &mut Graph) -> Option<(Id, Id)> {
        let varying = self.varying.filter(|_| !self.settled)?;
        if self.coefficient.is_some() {
            return Some((self.signed_coefficient(g), varying));
        }
        let (a, b) = g.as_binary(varying, BinaryOp::Multiply).filter(|_| self.private)?;
        Some((signed(g, a, self.negative), b))
    }

    fn signed_coefficient(self, g: &mut Graph) -> Id {
        let magnitude = self.coefficient.unwrap_or_else(|| g.number(1.0));
        signed(g, magnitude, self.negative)
    }

    /// `d`, if the varying part is `1/d` and nothing else needs that. Such divisors can be multiplied together
    /// without a guard: the product leaves the range of floats only where the result does.
    fn private_divisor(self, g: &Graph) -> Option<Id> {
        reciprocal_of(g, self.varying.filter(|_| self.private)?)
    }
}

fn reciprocal_of(g: &Graph, id: Id) -> Option<Id> {
    g.as_binary(id, BinaryOp::Divide).filter(|&(above, _)| g.literal(above) == Some(1.0)).map(|(_, below)| below)
}

fn product(g: &mut Graph, a: Option<Id>, b: Option<Id>) -> Option<Id> {
    // One order for both lets equal products meet in one node.
    a.zip(b).map(|(a, b)| g.multiply(a.min(b), a.max(b))).or(a).or(b)
}

fn signed(g: &mut Graph, id: Id, negative: bool) -> Id {
    if negative { g.negate(id) } else { id }
}
