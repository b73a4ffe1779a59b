//! The checks must pass on sound devices and fail on flawed ones.

mod walker;

use blastema_conformance::{Outcome, check_device, check_division, check_operations, check_random_kernels};
use blastema_interpreter::Interpreter;
use walker::{Flaw, Walker};

#[track_caller]
fn assert_passes(outcome: Outcome) {
    outcome.unwrap_or_else(|differences| panic!("{differences}"));
}

#[test]
fn threads_change_nothing() {
    assert_passes(check_device(&mut Interpreter::with_threads(3), 1));
}

#[test]
fn the_interpreter_agrees_with_a_plain_walk() {
    assert_passes(check_device(&mut Walker::default(), 1));
    assert_passes(check_random_kernels(&mut Walker::default(), 10));
}

#[test]
fn flaws_are_found_and_named() {
    let flawed = |flaw| {
        let mut device = Walker::default();
        device.flaw = Some(flaw);
        device
    };
    assert!(check_operations(&mut flawed(Flaw::UnfusedFma), 1).unwrap_err().contains("Fma of "));
    assert!(check_division(&mut flawed(Flaw::SloppyDivision), 1).unwrap_err().contains("a / b of "));
    assert!(check_random_kernels(&mut flawed(Flaw::SkippedRareBranch), 1).unwrap_err().contains("random "));
}
