//! A cut cable and a discovered spare, on a network of namespaces.
//!
//! Each machine is a thread in a network namespace of its own, which the threads and processes that it starts
//! inherit. None of them touches the real network, and all vanish with this process.

use std::process::Command;
use std::sync::mpsc;
use std::thread;

use blastema_remote::ClientCredentials;
use blastema_virtual::Options;
use rustix::thread::{UnshareFlags, gettid, unshare_unsafe};
use tempfile::TempDir;

use crate::servers::{Running, new_credentials};
use crate::support::{SHORT_SILENCE, eventually, is_gone, local, run_with};

fn ip(words: &str) {
    let status = Command::new("ip").args(words.split(' ')).status().expect("this test needs iproute2");
    assert!(status.success(), "ip {words}");
}

fn enter_new_network() {
    // SAFETY: only unsharing the table of file descriptors could harm other threads.
    unsafe { unshare_unsafe(UnshareFlags::NEWNET) }.expect("this test needs root");
    ip("link set lo up");
}

/// Starts an announced server at 10.71.0.`number`, on a cable to the calling thread's switch.
fn machine(number: u8, credentials: &TempDir) -> Running {
    let switch = gettid().as_raw_nonzero();
    let start = || {
        enter_new_network();
        ip(&format!("link add name eth0 type veth peer name cable{number} netns {switch}"));
        ip(&format!("address add 10.71.0.{number}/24 dev eth0"));
        ip("link set eth0 up");
    };
    let ((wired, is_wired), (plugged, is_plugged)) = (mpsc::channel(), mpsc::channel());
    thread::scope(|scope| {
        let server = scope.spawn(move || {
            start();
            wired.send(()).unwrap();
            is_plugged.recv().unwrap();
            Running::start(credentials, |options| {
                options.listen.set_ip([10, 71, 0, number].into());
                (options.announce, options.idle_limit) = (true, 2 * SHORT_SILENCE);
            })
        });
        is_wired.recv().unwrap();
        ip(&format!("link set cable{number} master switch up"));
        plugged.send(()).unwrap();
        server.join().unwrap()
    })
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_cut_link_is_survived_with_a_discovered_spare() {
    let client = || {
        enter_new_network();
        ip("link add name switch type bridge mcast_snooping 0");
        ip("address add 10.71.0.1/24 dev switch");
        ip("link set switch up");
        let (ours, theirs) = (new_credentials(), new_credentials());
        let [first, second, stranger] = [machine(2, &ours), machine(3, &ours), machine(4, &theirs)];
        let options = Options {
            workers: vec![first.endpoint(), second.endpoint()],
            credentials: Some(ClientCredentials::load(ours.path()).unwrap()),
            discover: true,
            silence: SHORT_SILENCE,
            ..local(2, 0, [])
        };
        let cutting = |cable: u8| {
            move |step| {
                if step == 60 {
                    ip(&format!("link set cable{cable} nomaster"));
                }
            }
        };

        // Neither a machine that is in use nor somebody else's will do.
        run_with(options.clone(), cutting(2)).stopped("silent for 2 s, and there is no spare");
        ip("link set cable2 master switch");

        let spare = machine(5, &ours);
        run_with(Options { discover: false, ..options.clone() }, cutting(3)).stopped("no spare");
        ip("link set cable3 master switch");

        let outcome = run_with(options, cutting(2));
        assert_eq!(outcome.survived(), [1, 1, 1]);
        assert!(
            outcome.log.contains("10.71.0.5") && outcome.log.contains("found on the local network"),
            "{}",
            outcome.log
        );
        assert_eq!((spare.workers().len(), stranger.workers().len()), (1, 0));
        // The machine that was cut off cleans up by itself.
        eventually(|| first.workers().into_iter().all(is_gone));
    };
    thread::spawn(client).join().unwrap();
}
