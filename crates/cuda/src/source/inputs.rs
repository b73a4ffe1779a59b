//! The words that a kernel's parameters become.

use blastema_kernel::{Scalar, Type};
use rustc_hash::FxHashMap;

/// A launch carries at most 32,764 bytes, some of which the buffers and arguments need.
pub(crate) const MAX_DIRECT_WORDS: usize = 3072;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Input {
    Parameter(u32),
    /// [`reciprocal_for_division`] of a parameter.
    Reciprocal(u32),
    /// One or two parameters that count elements of a type, in bytes.
    Bytes(u32, Option<u32>, Type),
}

/// In the order of first use, so that a kernel goes through the constant cache line by line.
#[derive(Default)]
pub(crate) struct Inputs {
    order: Vec<Input>,
    places: FxHashMap<Input, usize>,
}

impl Inputs {
    /// The expression for an input's word.
    pub(super) fn word(&mut self, input: Input) -> String {
        let place = *self.places.entry(input).or_insert_with(|| {
            self.order.push(input);
            self.order.len() - 1
        });
        match place.checked_sub(MAX_DIRECT_WORDS) {
            None => format!("parameters.word[{place}]"),
            Some(beyond) => format!("overflow[{beyond}]"),
        }
    }

    /// The length of the struct, which C++ does not allow to be empty.
    pub(super) fn direct_words(&self) -> usize {
        self.order.len().clamp(1, MAX_DIRECT_WORDS)
    }

    /// The struct's words, then those that did not fit.
    pub fn words(&self, parameters: &[Scalar]) -> Vec<u64> {
        let word = |input: &Input| match *input {
            Input::Parameter(index) => parameters[index as usize].bits,
            Input::Reciprocal(index) => reciprocal_for_division(parameters[index as usize].to_f64()).to_bits(),
            Input::Bytes(first, second, element) => {
                let second = second.map_or(0, |index| parameters[index as usize].bits);
                parameters[first as usize].bits.wrapping_add(second).wrapping_mul(element.bytes() as u64)
            }
        };
        if self.order.is_empty() { vec![0] } else { self.order.iter().map(word).collect() }
    }
}

/// What the fast division needs of a divisor that is known in advance. A NaN sends it to the careful version.
pub(super) fn reciprocal_for_division(divisor: f64) -> f64 {
    let reciprocal = 1.0 / divisor;
    if divisor.is_normal() && reciprocal.is_normal() { reciprocal } else { f64::NAN }
}
