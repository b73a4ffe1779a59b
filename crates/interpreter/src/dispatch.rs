//! Picks the copy of the machine that is compiled for this processor. Baseline x86-64 has no fused multiply-add or
//! rounding instructions, and calls a library for each lane instead; the bits are the same.

use crate::machine::{Machine, OutOfRange};

pub fn run<const N: usize>(machine: Machine<N>) -> Result<(), OutOfRange> {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;

        #[target_feature(enable = "avx512f,avx512dq,avx512vl")]
        fn with_avx512<const N: usize>(machine: Machine<N>) -> Result<(), OutOfRange> {
            machine.run()
        }

        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<const N: usize>(machine: Machine<N>) -> Result<(), OutOfRange> {
            machine.run()
        }

        if const { N > 1 } && has!("avx512f") && has!("avx512dq") && has!("avx512vl") {
            // SAFETY: the processor has these features.
            return unsafe { with_avx512(machine) };
        }
        if has!("avx2") && has!("fma") {
            // SAFETY: the processor has these features.
            return unsafe { with_avx2(machine) };
        }
    }
    portable(machine)
}

#[inline(never)]
fn portable<const N: usize>(machine: Machine<N>) -> Result<(), OutOfRange> {
    machine.run()
}
