//! A mutation fuzzer for every reader and decoder. `docs/limits.md` says how to run it.
//!
//! A case is a sound file, the [seed](seeds), with a few [mutations](mutate), and the [commands](trial) that read it.
//! It follows from its number alone. Cases run in a [worker](worker) process, so that the [supervisor](supervisor)
//! outlives a panic, a stack overflow, a hang or a huge allocation, and can save the case that caused it.

mod derived;
mod messages;
mod mutate;
mod seeds;
mod supervisor;
mod trial;
mod worker;

use std::env;
use std::path::PathBuf;

/// Makes this process a worker: the first case, a space, and the scratch folder.
const WORK: &str = "FUZZ_WORK";

/// Without any variable of the environment, it is short and has the same cases every time.
struct Campaign {
    cases: u64,
    /// The number of the first case.
    first: u64,
    /// Folders with more seeds.
    seeds: Vec<PathBuf>,
    /// The kinds of seed to use, or none for all.
    only: Vec<String>,
    /// After so many seconds a case counts as a hang.
    patience: u64,
}

impl Campaign {
    fn of_environment() -> Self {
        let number = |name, usual| env::var(name).map_or(usual, |text| text.parse().expect(name));
        Self {
            cases: number("FUZZ_CASES", 690),
            first: number("FUZZ_FIRST", 0),
            seeds: env::var_os("FUZZ_SEEDS").map_or(vec![], |list| env::split_paths(&list).collect()),
            only: env::var("FUZZ_ONLY").map_or(vec![], |list| list.split(',').map(Into::into).collect()),
            patience: number("FUZZ_PATIENCE", 120),
        }
    }
}

#[test]
fn every_reader_survives_mutated_input() {
    let campaign = Campaign::of_environment();
    if let Some((first, scratch)) = env::var(WORK).unwrap_or_default().split_once(' ') {
        return worker::work(&campaign, first.parse().unwrap(), scratch.as_ref()).unwrap();
    }
    let supervisor::Outcome { tallies, causes } = supervisor::supervise(&campaign).unwrap();
    tallies.iter().for_each(|(kind, [accepted, all])| println!("{kind:<12}{all:>8} cases,{accepted:>8} accepted"));
    assert!(causes.is_empty(), "{causes:#?}");
    // A kind that is never accepted tests only its first check.
    assert!(tallies.values().all(|&[accepted, _]| accepted > 0));
    assert!(tallies.len() == seeds::KINDS || !campaign.only.is_empty());
}
