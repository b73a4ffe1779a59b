//! Expressions tried on lists of operands, in each setting that a back end may compile differently: outside and inside
//! an attempt, on operands that differ between items and on operands that all items share.

use blastema_kernel::{Builder, Scalar, Term, Type};
use fastrand::Rng;

use crate::Case;
use crate::values::NUMBERS;

/// No vector has more lanes.
const VECTOR_LANES: usize = 16;

/// The most operand lists that one item goes through in a loop.
const LOOP_LENGTH: usize = 1500;

/// It is given the operands, and then the launch's argument.
type Expression = Box<dyn for<'b> Fn(&[Term<'b>]) -> Term<'b>>;

pub struct Table<const N: usize> {
    name: String,
    operands: Vec<[Scalar; N]>,
    expressions: Vec<(String, Expression)>,
    /// There is a launch for each.
    pub arguments: Vec<Scalar>,
}

impl<const N: usize> Table<N> {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), operands: vec![], expressions: vec![], arguments: vec![0.into()] }
    }

    pub fn add(&mut self, label: impl Into<String>, expression: impl for<'b> Fn(&[Term<'b>]) -> Term<'b> + 'static) {
        self.expressions.push((label.into(), Box::new(expression)));
    }

    pub fn try_on(&mut self, operands: impl IntoIterator<Item = [Scalar; N]>) {
        self.operands.extend(operands);
    }

    /// Surrounds each list with `easy` ones, so that no neighbour sends its vector down the careful path for it.
    pub fn try_alone(&mut self, operands: impl IntoIterator<Item = [Scalar; N]>, easy: [Scalar; N]) {
        self.operands.resize(self.operands.len().next_multiple_of(VECTOR_LANES), easy);
        for (count, operands) in operands.into_iter().enumerate() {
            self.try_on((0..VECTOR_LANES).map(|lane| if lane == count % VECTOR_LANES { operands } else { easy }));
        }
    }

    pub fn cases(self, rng: &mut Rng) -> [Case; 2] {
        let mut distinct = self.operands.clone();
        distinct.sort_unstable_by_key(|operands| operands.map(|operand| operand.bits));
        distinct.dedup();
        rng.shuffle(&mut distinct);
        distinct.truncate(LOOP_LENGTH);
        [self.case(self.operands.clone(), false), self.case(distinct, true)]
    }

    fn case(&self, operands: Vec<[Scalar; N]>, shared: bool) -> Case {
        let b = Builder::new(format!("{}{}", self.name, if shared { ", shared operands" } else { "" }));
        let outputs = NUMBERS.map(|ty| b.buffer(ty));
        let inputs = operands[0].map(|operand| b.buffer(operand.ty));
        let (argument, length) = (b.argument(self.arguments[0].ty), operands.len());
        let mut labels: [Vec<String>; 4] = Default::default();
        let mut evaluate = |index: Term| {
            let terms = || Vec::from_iter(inputs.iter().map(|&input| b.load(input, index)).chain([argument]));
            for (label, expression) in &self.expressions {
                let plain = expression(&terms());
                let attempted = b.local(plain.ty);
                // On fresh loads, so that the builder cannot reuse the plain result.
                b.attempt(|| b.set(attempted, expression(&terms())));
                for (result, setting) in [(plain, ""), (b.get(attempted), " in an attempt")] {
                    let result = if result.ty == Type::Bool { result.convert(Type::I32) } else { result };
                    let slot = NUMBERS.iter().position(|&ty| ty == result.ty).expect("a number");
                    let store = || b.store(outputs[slot], index + (labels[slot].len() * length) as i64, result);
                    if shared {
                        b.when(b.item().equals(1), store)
                    } else {
                        store()
                    }
                    labels[slot].push(format!("{label}{setting}"));
                }
            }
        };
        if shared {
            b.count(0, length as i64, evaluate)
        } else {
            evaluate(b.item())
        }

        let outputs = labels.iter().map(|labels| vec![0; (labels.len() * length).max(1)]);
        let inputs = (0..N).map(|column| operands.iter().map(|operands| operands[column].bits).collect());
        let buffers = outputs.chain(inputs).collect();
        let items = if shared { 3 } else { length as u64 };
        let launches = self.arguments.iter().map(|&argument| (items, vec![argument])).collect();
        let explain = Box::new(move |slot: usize, index: usize| {
            let operands = operands[index % length].map(|operand| operand.to_string());
            format!("{} of {}", labels[slot][index / length], operands.join(", "))
        });
        Case { kernel: b.finish(), buffers, launches, explain }
    }
}

pub fn pairs(values: &[Scalar]) -> impl Iterator<Item = [Scalar; 2]> {
    values.iter().flat_map(move |&a| values.iter().map(move |&b| [a, b]))
}
