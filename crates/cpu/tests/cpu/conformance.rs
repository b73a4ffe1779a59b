//! Every instruction set and compiler gives the interpreter's bits.

use blastema_cpu::InstructionSet;
use blastema_device::Device;

use crate::{cpu, lanes};

pub fn check(device: &mut dyn Device) {
    lanes::check(device);
    if let Err(difference) = blastema_conformance::check_device(device, 1) {
        panic!("{}: {difference}", device.info());
    }
}

#[test]
fn the_default_compiler_conforms() {
    for set in InstructionSet::available() {
        [1, 3].into_iter().for_each(|threads| check(&mut cpu(set, threads, None)));
    }
}

#[test]
#[ignore = "needs clang"]
fn clang_conforms() {
    InstructionSet::available().into_iter().for_each(|set| check(&mut cpu(set, 3, Some("clang"))));
}
