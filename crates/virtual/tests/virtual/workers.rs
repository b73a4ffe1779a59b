//! Worker processes: their lifetime, and what they make of bad requests.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use blastema_device::{BufferId, BufferRole, BufferSpec, DeviceError, KernelId, Launch};
use blastema_kernel::Type;
use blastema_remote::protocol::{Call, ChunkId, Request, WorkerRequest};
use blastema_remote::{Answer, Fault, Link, Loss, Moment, WorkerCommand, wire};
use fastrand::Rng;

use crate::support::{child_command, eventually, is_child, is_gone, worker_command};
use crate::workload::kernels;

const PATIENCE: Duration = Duration::from_secs(60);

fn spawn(injection: bool) -> Link {
    let request = WorkerRequest { device: "interpreter".into(), threads: None, injection, foreign: false };
    Link::spawn(&worker_command(), request, PATIENCE).unwrap()
}

fn process_of(link: &Link) -> u32 {
    link.place().strip_prefix("process ").unwrap().parse().unwrap()
}

fn ask(link: &mut Link, request: &Request) -> Answer {
    link.send(&Call::new(request));
    link.answer(PATIENCE).unwrap().unwrap()
}

#[test]
fn a_worker_lives_as_long_as_its_link_and_not_its_starting_thread() {
    let mut link = std::thread::spawn(|| spawn(false)).join().unwrap();
    assert_eq!(ask(&mut link, &Request::Finish), Ok(vec![]));
    let process = process_of(&link);
    drop(link);
    assert!(is_gone(process));
}

#[test]
fn no_worker_outlives_a_killed_client() {
    if is_child() {
        // The stopped one cannot notice that its socket has closed.
        let mut links = [spawn(true), spawn(true), spawn(true)];
        for (link, fault) in links.iter_mut().zip([Fault::Stall, Fault::Hang]) {
            link.send(&Call::new(&Request::Inject { fault, moment: Moment::Now }));
        }
        let status = format!("/proc/{}/stat", process_of(&links[0]));
        eventually(|| std::fs::read_to_string(&status).unwrap().contains(") T "));
        links.iter().for_each(|link| eprintln!("{}", process_of(link)));
        return std::thread::sleep(PATIENCE);
    }
    let WorkerCommand { program, arguments } = child_command("workers::no_worker_outlives_a_killed_client");
    let mut client =
        Command::new(program).args(arguments).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(client.stderr.take().unwrap()).lines();
    let workers: Vec<u32> = lines.take(3).map(|line| line.unwrap().parse().unwrap()).collect();
    assert!(workers.len() == 3 && !workers.iter().copied().any(is_gone));
    client.kill().and_then(|()| client.wait()).unwrap();
    eventually(|| workers.iter().copied().all(is_gone));
}

#[test]
fn faults_are_injected_only_by_arrangement() {
    let mut link = spawn(false);
    link.send(&Call::new(&Request::Inject { fault: Fault::Kill, moment: Moment::Now }));
    assert!(matches!(ask(&mut link, &Request::Finish), Err(DeviceError::Invalid(_))));
}

#[test]
fn an_oversized_frame_ends_the_link() {
    let mut link = spawn(false);
    link.send(&Call::with_payload(&Request::Finish, vec![0; wire::FRAME_LIMIT].into()));
    assert!(matches!(link.answer(PATIENCE), Err(Loss::Closed)));
}

#[test]
fn another_version_is_refused_by_name() {
    let greeting = r"printf '\010\0\0\0\0\0\0\0\222\143\2459.9.9' >&0; cat";
    let command = WorkerCommand { program: "sh".into(), arguments: vec!["-c".into(), greeting.into()] };
    let request = WorkerRequest { device: "cpu".into(), threads: None, injection: false, foreign: false };
    let error = Link::spawn(&command, request, PATIENCE).err().unwrap().to_string();
    assert!(error.contains("release 9.9.9 with protocol 99"), "{error}");
}

fn random_call(random: &mut Rng) -> Call {
    let mut number = || [0, 1, 2, 3, 64, 1 << 17, 1 << 61, u64::MAX][random.usize(..8).min(random.usize(..8))];
    let [a, b, c, d] = [number(), number(), number(), number()];
    let [id, other] = [a, b].map(|id| BufferId(id as u32));
    let mut payload = vec![0; random.usize(..17)];
    let request = match random.u8(..12) {
        0 | 1 => {
            let element = if random.bool() { Type::F64 } else { Type::ALL[random.usize(..Type::ALL.len())] };
            Request::Allocate { id, spec: BufferSpec { element, length: c, role: BufferRole::State } }
        }
        2 => Request::Free(id),
        3 => Request::Write(id.at(c)),
        4 => Request::Copy { from: id.at(c), to: other.at(d), elements: a },
        5 => Request::Read { from: id.at(c), bytes: d as u32, digest_only: random.bool() },
        6 => {
            payload = wire::encode(&kernels().to_vec());
            let damaged = random.usize(..2 * payload.len());
            payload.get_mut(damaged).into_iter().for_each(|byte| *byte = random.u8(..));
            Request::ModulePart { is_first: random.u8(..8) > 0 }
        }
        7 => Request::Load { first: KernelId(a as u32) },
        8 => {
            let (kernel, buffers) = (KernelId(random.u32(..2)), vec![id, other, BufferId(c as u32)]);
            Request::Launch(Launch { kernel, items: d.min(1000), buffers, arguments: vec![], steps: c..d })
        }
        9 => Request::Snapshot { snapshot: d, chunks: vec![ChunkId { buffer: id, index: c as u32 }; b as usize % 3] },
        10 if random.u8(..20) == 0 => Request::Reset,
        _ => Request::Hash,
    };
    Call::with_payload(&request, payload.into())
}

#[test]
fn senseless_requests_get_errors_and_leave_the_worker_alive() {
    let (mut link, mut random, mut outcomes) = (spawn(false), Rng::with_seed(1), [0, 0]);
    for _ in 0..3000 {
        let call = random_call(&mut random);
        link.send(&call);
        if call.is_answered() {
            outcomes[usize::from(link.answer(PATIENCE).unwrap().unwrap().is_ok())] += 1;
        }
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
    link.send(&Call::new(&Request::Reset));
    assert_eq!(ask(&mut link, &Request::Hash), Ok(vec![]));
}
