//! When the compiler runs, and what happens when it or the cache is broken.

use std::fs;
use std::path::PathBuf;

use blastema_cpu::{Cache, Cpu, Options, source};
use blastema_device::{Device, DeviceError, KernelId, Result};
use blastema_kernel::{Builder, Kernel, Type};
use tempfile::TempDir;

use crate::launch;

/// An empty cache, and a compiler that counts its runs.
struct Bench(TempDir);

impl Bench {
    fn new() -> Self {
        let bench = Self(tempfile::tempdir().unwrap());
        bench.install("exec ${CC:-cc} \"$@\"");
        bench
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn install(&self, script: &str) {
        fs::write(self.path("compiler"), format!("echo >> \"$0.runs\"\n{script}\n")).unwrap();
    }

    fn cpu(&self) -> Result<Cpu> {
        let compiler = Some(format!("sh {}", self.path("compiler").display()));
        Cpu::with_options(Options { compiler, cache: Some(Cache::at(self.path("cache"))), ..Options::default() })
    }

    fn runs(&self) -> usize {
        fs::read(self.path("compiler.runs")).map_or(0, |lines| lines.len())
    }

    fn load_and_check(&self) {
        let (mut cpu, kernel) = (self.cpu().unwrap(), offset("kernel", 5));
        cpu.load(KernelId(0), std::slice::from_ref(&kernel)).unwrap();
        assert_eq!(launch(&mut cpu, 0, &kernel, 3), [[5, 6, 7]]);
    }
}

fn offset(name: &str, by: i64) -> Kernel {
    let b = Builder::new(name);
    b.store(b.buffer(Type::I64), b.item(), b.item() + b.parameter(by));
    b.finish()
}

#[test]
fn names_and_parameter_values_stay_out_of_the_source() {
    assert_eq!(source(&[offset("*/ #error", 1)]), source(&[offset("plain", 2)]));
}

#[test]
fn a_cached_start_runs_no_compiler_whatever_the_parameters() {
    let bench = Bench::new();
    let kernels = [offset("one", 10), offset("two", 20)];
    assert!(!bench.cpu().unwrap().is_cached(&kernels));
    bench.load_and_check();
    assert_eq!(bench.runs(), 2, "the trial library and the kernel");

    let mut cpu = bench.cpu().unwrap();
    assert!(cpu.is_cached(&kernels));
    cpu.load(KernelId(4), &kernels).unwrap();
    assert_eq!(launch(&mut cpu, 4, &kernels[0], 2), [[10, 11]]);
    assert_eq!(launch(&mut cpu, 5, &kernels[1], 2), [[20, 21]]);
    assert_eq!(bench.runs(), 2);
}

#[test]
fn damaged_entries_are_compiled_again() {
    let bench = Bench::new();
    bench.load_and_check();
    for folder in fs::read_dir(bench.path("cache")).unwrap() {
        for entry in fs::read_dir(folder.unwrap().path()).unwrap() {
            let file = fs::File::options().write(true).open(entry.unwrap().path()).unwrap();
            file.set_len(file.metadata().unwrap().len() / 2).unwrap();
        }
    }
    bench.load_and_check();
    assert_eq!(bench.runs(), 4);
}

#[test]
fn an_unwritable_cache_only_costs_time() {
    let bench = Bench::new();
    fs::write(bench.path("cache"), "in the way").unwrap();
    bench.load_and_check();
}

#[test]
fn concurrent_devices_share_a_cache() {
    let bench = Bench::new();
    std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| bench.load_and_check())));
    let runs = bench.runs();
    bench.load_and_check();
    assert_eq!(bench.runs(), runs);
}

#[test]
fn a_missing_or_broken_compiler_is_explained() {
    let unavailable = |result: Result<Cpu>, cause: &str| match result.err() {
        Some(DeviceError::Unavailable(text)) => assert!(text.contains(cause) && text.contains("Install"), "{text}"),
        other => panic!("{other:?}"),
    };
    let bench = Bench::new();
    let compiler = Some(bench.path("absent").display().to_string());
    unavailable(Cpu::with_options(Options { compiler, ..Options::default() }), "not found");
    bench.install("echo no licence >&2; exit 1");
    unavailable(bench.cpu(), "no licence");
    bench.install("exit 0");
    unavailable(bench.cpu(), "wrote no library");
}

#[test]
fn a_failed_load_keeps_the_kernels_that_were_there() {
    let bench = Bench::new();
    let (mut cpu, kernel) = (bench.cpu().unwrap(), offset("kernel", 1));
    cpu.load(KernelId(0), std::slice::from_ref(&kernel)).unwrap();
    bench.install("echo out of memory >&2; exit 1");
    let outcome = cpu.load(KernelId(0), &[Builder::new("empty").finish()]);
    assert!(matches!(&outcome, Err(DeviceError::Compile(text)) if text.contains("out of memory")), "{outcome:?}");
    assert_eq!(launch(&mut cpu, 0, &kernel, 1), [[1]]);
}

#[test]
fn an_absurd_thread_count_is_refused() {
    for threads in [0, usize::MAX] {
        assert!(matches!(Cpu::new(Some(threads)).err(), Some(DeviceError::Invalid(_))));
    }
}
