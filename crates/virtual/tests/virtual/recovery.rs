//! One test for each way of going wrong.

use std::num::NonZeroU64;
use std::time::Duration;

use blastema_device::{BufferId, BufferRole, Device, DeviceError, Launch, Queue};
use blastema_remote::Fault::{self, *};
use blastema_remote::Moment;
use blastema_remote::protocol::{CHUNK_ELEMENTS, TRANSFER_BYTES};
use blastema_virtual::{Endpoint, Injection, Options, VirtualDevice};

use crate::devices::{GPU_BYTES, SLOWNESS};
use crate::support::{SHORT_SILENCE, local, run};
use crate::workload::{self, CELLS, HIDDEN, RATES, STEP, cell, expected, kernels, spec};

fn on(devices: &str) -> Vec<Endpoint> {
    devices.split_whitespace().map(|device| Endpoint { server: None, device: Some(device.into()) }).collect()
}

fn with(mut options: Options, fault: Fault, step: u64, moment: Moment, worker: usize) -> Options {
    options.injections.push(Injection { fault, step, moment, worker });
    options
}

#[test]
fn without_faults_nothing_is_reported() {
    for redundancy in 1..=4 {
        let outcome = run(local(redundancy, 1, []));
        assert_eq!((outcome.survived(), outcome.log.as_str()), ([0, 0, 0], ""));
        assert!(outcome.counts.checkpoints >= 3);
    }
}

#[test]
fn one_worker_does_not_notice_a_flip() {
    let outcome = run(local(1, 0, [(Flip(cell(0)), 40)]));
    assert!(outcome.result.is_ok() && outcome.output != expected() && outcome.counts.detected == 0);
}

#[test]
fn two_workers_replay_and_more_vote() {
    let two = run(local(2, 0, [(Flip(cell(0)), 40)]));
    assert_eq!(two.survived(), [1, 1, 0]);
    assert!(two.log.contains("disagree") && two.log.lines().count() == 2, "{}", two.log);
    for (redundancy, worker) in [(3, 0), (3, 2), (4, 1)] {
        let more = run(with(local(redundancy, 0, []), Flip(cell(0)), 40, Moment::Now, worker));
        assert_eq!(more.survived(), [1, 1, 0]);
        assert!(more.log.starts_with(&format!("step 43: worker {} ", worker + 1)), "{}", more.log);
    }
}

#[test]
fn corruption_that_is_not_read_back_never_enters_a_checkpoint() {
    // Had the checkpoint at step 50 kept it, the later rollback would spread it to both workers.
    for place in [HIDDEN.at(9), RATES.at(40)] {
        let outcome = run(local(2, 0, [(Flip(vec![place]), 49), (Flip(cell(0)), 80)]));
        assert_eq!(outcome.survived(), [2, 2, 0]);
        assert!(outcome.log.starts_with("step 50: the workers disagree on the state"), "{}", outcome.log);
    }
}

#[test]
fn finishing_compares_everything() {
    let options = local(2, 0, [(Flip(vec![RATES.at(3)]), workload::STEPS)]);
    assert_eq!(run(Options { checkpoint_every: NonZeroU64::new(1000), ..options }).survived(), [1, 1, 0]);
}

#[test]
fn a_checkpoint_that_was_damaged_after_the_comparison_is_discarded() {
    for redundancy in [1, 2] {
        let options = with(local(redundancy, 1, [(Kill, 90)]), Flip(vec![HIDDEN.at(5)]), 40, Moment::Snapshot, 0);
        let outcome = run(options);
        assert_eq!(outcome.survived(), [2, 2, 1]);
        assert!(outcome.log.contains("differs from the agreed state"), "{}", outcome.log);
    }
}

#[test]
fn a_stuck_worker_is_replaced_or_ends_the_run() {
    for redundancy in [2, 3] {
        assert_eq!(run(local(redundancy, 1, [(Stuck(cell(0)), 40)])).survived()[2], 1);
        run(local(redundancy, 0, [(Stuck(cell(0)), 40)])).stopped("no spare");
    }
}

#[test]
fn a_spare_breaks_a_tie_that_replays_cannot() {
    // Nothing that was delivered shows which of the two is wrong.
    let stuck = |spares, worker| with(local(2, spares, []), Stuck(vec![HIDDEN.at(1)]), 10, Moment::Now, worker);
    for worker in [0, 1] {
        let outcome = run(stuck(1, worker));
        assert_eq!(outcome.survived()[2], 1);
        assert!(outcome.log.contains("opinion"), "{}", outcome.log);
        assert!(outcome.log.contains(&format!("takes over from worker {}", worker + 1)), "{}", outcome.log);
    }
    run(stuck(0, 0)).stopped("no spare to break the tie");
}

#[test]
fn a_worker_that_is_often_wrong_makes_way_if_there_is_a_spare() {
    let flips = || [10, 40, 80].map(|step| (Flip(cell(0)), step));
    assert_eq!(run(local(2, 1, flips())).survived()[2], 1);
    assert_eq!(run(local(2, 0, flips())).survived(), [3, 3, 0]);
}

#[test]
fn spares_take_over_from_dead_workers() {
    assert_eq!(run(local(1, 2, [(Kill, 30), (Kill, 31)])).survived(), [2, 2, 2]);
    assert_eq!(run(local(2, 1, [(Truncate, 0)])).survived(), [1, 1, 1]);
    run(local(2, 1, [(Kill, 30), (Kill, 70)])).stopped("died or lost its connection, and there is no spare");
}

#[test]
fn workers_may_die_during_a_checkpoint_or_a_replay() {
    let options = with(local(1, 2, []), Kill, 30, Moment::Drain, 0);
    assert_eq!(run(with(options, Kill, 30, Moment::Replay, 1)).survived(), [2, 2, 2]);
}

#[test]
fn a_lost_spare_is_passed_over() {
    let outcome = run(with(local(1, 2, [(Kill, 90)]), Kill, 5, Moment::Now, 1));
    assert_eq!(outcome.survived()[0], 2);
}

#[test]
fn degraded_operation_must_be_asked_for() {
    let degraded = |faults: &[(Fault, u64)]| Options { allow_degraded: true, ..local(3, 0, faults.to_vec()) };
    let outcome = run(degraded(&[(Stuck(cell(0)), 30), (Kill, 60)]));
    assert_eq!(outcome.survived()[2], 0);
    assert!(outcome.log.contains("the redundancy is now 1"), "{}", outcome.log);
    run(degraded(&[(Kill, 10), (Kill, 20), (Kill, 30)])).stopped("no spare");
}

#[test]
fn the_last_worker_does_not_keep_a_fault_from_before_it_was_alone() {
    let options = Options { allow_degraded: true, ..local(2, 0, [(Flip(vec![RATES.at(3)]), 41)]) };
    assert_eq!(run(with(options, Kill, 41, Moment::Now, 1)).survived()[2], 0);
}

#[test]
fn a_stalled_worker_is_replaced() {
    let outcome = run(Options { silence: SHORT_SILENCE, ..local(1, 1, [(Stall, 40)]) });
    assert_eq!(outcome.survived(), [1, 1, 1]);
    assert!(outcome.log.contains("silent for 2 s"), "{}", outcome.log);
}

#[test]
fn a_hung_device_is_found_by_comparison_with_a_like_one() {
    let outcome = run(Options { silence: SHORT_SILENCE, ..local(2, 1, [(Hang, 40)]) });
    assert_eq!(outcome.survived(), [1, 1, 1]);
    assert!(outcome.log.contains("has hung"), "{}", outcome.log);
}

#[test]
fn a_long_kernel_or_compilation_is_not_a_stall() {
    assert!(SLOWNESS > SHORT_SILENCE + Duration::from_millis(500));
    let options = Options { workers: on("interpreter slow"), silence: SHORT_SILENCE, ..local(2, 0, []) };
    assert_eq!(run(options).survived(), [0, 0, 0]);
}

#[test]
fn unlike_workers_check_and_replace_each_other() {
    let options = Options { workers: on("gpu interpreter"), spares: on("gpu"), ..local(2, 1, [(Flip(cell(0)), 60)]) };
    assert_eq!(run(options).survived(), [1, 1, 0]);
    let options = Options { workers: on("gpu"), spares: on("interpreter"), ..local(1, 1, [(Kill, 90)]) };
    assert_eq!(run(options).survived(), [1, 1, 1]);
}

#[test]
fn an_error_is_the_workers_unless_all_have_it() {
    let options = |workers, spares| Options { workers: on(workers), spares: on(spares), ..local(1, 0, []) };
    assert_eq!(run(options("failing", "interpreter")).survived(), [1, 1, 1]);
    assert_eq!(run(options("gpu failing", "gpu")).survived(), [1, 1, 1]);
    for outcome in
        [run(options("failing", "failing")), run(options("failing failing", "")), run(options("failing", ""))]
    {
        outcome.stopped("illegal address");
        assert_eq!((outcome.counts.detected, outcome.counts.migrations), (0, 0));
    }
}

#[test]
fn nondeterminism_is_not_blamed_on_a_worker() {
    let outcome = run(Options { device: "erratic".into(), ..local(2, 1, []) });
    outcome.stopped("not deterministic");
    assert_eq!(outcome.counts.migrations, 0);
}

#[test]
fn one_worker_stops_when_a_replay_contradicts_what_was_delivered() {
    let options = Options { checkpoint_every: NonZeroU64::new(1000), ..local(1, 2, [(Flip(cell(0)), 10), (Kill, 60)]) };
    assert!(run(options).result.unwrap_err().to_string().contains("already delivered"));
}

#[test]
fn a_long_log_forces_a_checkpoint() {
    let options = Options { checkpoint_every: NonZeroU64::new(1000), ..local(2, 1, [(Kill, 95)]) };
    assert!(run(options.clone()).log.contains("from step 0 "));
    let outcome = run(Options { log_limit: 2000, ..options });
    assert_eq!(outcome.survived(), [1, 1, 1]);
    assert!(outcome.counts.checkpoints >= 5 && !outcome.log.contains("from step 0 "), "{}", outcome.log);
}

#[test]
fn the_log_is_bounded_even_without_marks() {
    let mut device = VirtualDevice::open(&Options { log_limit: 0, ..local(1, 0, []) }).unwrap();
    let (id, bytes) = (BufferId(0), vec![0; TRANSFER_BYTES]);
    device.allocate(id, spec(TRANSFER_BYTES as u64 / 8, BufferRole::State)).unwrap();
    let error = (0..100).try_for_each(|_| device.write(Queue::MAIN, id.at(0), &bytes)).unwrap_err();
    assert!(error.to_string().contains("without a mark"), "{error}");
    assert_eq!(device.finish(), Err(error));
}

#[test]
fn only_changed_chunks_are_fetched_and_all_are_restored() {
    let options = Options { device: "gpu".into(), checkpoint_every: NonZeroU64::new(1), ..local(1, 1, [(Kill, 6)]) };
    let mut device = VirtualDevice::open(&options).unwrap();
    let (id, length) = (BufferId(0), TRANSFER_BYTES as u64 / 8 + 100);
    let mut values: Vec<f64> = (0..length).map(|index| index as f64).collect();
    device.allocate(id, spec(length, BufferRole::State)).unwrap();
    device.write(Queue::MAIN, id.at(0), bytemuck::cast_slice(&values)).unwrap();
    let buffers = vec![BufferId(10), BufferId(11), BufferId(12)];
    buffers.iter().for_each(|&id| device.allocate(id, spec(1, BufferRole::Scratch)).unwrap());
    device.load(STEP, &kernels()).unwrap();
    device.launch(Queue::MAIN, &Launch { kernel: STEP, items: 1, buffers, arguments: vec![], steps: 0..6 }).unwrap();
    for step in 0..=6 {
        if step == 3 {
            for element in [CHUNK_ELEMENTS + 5, length - 1] {
                values[element as usize] = -1.0;
                device.write(Queue::MAIN, id.at(element), &(-1.0_f64).to_le_bytes()).unwrap();
            }
        }
        device.mark(step).unwrap();
    }
    let mut restored = vec![0.0; length as usize];
    device.read(Queue::MAIN, id.at(0), bytemuck::cast_slice_mut(&mut restored)).unwrap();
    assert!(restored == values);
    let counts = device.monitor().counts();
    assert_eq!((counts.checkpoint_bytes, counts.migrations), (8 * (length + CHUNK_ELEMENTS + 100), 1));
}

#[test]
fn the_callers_mistakes_are_not_faults() {
    let mut device = VirtualDevice::open(&local(2, 1, [(Kill, 1)])).unwrap();
    let buffers = vec![BufferId(10), BufferId(11), BufferId(12)];
    buffers.iter().for_each(|&id| device.allocate(id, spec(CELLS, BufferRole::State)).unwrap());
    let huge = device.allocate(BufferId(13), spec(1 << 55, BufferRole::State));
    assert!(matches!(huge, Err(DeviceError::OutOfMemory { .. })));
    device.load(STEP, &kernels()).unwrap();
    // Only running it shows that this launch leaves its buffers.
    let launch = Launch { kernel: STEP, items: CELLS + 1, buffers, arguments: vec![], steps: 0..1 };
    device.launch(Queue::MAIN, &launch).unwrap();
    assert!(matches!(device.finish(), Err(DeviceError::Invalid(_))));
    assert_eq!(device.monitor().counts().detected, 0);
    // A spare must replay the mistake too.
    device.mark(1).and_then(|()| device.finish()).unwrap();
    assert_eq!(device.monitor().counts().migrations, 1);
}

#[test]
fn local_workers_divide_the_memory_that_they_share() {
    let room = |workers, spares| {
        let options = Options { workers: on(workers), spares: on(spares), ..local(1, 0, []) };
        VirtualDevice::open(&options).unwrap().info().free_bytes
    };
    assert_eq!(room("gpu", "gpu gpu"), Some(GPU_BYTES));
    assert_eq!(room("gpu gpu gpu", ""), Some(GPU_BYTES / 3));
}

#[test]
fn a_missing_device_is_an_error() {
    for options in
        [Options { workers: on("abacus"), ..local(1, 1, []) }, Options { spares: on("abacus"), ..local(1, 1, []) }]
    {
        assert!(VirtualDevice::open(&options).err().unwrap().to_string().contains("no device called abacus"));
    }
    assert!(VirtualDevice::open(&local(0, 1, [])).is_err() && VirtualDevice::open(&local(5, 0, [])).is_err());
}

#[test]
fn it_conforms_like_any_device() {
    let mut device = VirtualDevice::open(&local(2, 0, [])).unwrap();
    blastema_conformance::check_device(&mut device, 1).unwrap();
    assert_eq!(device.monitor().counts().detected, 0);
}
