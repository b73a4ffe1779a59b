//! Seeded random faults. Whatever happens, nothing wrong is delivered; with enough spares, the run also finishes.
//!
//! `BLASTEMA_SCHEDULES=0..1000` chooses the seeds.

use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use blastema_remote::{Fault, Moment};
use blastema_virtual::{Injection, Options};
use fastrand::Rng;

use crate::support::{SHORT_SILENCE, local, run};
use crate::workload::{HIDDEN, RATES, STEPS, cell, expected};

const THREADS: usize = 4;

/// Gives the options, and whether the run must succeed.
fn schedule(seed: u64) -> (Options, bool) {
    let mut random = Rng::with_seed(seed);
    let (redundancy, count) = (random.usize(1..=4), random.usize(1..=4));
    let spares = if random.u8(..4) == 0 { random.usize(..count) } else { count };
    let mut options = local(redundancy, spares, []);
    for endpoint in options.workers.iter_mut().chain(&mut options.spares) {
        endpoint.device = random.bool().then(|| "gpu".into());
    }
    match random.u8(..4) {
        0 => options.checkpoint_every = None,
        1 => (options.checkpoint_every, options.log_limit) = (None, random.usize(500..5000)),
        _ => options.checkpoint_every = NonZeroU64::new(random.u64(1..40)),
    }

    let mut step = 0;
    for index in 0..count as u64 {
        // Each fault has cells of its own, since the very same fault on all workers is beyond the promise.
        let element = 16 * index + random.u64(..16);
        let places = [cell(element), vec![HIDDEN.at(element)], vec![RATES.at(element)]][random.usize(..3)].clone();
        // One worker alone cannot see corruption.
        let fault = match random.u8(if redundancy == 1 { 60..100 } else { 0..100 }) {
            0..45 => Fault::Flip(places),
            45..60 => Fault::Stuck(places),
            60..88 => Fault::Kill,
            88..98 => Fault::Truncate,
            _ => Fault::Stall,
        };
        if fault == Fault::Stall {
            options.silence = SHORT_SILENCE;
        }
        if index == 0 || random.u8(..3) > 0 {
            step = random.u64(..=STEPS);
        }
        let moments = [Moment::Now, Moment::Now, Moment::Now, Moment::Snapshot, Moment::Drain, Moment::Replay];
        let moment = moments[random.usize(..moments.len() - usize::from(index == 0))];
        let worker = random.usize(..redundancy + usize::from(moment == Moment::Replay));
        options.injections.push(Injection { fault, step, moment, worker });
    }
    // Two workers that are always wrong can deny the others a majority.
    let stuck = options.injections.iter().filter(|injection| matches!(injection.fault, Fault::Stuck(_))).count();
    (options, spares >= count && stuck <= 1)
}

#[test]
fn random_faults_never_give_wrong_output() {
    let seeds = std::env::var("BLASTEMA_SCHEDULES").unwrap_or("0..40".into());
    let (first, end) = seeds.split_once("..").expect("BLASTEMA_SCHEDULES is FIRST..END");
    let (next, end) = (AtomicU64::new(first.parse().unwrap()), end.parse::<u64>().unwrap());
    let [finished, stopped, detected, migrations] = [0; 4].map(AtomicU64::new);
    let work = || {
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&seed| seed < end) {
            let (options, must_succeed) = schedule(seed);
            let outcome = run(options.clone());
            let story = format!("seed {seed}: {:?}\n{}\n{:?}", options.injections, outcome.log, outcome.result);
            assert!(expected().starts_with(&outcome.output), "wrong output with {story}");
            match outcome.result {
                Ok(()) => assert_eq!(outcome.output.len(), expected().len(), "{story}"),
                Err(_) => assert!(!must_succeed, "no recovery with {story}"),
            }
            if outcome.result.is_ok() { &finished } else { &stopped }.fetch_add(1, Relaxed);
            detected.fetch_add(outcome.counts.detected, Relaxed);
            migrations.fetch_add(outcome.counts.migrations, Relaxed);
        }
    };
    std::thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(work))));
    println!(
        "{finished:?} runs finished with the right output and {stopped:?} stopped with an error, \
         after {detected:?} detected faults and {migrations:?} migrations"
    );
}
