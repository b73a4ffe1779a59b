//! The portable kernel language and its elementary functions.
//!
//! A [`Kernel`] is a scalar program that runs once for each item of a launch. Every operation has one right
//! answer, so every back end gives the same bits; none may contract, reassociate or flush to zero. The one
//! freedom is a NaN's sign and payload, which a program must not inspect.

mod builder;
mod elementary;
mod evaluate;
mod ir;
mod print;
pub mod random;
mod scalar;
mod term;
mod uniformity;
mod verify;

pub use builder::Builder;
pub use elementary::{Elementary, Function};
pub use ir::*;
pub use scalar::{Scalar, Type};
pub use term::{Operand, Term};
pub use verify::{MAX_GROUP_BYTES, MAX_NESTING, VerifyError, verify};
