//! Makes and tries one case after another, and ends at the first that fails.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use fastrand::Rng;

use crate::mutate::{mutate, saved_on_windows};
use crate::seeds::{self, Seed, copy_folder};
use crate::trial::Trial;
use crate::{Campaign, derived};

/// The marks on standard error around a case. The command prints no control character.
pub const BEGINS: &str = "\u{2}";
pub const ENDS: &str = "\u{3}";

/// The first cases of each kind are left sound, to show that its commands can succeed.
const CONTROLS: u64 = 4;

pub fn work(campaign: &Campaign, first: u64, scratch: &Path) -> io::Result<()> {
    // Even a panic that is caught is a finding.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(1);
    }));
    let more = campaign.seeds.iter().map(fs::canonicalize).collect::<io::Result<Vec<_>>>()?;
    let roots = seeds::own_folders().into_iter().chain([derived::make(&scratch.join("derived"))?]).chain(more);
    let mut kinds = seeds::by_kind(roots)?;
    kinds.retain(|kind, _| campaign.only.is_empty() || campaign.only.contains(kind));
    let kinds: Vec<_> = kinds.into_iter().collect();

    let mut copies = HashMap::<&Path, PathBuf>::new();
    for number in first..campaign.first + campaign.cases {
        let mut rng = Rng::with_seed(number);
        let (kind, seeds) = kinds.get(number as usize % kinds.len().max(1)).ok_or(io::Error::other("no seeds"))?;
        let [seed, donor] = [(); 2].map(|()| &seeds[rng.usize(..seeds.len())]);
        if !copies.contains_key(&*seed.folder) {
            let copy = PathBuf::from(format!("{first}-{}", copies.len()));
            copy_folder(&seed.folder, &scratch.join(&copy))?;
            copies.insert(&seed.folder, copy);
        }
        let copy = &copies[&*seed.folder];
        std::env::set_current_dir(scratch.join(copy))?;
        eprintln!("{BEGINS} {number} {kind} {}", copy.display());
        let is_control = number < CONTROLS * kinds.len() as u64;
        let bytes = if is_control { seed.bytes()? } else { mutate(&seed.bytes()?, &donor.bytes()?, &mut rng) };
        let is_accepted = try_case(seed, &bytes, &scratch.join("outputs"), &mut rng)?;
        eprintln!("{ENDS} {is_accepted}");
        seed.restore()?;
    }
    Ok(())
}

fn try_case(seed: &Seed, bytes: &[u8], outputs: &Path, rng: &mut Rng) -> io::Result<bool> {
    let trial = Trial::of(seed, outputs, rng)?;
    fs::write(&seed.file, bytes)?;
    let is_accepted = trial.run();
    if let Some(other) = saved_on_windows(bytes, rng).filter(|_| seed.is_text() && rng.u8(..4) == 0) {
        fs::write(&seed.file, other)?;
        if trial.run() != is_accepted {
            eprintln!("misread: a `{}` file fares otherwise when saved on Windows", seed.kind);
            std::process::exit(1);
        }
    }
    Ok(is_accepted)
}
