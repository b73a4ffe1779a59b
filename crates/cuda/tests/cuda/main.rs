//! What can be tested without a GPU. The example `conformance` runs the same checks on a real one.

mod arithmetic;
mod parameters;

use blastema_conformance as conformance;
use blastema_cuda::{Estimate, Gpu, compile, source};
use blastema_device::DeviceError;

#[test]
fn fast_arithmetic_equals_full_arithmetic_whatever_the_estimate() {
    for estimate in [Estimate::Truncated, Estimate::Low, Estimate::High] {
        let failures = arithmetic::check(&mut Gpu::emulated(estimate).unwrap(), 40_000);
        assert!(failures.is_empty(), "{estimate:?}: {failures:#?}");
    }
}

#[test]
fn the_generated_code_conforms() {
    conformance::check_device(&mut Gpu::emulated(Estimate::Truncated).unwrap(), 1).unwrap();
}

#[test]
fn parameters_arrive_however_many_there_are() {
    parameters::check(&mut Gpu::emulated(Estimate::Truncated).unwrap());
}

#[test]
fn names_and_parameter_values_stay_out_of_the_source() {
    assert_eq!(source(&[parameters::kernel(3, 0)]), source(&[parameters::kernel(3, 1000)]));
}

#[test]
fn a_missing_gpu_is_unavailable() {
    assert!(matches!(Gpu::new(usize::MAX), Err(DeviceError::Unavailable(_))));
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_the_conformance_kernels() {
    use conformance::{division_cases, elementary_cases, memory_cases, operation_cases, random_cases};
    for cases in [memory_cases(), operation_cases(1), division_cases(1), elementary_cases(1), random_cases(1)] {
        let kernels: Vec<_> = cases.into_iter().map(|case| case.kernel).collect();
        assert!(compile(&kernels, 90).unwrap().starts_with(b"\x7fELF"));
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_for_old_and_new_cards() {
    let kernels = [arithmetic::kernels(), vec![parameters::kernel(3100, 0)]].concat();
    for architecture in [75, 90] {
        assert!(compile(&kernels, architecture).unwrap().starts_with(b"\x7fELF"));
    }
    let ptx = String::from_utf8(compile(&kernels[..1], 990).unwrap()).unwrap();
    assert!(ptx.contains(".entry kernel0") && ptx.ends_with('\0'));
}
