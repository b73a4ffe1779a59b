//! Tests with real worker processes, which are this program started again.

mod devices;
mod namespaces;
mod recovery;
mod schedules;
mod servers;
mod support;
mod workers;
mod workload;
