//! What the compiling back ends share.

pub mod cache;
mod speculate;

pub use speculate::{Speculated, speculate};
