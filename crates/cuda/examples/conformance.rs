//! Checks a real GPU: `cargo run --release -p blastema-cuda --example conformance [ORDINAL]`.
//!
//! Every part gets a device of its own and runs whether or not the others fail.

#[path = "../tests/cuda/arithmetic.rs"]
mod arithmetic;
#[path = "../tests/cuda/parameters.rs"]
mod parameters;

use std::panic::catch_unwind;
use std::process::ExitCode;
use std::time::Instant;

use blastema_conformance::{self as conformance, Outcome};
use blastema_cuda::Gpu;
use blastema_device::Device;

const EFFORT: u32 = 2;
/// For each family of operands.
const OPERAND_PAIRS: u64 = 1 << 30;

type Part = fn(&mut dyn Device) -> Outcome;

const PARTS: [(&str, Part); 11] = [
    ("calls", conformance::check_calls),
    ("errors", conformance::check_errors),
    ("parameters", |gpu| {
        parameters::check(gpu);
        Ok(())
    }),
    ("operations", |gpu| conformance::check_operations(gpu, EFFORT)),
    ("division", |gpu| conformance::check_division(gpu, EFFORT)),
    ("fast against full arithmetic", |gpu| {
        let failures = arithmetic::check(gpu, OPERAND_PAIRS);
        if failures.is_empty() { Ok(()) } else { Err(failures.join("\n")) }
    }),
    ("elementary functions", |gpu| conformance::check_elementary(gpu, EFFORT)),
    ("hashing", conformance::check_hashing),
    ("Lennard-Jones", conformance::check_lennard_jones),
    ("memory", conformance::check_memory),
    ("random kernels", |gpu| conformance::check_cases(gpu, &conformance::random_cases(EFFORT))),
];

fn main() -> ExitCode {
    let Ok(ordinal) = std::env::args().nth(1).map_or(Ok(0), |word| word.parse()) else {
        eprintln!("the argument is the number of a GPU");
        return ExitCode::FAILURE;
    };
    // It also keeps the context alive between the parts.
    let first = Gpu::new(ordinal).inspect_err(|error| eprintln!("{error}"));
    let Ok(first) = first else { return ExitCode::FAILURE };
    println!("{}", first.info());

    let mut status = ExitCode::SUCCESS;
    for (name, part) in PARTS {
        let began = Instant::now();
        let run = || part(&mut Gpu::new(ordinal).map_err(|error| error.to_string())?);
        match catch_unwind(run).unwrap_or_else(|_| Err("it panicked".into())) {
            Ok(()) => println!("ok      {name} ({:.1} s)", began.elapsed().as_secs_f64()),
            Err(problem) => {
                println!("FAILED  {name}\n{problem}");
                status = ExitCode::FAILURE;
            }
        }
    }
    status
}
