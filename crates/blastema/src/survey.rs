//! What this machine offers, and how to get what it lacks: `blastema devices`.

use std::env::consts::{ARCH, OS};
use std::fmt::{self, Display};

use blastema_cpu::{Cache, Cpu, InstructionSet};
use blastema_cuda::Inventory;
use blastema_device::host_free_bytes;
use indicatif::DecimalBytes;
use serde::Serialize;

use crate::{DeviceChoice, DeviceRequest};

const WITH_MPI: &str = "built in; start a run with mpirun or srun";
const WITHOUT_MPI: &str = "not in this build, and needed only for a run across machines. Install an MPI library and \
                           libclang, and add `--features mpi` to `cargo install`";

/// The hardware and software that a run could use. It prints as a table and serialises as `blastema devices --json`.
///
/// ```
/// let survey = blastema::Survey::take();
/// assert_eq!(survey.devices[0], "interpreter");
/// assert_eq!(survey.devices.contains(&"cpu".into()), survey.compiler.usable);
/// ```
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Survey {
    /// The version of this layout, which is 1.
    pub format: u32,
    /// The version of Blastema.
    pub release: &'static str,
    /// Such as `x86_64-linux`.
    pub platform: String,
    /// The names of the devices that work here.
    pub devices: Vec<String>,
    /// The cores that this process may use.
    pub threads: usize,
    /// The host's memory that a run may take, if that is known.
    pub free_bytes: Option<u64>,
    /// The processor's vector instructions.
    pub vectors: Finding,
    /// The C compiler, which the `cpu` device needs.
    pub compiler: Finding,
    /// NVIDIA's driver.
    pub driver: Finding,
    /// NVIDIA's run-time compiler.
    pub nvrtc: Finding,
    /// By CUDA's number.
    pub gpus: Vec<Finding>,
    /// Whether this build runs under `mpirun`.
    pub mpi: Finding,
    /// The folder for compiled code.
    pub cache: Finding,
}

/// One thing that a [`Survey`] looked for.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Whether it is there and works.
    pub usable: bool,
    /// What was found, or else what is wrong and how to mend it. The wording may change in any release.
    pub detail: String,
}

impl Finding {
    fn of(result: Result<impl Display, impl Display>) -> Self {
        let usable = result.is_ok();
        Self { usable, detail: result.map_or_else(|why| why.to_string(), |what| what.to_string()) }
    }
}

impl Survey {
    /// Opens each device as a run would, so it may compile a few lines of C and start CUDA.
    pub fn take() -> Self {
        let (request, Inventory { driver, card_names, nvrtc }) = (DeviceRequest::default(), Inventory::take());
        let compiler = Finding::of(Cpu::new(Some(1)).map(|cpu| cpu.compiler()));
        let gpu = |(number, name)| {
            let opened = request.open(DeviceChoice::Gpu(number)).map(|gpu| gpu.info());
            let described = opened.map(|info| with_free_memory(&info.detail, info.free_bytes));
            Finding::of(described.map_err(|why| format!("{name}: {why}")))
        };
        let gpus: Vec<_> = card_names.iter().enumerate().map(gpu).collect();

        let mut devices = vec![DeviceChoice::Interpreter.to_string()];
        devices.extend(compiler.usable.then(|| DeviceChoice::Cpu.to_string()));
        devices.extend((0..gpus.len()).filter(|&number| gpus[number].usable).map(gpu_name));
        let cache = Cache::from_environment().writable_folder().map(|folder| folder.display().to_string());
        Self {
            format: 1,
            release: env!("CARGO_PKG_VERSION"),
            platform: format!("{ARCH}-{OS}"),
            devices,
            threads: request.thread_count(),
            free_bytes: host_free_bytes(),
            vectors: Finding::of(InstructionSet::from_environment().map(InstructionSet::name)),
            compiler,
            driver: Finding::of(driver.map(|(major, minor)| format!("for CUDA {major}.{minor}"))),
            nvrtc: Finding::of(nvrtc),
            gpus,
            mpi: Finding::of(if cfg!(feature = "mpi") { Ok(WITH_MPI) } else { Err(WITHOUT_MPI) }),
            cache: Finding::of(cache.ok_or("no folder can be written, so each run compiles; set BLASTEMA_CACHE")),
        }
    }
}

fn gpu_name(number: usize) -> String {
    format!("gpu:{number}")
}

fn with_free_memory(what: &str, free_bytes: Option<u64>) -> String {
    free_bytes.map_or(what.into(), |bytes| format!("{what}, {} free", DecimalBytes(bytes)))
}

impl Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let threads = format!("{} thread{}", self.threads, if self.threads == 1 { "" } else { "s" });
        let host = with_free_memory(&threads, self.free_bytes);
        writeln!(f, "Blastema {} on {}, {host}\n", self.release, self.platform)?;
        let mut row = |name: &str, Finding { usable, detail }: &Finding| {
            writeln!(f, "{name:<14} {:<4} {detail}", if *usable { "yes" } else { "no" })
        };
        row("CPU vectors", &self.vectors)?;
        row("C compiler", &self.compiler)?;
        row("NVIDIA driver", &self.driver)?;
        row("NVRTC", &self.nvrtc)?;
        self.gpus.iter().enumerate().try_for_each(|(number, gpu)| row(&gpu_name(number), gpu))?;
        row("MPI", &self.mpi)?;
        row("Code cache", &self.cache)?;
        writeln!(f, "\n--device takes auto, {}; all give the same bits", self.devices.join(", "))
    }
}
