//! Both solvers against closed forms and published values.

mod delays;
mod events;
mod implicit;
mod measures;
mod populations;
mod smooth;
mod support;
mod switches;
