//! Tests that hold every back end to the interpreter's bits.
//!
//! [`check_device`] runs them all. A check wants a device without buffers, loads kernels under any ids it likes, and
//! frees its buffers if it passes. All data is seeded. An `effort` of 1 suits ordinary tests, and the amount of random
//! data and of random kernels grows in proportion to it.

mod calls;
mod case;
mod division;
mod lennard_jones;
mod memory;
mod operations;
mod random;
mod table;
mod values;

use blastema_device::Device;

pub use calls::{check_calls, check_errors, check_hashing};
pub use case::{Case, Written, check_cases};
pub use division::division_cases;
pub use lennard_jones::check_lennard_jones;
pub use memory::memory_cases;
pub use operations::{elementary_cases, operation_cases};
pub use random::{random_case, random_cases};

/// An error says what differed, and on which operands.
pub type Outcome = Result<(), String>;

pub fn check_device(device: &mut dyn Device, effort: u32) -> Outcome {
    check_calls(device)?;
    check_errors(device)?;
    check_memory(device)?;
    check_operations(device, effort)?;
    check_division(device, effort)?;
    check_elementary(device, effort)?;
    check_random_kernels(device, effort)?;
    check_hashing(device)?;
    check_lennard_jones(device)
}

pub fn check_memory(device: &mut dyn Device) -> Outcome {
    check_cases(device, &memory_cases())
}

pub fn check_operations(device: &mut dyn Device, effort: u32) -> Outcome {
    check_cases(device, &operation_cases(effort))
}

pub fn check_division(device: &mut dyn Device, effort: u32) -> Outcome {
    check_cases(device, &division_cases(effort))
}

pub fn check_elementary(device: &mut dyn Device, effort: u32) -> Outcome {
    check_cases(device, &elementary_cases(effort))
}

pub fn check_random_kernels(device: &mut dyn Device, effort: u32) -> Outcome {
    random_cases(effort).chunks(48).try_for_each(|batch| check_cases(device, batch))
}
