//! Threads that share out the tasks of one job after another.
//!
//! Each thread is dealt the same contiguous share of every job, so its data stay in its own cache. It takes tasks
//! from the front of its share, and then from the back of the others'. A job ends when its tasks are done, not when
//! every thread has reported, so a thread that the system has not scheduled holds nobody up.
//!
//! A share is one atomic word, which is also what its thread watches for work. Whoever takes tasks out of a share
//! knows that the job cannot end before it counts them as done, and only in between does it look at the job.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

/// A waiting thread spins, then offers its core to others, and at last sleeps.
const SPINS: u32 = 256;
const AWAKE: Duration = Duration::from_micros(500);

/// Runs tasks, given the number of the thread. It must not panic.
type Job<'a> = &'a (dyn Fn(usize, Range<u32>) + Sync);

/// Two cache lines, because processors fetch them in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

#[derive(Default)]
struct Share(AtomicU64);

impl Share {
    fn pack(tasks: Range<u32>) -> u64 {
        u64::from(tasks.start) << 32 | u64::from(tasks.end)
    }

    fn unpack(word: u64) -> Range<u32> {
        (word >> 32) as u32..word as u32
    }

    fn has_tasks(&self) -> bool {
        !Self::unpack(self.0.load(Relaxed)).is_empty()
    }

    /// Takes a quarter of what is left: few steps at first, and fine ones at the end.
    fn take(&self, from_front: bool) -> Option<Range<u32>> {
        let split = |word| {
            let Range { start, end } = Self::unpack(word);
            let count = (end - start).div_ceil(4);
            if from_front { (start..start + count, start + count..end) } else { (end - count..end, start..end - count) }
        };
        let leave = |word| Some(split(word)).filter(|(taken, _)| !taken.is_empty()).map(|(_, left)| Self::pack(left));
        self.0.fetch_update(Acquire, Relaxed, leave).ok().map(|word| split(word).0)
    }
}

#[derive(Default)]
struct Shared {
    shares: Vec<Apart<Share>>,
    job: AtomicPtr<Job<'static>>,
    threads_in_job: AtomicUsize,
    closing: AtomicBool,
    unfinished: Apart<AtomicU32>,
    /// The caller, if it has gone to sleep on a job.
    sleeper: Apart<Mutex<Option<Thread>>>,
}

impl Shared {
    /// Works until no tasks are left to take. Returns whether that ended the job.
    fn work(&self, thread: usize) -> bool {
        let (threads, mut done) = (self.threads_in_job.load(Relaxed).max(thread + 1), 0);
        for owner in (thread..threads).chain(0..thread) {
            while let Some(tasks) = self.shares[owner].0.take(owner == thread) {
                done += tasks.len() as u32;
                // SAFETY: the tasks were dealt after their job was set, and `Pool::run` keeps the job alive until
                // they are counted below.
                let job = unsafe { *self.job.load(Relaxed) };
                job(thread, tasks);
            }
        }
        done > 0 && self.unfinished.0.fetch_sub(done, AcqRel) == done
    }

    fn serve(&self, thread: usize) {
        while !self.closing.load(Relaxed) {
            wait(|| self.shares[thread].0.has_tasks() || self.closing.load(Relaxed), || ());
            if self.work(thread)
                && let Some(caller) = self.sleeper.0.lock().unwrap_or_else(PoisonError::into_inner).take()
            {
                caller.unpark();
            }
        }
    }
}

fn wait(ready: impl Fn() -> bool, before_sleep: impl Fn()) {
    for _ in 0..SPINS {
        if ready() {
            return;
        }
        std::hint::spin_loop();
    }
    let mut awake_since = Instant::now();
    while !ready() {
        if awake_since.elapsed() < AWAKE {
            thread::yield_now();
            continue;
        }
        before_sleep();
        if !ready() {
            thread::park();
            // Even if others did this thread's share before it woke, more work is likely to follow.
            awake_since = Instant::now();
        }
    }
}

/// The caller is thread 0. The others start when they are first needed.
pub struct Pool {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
    threads: usize,
}

impl Pool {
    pub fn new(threads: usize) -> Self {
        let shares = (0..threads).map(|_| Apart::default()).collect();
        Self { shared: Arc::new(Shared { shares, ..Shared::default() }), workers: Vec::new(), threads }
    }

    /// Runs each of `0..tasks` once, dealt among up to `threads` threads. Any of the pool's threads may help.
    pub fn run(&mut self, threads: usize, tasks: u32, job: Job) {
        let threads = self.start(threads);
        let shared = &*self.shared;
        shared.job.store(std::ptr::from_ref(&job).cast_mut().cast(), Relaxed);
        shared.threads_in_job.store(threads, Relaxed);
        shared.unfinished.0.store(tasks, Relaxed);
        let boundary = |thread: usize| (u64::from(tasks) * thread as u64 / threads as u64) as u32;
        for (thread, share) in shared.shares[..threads].iter().enumerate() {
            share.0.0.store(Share::pack(boundary(thread)..boundary(thread + 1)), Release);
        }
        self.workers[..threads - 1].iter().for_each(|worker| worker.thread().unpark());
        shared.work(0);
        wait(
            || shared.unfinished.0.load(Acquire) == 0,
            || *shared.sleeper.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(thread::current()),
        );
    }

    /// Returns how many of the wanted threads there are.
    fn start(&mut self, wanted: usize) -> usize {
        while self.workers.len() + 1 < wanted.min(self.threads) {
            let (shared, thread) = (Arc::clone(&self.shared), self.workers.len() + 1);
            match thread::Builder::new().name(format!("blastema-{thread}")).spawn(move || shared.serve(thread)) {
                Ok(worker) => self.workers.push(worker),
                Err(_) => self.threads = thread,
            }
        }
        wanted.clamp(1, self.threads)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.closing.store(true, Relaxed);
        self.workers.iter().for_each(|worker| worker.thread().unpark());
        self.workers.drain(..).for_each(|worker| _ = worker.join());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once_however_the_threads_are_scheduled() {
        let mut pool = Pool::new(7);
        for round in 0..3000_u32 {
            let runs: Vec<_> = (0..round % 97).map(|_| AtomicU32::new(0)).collect();
            pool.run(1 + round as usize % 9, runs.len() as u32, &|thread, tasks| {
                // Now and then everyone else runs out of work and goes to sleep.
                if round % 200 == 0 && thread == round as usize % 3 {
                    thread::sleep(2 * AWAKE);
                }
                tasks.for_each(|task| _ = runs[task as usize].fetch_add(1, Relaxed));
            });
            assert!(runs.iter().all(|count| count.load(Relaxed) == 1), "round {round}");
        }
    }

    #[test]
    fn sleeping_threads_wake_for_a_job_and_wake_its_caller() {
        let mut pool = Pool::new(3);
        for _ in 0..3 {
            let (meeting, finished) = (std::sync::Barrier::new(3), AtomicU32::new(0));
            pool.run(3, 3, &|thread, _| {
                meeting.wait();
                thread::sleep(AWAKE * 10 * thread as u32);
                finished.fetch_add(1, Relaxed);
            });
            assert_eq!(finished.load(Relaxed), 3);
            thread::sleep(AWAKE * 10);
        }
    }
}
