//! Tests with real worker processes, which are this program started again.

mod devices;
#[cfg(target_os = "linux")]
mod namespaces;
mod recovery;
mod schedules;
mod servers;
mod support;
mod workers;
mod workload;
