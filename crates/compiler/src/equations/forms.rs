//! Reading a node as a product, a sum, or a straight line in one varying quantity.
//!
//! Each reading looks at a bounded number of nodes and treats the rest as opaque, because a graph can be
//! exponentially smaller than the tree that it stands for.

use std::collections::BTreeMap;

use blastema_kernel::{BinaryOp, Elementary, UnaryOp};

use super::graph::{Graph, Id, Op, Varies};

const BUDGET: u32 = 64;

/// Literals that were equal as decimals agree this well after a few operations.
pub const LITERAL_TOLERANCE: f64 = 8.0 * f64::EPSILON;

pub fn nearly_same(a: f64, b: f64) -> bool {
    (a - b).abs() <= LITERAL_TOLERANCE * a.abs()
}

/// `literal · Π above / Π below`
#[derive(Clone, Debug)]
pub struct Product {
    pub literal: f64,
    pub above: Vec<Id>,
    pub below: Vec<Id>,
}

impl Product {
    pub const ONE: Self = Self { literal: 1.0, above: vec![], below: vec![] };

    pub fn of(g: &Graph, id: Id) -> Self {
        let mut product = Self::ONE;
        product.include(g, id, false);
        product
    }

    /// Multiplies by the node, or divides if `inverted`.
    pub fn include(&mut self, g: &Graph, id: Id, inverted: bool) {
        let (mut pending, mut budget) = (vec![(id, inverted)], BUDGET);
        while let Some((id, inverted)) = pending.pop() {
            budget = budget.saturating_sub(1);
            match (g.op(id), g.operands(id)) {
                (Op::Literal(value), _) if inverted => self.literal /= value.to_f64(),
                (Op::Literal(value), _) => self.literal *= value.to_f64(),
                (Op::Unary(UnaryOp::Negate), &[a]) if budget > 0 => {
                    self.literal = -self.literal;
                    pending.push((a, inverted));
                }
                (Op::Binary(op @ (BinaryOp::Multiply | BinaryOp::Divide)), &[a, b]) if budget > 0 => {
                    pending.extend([(b, inverted != (op == BinaryOp::Divide)), (a, inverted)]);
                }
                (Op::Call(Elementary::Pow), &[a, power]) if budget > 0 && g.literal(power) == Some(-1.0) => {
                    pending.push((a, !inverted));
                }
                _ => self.side(inverted).push(id),
            }
        }
    }

    pub fn side(&mut self, below: bool) -> &mut Vec<Id> {
        if below { &mut self.below } else { &mut self.above }
    }

    pub fn factors(&self) -> impl Iterator<Item = Id> {
        self.above.iter().chain(&self.below).copied()
    }

    /// Equal for products that differ only in their literal.
    pub fn key(&self) -> [Vec<Id>; 2] {
        [&self.above, &self.below].map(|factors| {
            let mut sorted = factors.clone();
            sorted.sort();
            sorted
        })
    }

    pub fn build(&self, g: &mut Graph) -> Id {
        let (literal, one) = (g.number(self.literal), g.number(1.0));
        let above = self.above.iter().fold(literal, |product, &factor| g.multiply(product, factor));
        let below = self.below.iter().fold(one, |product, &factor| g.multiply(product, factor));
        g.divide(above, below)
    }
}

/// A sum of nodes with literal weights. The key `None` stands for 1.
pub struct Sum(pub BTreeMap<Option<Id>, f64>);

impl Sum {
    pub fn of(g: &Graph, id: Id) -> Self {
        let (mut terms, mut pending, mut budget) = (BTreeMap::new(), vec![(id, 1.0)], BUDGET);
        while let Some((id, weight)) = pending.pop() {
            budget = budget.saturating_sub(1);
            let literals: Vec<_> = g.operands(id).iter().map(|&a| g.literal(a)).collect();
            match (g.op(id), g.operands(id), literals.as_slice()) {
                (Op::Literal(value), ..) => *terms.entry(None).or_default() += weight * value.to_f64(),
                _ if budget == 0 => *terms.entry(Some(id)).or_default() += weight,
                (Op::Unary(UnaryOp::Negate), &[a], _) => pending.push((a, -weight)),
                (Op::Binary(BinaryOp::Add), &[a, b], _) => pending.extend([(b, weight), (a, weight)]),
                (Op::Binary(BinaryOp::Subtract), &[a, b], _) => pending.extend([(b, -weight), (a, weight)]),
                (Op::Binary(BinaryOp::Divide), &[a, _], &[_, Some(divisor)]) => pending.push((a, weight / divisor)),
                (Op::Binary(BinaryOp::Multiply), &[a, _], &[_, Some(factor)])
                | (Op::Binary(BinaryOp::Multiply), &[_, a], &[Some(factor), _]) => pending.push((a, weight * factor)),
                _ => *terms.entry(Some(id)).or_default() += weight,
            }
        }
        terms.retain(|_, weight| *weight != 0.0);
        Self(terms)
    }

    /// The terms as products.
    pub fn products(&self, g: &Graph) -> Vec<Product> {
        let product = |(&term, &weight): (&Option<Id>, &f64)| {
            let product = term.map_or(Product::ONE, |term| Product::of(g, term));
            Product { literal: product.literal * weight, ..product }
        };
        self.0.iter().map(product).collect()
    }

    /// `self / other`, if that is the same number whatever the nodes are.
    pub fn ratio(&self, other: &Self) -> Option<f64> {
        let ratio = self.0.values().next_back()? / other.0.values().next_back()?;
        let proportional = self.0.keys().eq(other.0.keys())
            && self.0.values().zip(other.0.values()).all(|(&own, &theirs)| nearly_same(own, ratio * theirs));
        (proportional && ratio.is_normal()).then_some(ratio)
    }
}

/// One varying node, or the sum or difference of two, such as a voltage and a reversal potential.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Abscissa {
    pub first: Id,
    pub second: Option<(BinaryOp, Id)>,
}

/// `slope · abscissa + offset`, where the slope and the offset never change.
#[derive(Clone, Debug)]
pub struct Line {
    pub abscissa: Abscissa,
    pub slope: Product,
    pub offset: Id,
}

impl Line {
    /// `id` must vary. Time arithmetic is never taken apart.
    pub fn of(g: &mut Graph, id: Id) -> Self {
        Self::within(g, id, &mut { BUDGET })
    }

    fn within(g: &mut Graph, id: Id, budget: &mut u32) -> Self {
        *budget = budget.saturating_sub(1);
        let parts =
            if *budget > 0 && g.varies(id) == Varies::WithState { Self::from_parts(g, id, budget) } else { None };
        parts.filter(|line| line.slope.literal.is_normal()).unwrap_or_else(|| Self {
            abscissa: Abscissa { first: id, second: None },
            slope: Product::ONE,
            offset: g.number(0.0),
        })
    }

    fn from_parts(g: &mut Graph, id: Id, budget: &mut u32) -> Option<Self> {
        use BinaryOp::{Add, Divide, Multiply, Subtract};
        let (op, a, b) = match (g.op(id), g.operands(id)) {
            (Op::Unary(UnaryOp::Negate), &[a]) => return Some(Self::within(g, a, budget).negated(g)),
            (Op::Binary(op), &[a, b]) => (op, a, b),
            _ => return None,
        };
        match (op, g.is_invariant(a), g.is_invariant(b)) {
            (Multiply, true, _) => Some(Self::within(g, b, budget).scaled(g, op, a)),
            (Multiply | Divide, _, true) => Some(Self::within(g, a, budget).scaled(g, op, b)),
            (Add | Subtract, _, true) => Some(Self::within(g, a, budget).shifted(g, op, b)),
            (Add, true, _) => Some(Self::within(g, b, budget).shifted(g, Add, a)),
            (Subtract, true, _) => Some(Self::within(g, b, budget).negated(g).shifted(g, Add, a)),
            (Add | Subtract, ..) => {
                let (left, right) = (Self::within(g, a, budget), Self::within(g, b, budget));
                let right = if op == Subtract { right.negated(g) } else { right };
                left.plus(g, &right)
            }
            _ => None,
        }
    }

    fn negated(mut self, g: &mut Graph) -> Self {
        self.slope.literal = -self.slope.literal;
        Self { offset: g.negate(self.offset), ..self }
    }

    fn scaled(mut self, g: &mut Graph, op: BinaryOp, factor: Id) -> Self {
        self.slope.include(g, factor, op == BinaryOp::Divide);
        if g.literal(self.offset) != Some(0.0) {
            self.offset = g.apply(Op::Binary(op), &[self.offset, factor]);
        }
        self
    }

    fn shifted(self, g: &mut Graph, op: BinaryOp, amount: Id) -> Self {
        Self { offset: g.apply(Op::Binary(op), &[self.offset, amount]), ..self }
    }

    fn plus(mut self, g: &mut Graph, other: &Self) -> Option<Self> {
        let (own, theirs) = (self.slope.literal, other.slope.literal);
        if self.slope.key() != other.slope.key() {
            return None;
        } else if self.abscissa == other.abscissa {
            self.slope.literal += theirs;
        } else if own.abs() == theirs.abs() && self.abscissa.second.or(other.abscissa.second).is_none() {
            let op = if own == theirs { BinaryOp::Add } else { BinaryOp::Subtract };
            self.abscissa.second = Some((op, other.abscissa.first));
        } else {
            return None;
        }
        Some(self.shifted(g, BinaryOp::Add, other.offset))
    }
}
