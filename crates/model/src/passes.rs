//! Passes that change how a model's instances are grouped into classes, and nothing about what it computes.
//!
//! A reader makes whatever classes its format suggests, then calls [`untangle`], which the compiler depends on, and
//! [`fuse`], which makes the result fast. Both renumber classes, variables and instances and keep [`crate::Names`]
//! up to date. They run before a model is laid out as a population or a tissue, so they meet no [`crate::Grid`] and
//! no [`crate::Expr::Instance`].

mod fuse;
mod regroup;
mod rows;
mod tangles;
#[cfg(test)]
mod tests;
mod untangle;

pub use fuse::fuse;
pub use rows::LinkBuilder;
pub use untangle::{start_delay_loops_at_zero, untangle};
