//! The PHML reader, on small files that the tests write.

mod classes;
mod equations;
mod fixture;
mod refusals;
mod tables;
mod values;
mod wiring;
