//! The compiler and the engine together, on models built in code.

mod approximations;
mod deferring;
mod failures;
mod frames;
mod methods;
mod random_expressions;
mod random_networks;
mod ranks;
mod reference;
mod rewrites;
mod schedules;
mod singularities;
mod support;
