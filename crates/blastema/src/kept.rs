//! A device that outlasts a run, so that the next run of the job finds it open and its kernels loaded.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use blastema_device::{
    BufferId, BufferSpec, Device, DeviceInfo, DeviceKind, Event, KernelId, Launch, Place, Queue, Result as DeviceResult,
};
use blastema_diagnostics::Problems;
use blastema_kernel::Kernel;
use blastema_virtual::Monitor;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::devices::{Attempt, Demand, Opened};
use crate::estimate::Work;
use crate::{DeviceChoice, DeviceRequest, Error, Job};

/// Asking the system for its free memory takes longer than a small run.
const INFO_LIFETIME: Duration = Duration::from_secs(1);

/// By number, a GPU that no run is using. All jobs share it, since each would load the same modules again.
static SPARE_GPUS: Mutex<Vec<(usize, Kept)>> = Mutex::new(Vec::new());

/// Where a job's device waits between runs, which all ask for the same one.
#[derive(Clone, Default)]
pub(crate) struct Berth(Arc<Mutex<Waiting>>);

#[derive(Default)]
struct Waiting {
    /// Unless it is a GPU.
    kept: Option<Kept>,
    runs: u64,
    /// What `auto` knew when it chose the device.
    outlook: Outlook,
    /// The GPU that was asked for, or that `auto` chose.
    gpu: Option<usize>,
}

/// Whether cached code, a compiler and a GPU would each pay for themselves.
type Outlook = [bool; 3];

struct Kept {
    /// Absent only while it is dropped.
    device: Option<Box<dyn Device>>,
    /// A forked child has neither the device's threads nor its driver.
    process: u32,
    threads: usize,
    info: (DeviceInfo, Instant),
    loads: FxHashMap<KernelId, Vec<Kernel>>,
    buffers: FxHashSet<BufferId>,
    has_failed: bool,
}

/// A kept device during a run. It goes back when it is dropped.
struct Lent(Option<Kept>, Berth);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn outlook(work: Work, threads: usize) -> Outlook {
    let (interpreted, cached) = (work.on_interpreter(threads), work.on_cpu(threads, true));
    [cached < interpreted, work.on_cpu(threads, false) < interpreted, work.on_gpu() < cached]
}

fn take_spare_gpu(number: usize) -> Option<Kept> {
    let spare = lock(&SPARE_GPUS).extract_if(.., |(own, _)| *own == number).next();
    spare.map(|(_, kept)| kept).filter(Kept::is_usable)
}

fn keep_spare_gpu(number: usize, kept: Kept) {
    let _earlier = take_spare_gpu(number);
    lock(&SPARE_GPUS).push((number, kept));
}

impl Job {
    /// Like [`DeviceRequest::on_first_fit`], but a job with a berth uses its last run's device again.
    pub(crate) fn on_device<T>(
        &self,
        request: &DeviceRequest,
        demand: &Demand,
        mut attempt: impl FnMut(Opened, &Problems) -> Result<Attempt<T>, Error>,
    ) -> Result<T, Error> {
        let is_local = request.protection.is_none() && request.cluster.ranks.is_alone();
        let Some(berth) = self.berth.as_ref().filter(|_| is_local) else {
            return request.on_first_fit(demand, attempt);
        };
        let lend = |kept| Opened {
            device: Box::new(Lent(Some(kept), berth.clone())),
            monitor: Monitor::default(),
            stops: vec![],
        };
        let (kept, work) = berth.take(request.choice, demand.work);
        if let Some(kept) = kept
            && let Attempt::Done(result) = attempt(lend(kept), &Problems::default())?
        {
            return Ok(result);
        }
        let threads = request.thread_count();
        lock(&berth.0).outlook = outlook(work, threads);
        request.on_first_fit(&Demand { work, ..*demand }, |opened, refusals| {
            let outcome = attempt(lend(Kept::new(opened.device, threads)), refusals);
            // Ctrl-C also ends a compiler, and the device that stood in must not serve all later runs.
            if matches!(outcome, Err(Error::Listener(_))) && !refusals.is_empty() {
                lock(&berth.0).kept = None;
            }
            outcome
        })
    }

    /// Fails unless the GPU could be used. For a job with a berth, only the first call starts the driver.
    pub(crate) fn require_gpu(&self, request: &DeviceRequest, number: usize) -> DeviceResult<()> {
        let open = || request.open(DeviceChoice::Gpu(number)).map(|device| Kept::new(device, 1));
        let kept = take_spare_gpu(number).map_or_else(open, Ok)?;
        if self.berth.is_some() {
            keep_spare_gpu(number, kept);
        }
        Ok(())
    }
}

impl Berth {
    /// The device, unless a better one may pay by now, and the work to expect: as much again as all runs so far.
    fn take(&self, choice: DeviceChoice, work: Work) -> (Option<Kept>, Work) {
        let mut waiting = lock(&self.0);
        waiting.runs += 1;
        if let DeviceChoice::Gpu(number) = choice {
            waiting.gpu = Some(number);
        }
        let work = Work { steps: work.steps * waiting.runs as f64, rows: work.rows * waiting.runs as f64, ..work };
        let kept = waiting.kept.take().filter(Kept::is_usable).or_else(|| take_spare_gpu(waiting.gpu?));
        let is_best = |kept: &Kept| {
            let now = outlook(work, kept.threads);
            let is_news = |offer: usize| now[offer] && !waiting.outlook[offer];
            match kept.info.0.kind {
                DeviceKind::Interpreter => !(0..3).any(is_news),
                DeviceKind::Cpu => !is_news(2),
                DeviceKind::Gpu => true,
            }
        };
        (kept.filter(|kept| choice != DeviceChoice::Auto || is_best(kept)), work)
    }
}

impl Kept {
    fn new(device: Box<dyn Device>, threads: usize) -> Self {
        let (info, process) = ((device.info(), Instant::now()), std::process::id());
        let (loads, buffers) = Default::default();
        Self { device: Some(device), process, threads, info, loads, buffers, has_failed: false }
    }

    fn is_usable(&self) -> bool {
        self.process == std::process::id()
    }

    fn call(&mut self, call: impl FnOnce(&mut dyn Device) -> DeviceResult<()>) -> DeviceResult<()> {
        call(self.device.as_deref_mut().expect("it is not being dropped")).inspect_err(|_| self.has_failed = true)
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        if !self.is_usable() {
            // Closing it would wait for threads that exist only in the parent.
            std::mem::forget(self.device.take());
        }
    }
}

impl Lent {
    fn kept(&mut self) -> &mut Kept {
        self.0.as_mut().expect("it is not being dropped")
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        let Some(mut kept) = self.0.take() else { return };
        for buffer in std::mem::take(&mut kept.buffers) {
            _ = kept.call(|device| device.free(buffer));
        }
        if let Some(device) = kept.device.as_ref().filter(|_| kept.info.1.elapsed() > INFO_LIFETIME) {
            kept.info = (device.info(), Instant::now());
        }
        let mut waiting = lock(&self.1.0);
        match kept.info.0.kind {
            _ if kept.has_failed => {}
            DeviceKind::Gpu => keep_spare_gpu(*waiting.gpu.get_or_insert(0), kept),
            _ => waiting.kept = Some(kept),
        }
    }
}

impl Device for Lent {
    fn info(&self) -> DeviceInfo {
        let kept = self.0.as_ref().expect("it is not being dropped");
        match &kept.device {
            Some(device) if kept.info.1.elapsed() > INFO_LIFETIME => device.info(),
            _ => kept.info.0.clone(),
        }
    }

    fn allocate(&mut self, id: BufferId, spec: BufferSpec) -> DeviceResult<()> {
        self.kept().buffers.insert(id);
        self.kept().call(|device| device.allocate(id, spec))
    }

    fn free(&mut self, id: BufferId) -> DeviceResult<()> {
        self.kept().buffers.remove(&id);
        self.kept().call(|device| device.free(id))
    }

    fn write(&mut self, queue: Queue, to: Place, bytes: &[u8]) -> DeviceResult<()> {
        self.kept().call(|device| device.write(queue, to, bytes))
    }

    fn read(&mut self, queue: Queue, from: Place, bytes: &mut [u8]) -> DeviceResult<()> {
        self.kept().call(|device| device.read(queue, from, bytes))
    }

    fn copy(&mut self, queue: Queue, from: Place, to: Place, elements: u64) -> DeviceResult<()> {
        self.kept().call(|device| device.copy(queue, from, to, elements))
    }

    /// A job's own kernels start at 0 and the hashing kernels come singly, so loads with other starts never overlap.
    fn load(&mut self, first: KernelId, kernels: &[Kernel]) -> DeviceResult<()> {
        let kept = self.kept();
        if kept.loads.get(&first).is_none_or(|loaded| loaded != kernels) {
            kept.call(|device| device.load(first, kernels))?;
            kept.loads.insert(first, kernels.to_vec());
        }
        Ok(())
    }

    fn launch(&mut self, queue: Queue, launch: &Launch) -> DeviceResult<()> {
        self.kept().call(|device| device.launch(queue, launch))
    }

    fn signal(&mut self, queue: Queue, event: Event) -> DeviceResult<()> {
        self.kept().call(|device| device.signal(queue, event))
    }

    fn wait(&mut self, queue: Queue, event: Event) -> DeviceResult<()> {
        self.kept().call(|device| device.wait(queue, event))
    }

    fn mark(&mut self, step: u64) -> DeviceResult<()> {
        self.kept().call(|device| device.mark(step))
    }

    fn finish(&mut self) -> DeviceResult<()> {
        self.kept().call(|device| device.finish())
    }
}
