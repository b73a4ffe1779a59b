//! Replica exchange with its rows in memory.

use std::path::Path;
use std::time::Instant;

use blastema_device::DeviceKind;
use blastema_diagnostics::Problems;
use blastema_remd::{Encoder, Setup};

use super::{RemdSummary, Run, own_files};
use crate::collector::{collect, room_for};
use crate::outputs::Targets;
use crate::source::{Source, TomlFile};
use crate::{Description, DeviceRequest, Error, Outputs, Table, Watcher};

/// The samples and the averages of a replica exchange.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RemdOutcome {
    /// A row at time 0 and before each exchange. In a row, the rung runs fastest, then the ladder, then the observable.
    pub rows: Table,
    /// Such as `energy` and `walker`.
    pub observables: Vec<String>,
    /// It has the ladders' number and their temperatures.
    pub summary: RemdSummary,
}

/// Runs a `remd` file, a description, or the one with the other's keys. The files that `[output]` names are written.
///
/// ```
/// use std::ops::ControlFlow;
///
/// let description = r#"
///     system = { lattice = "fcc", atoms = 4, density = 0.1 }
///     potential = { kind = "wca" }
///     dynamics = { step = 0.003, steps = 200 }
///     exchange = { temperatures = [1.0, 1.5], every = 100 }
/// "#;
/// let mut carry_on = |_: blastema::Event| ControlFlow::Continue(());
/// let outcome = blastema::run_remd(None, description.into(), Default::default(), &mut carry_on)?;
/// assert_eq!(outcome.rows.values.len(), 3 * outcome.observables.len() * 2);
/// assert_eq!(outcome.summary.report.temperatures[1].temperature, 1.5);
/// # Ok::<(), blastema::Error>(())
/// ```
pub fn run_remd(
    file: Option<&Path>,
    description: Description,
    request: DeviceRequest,
    watcher: Watcher,
) -> Result<RemdOutcome, Error> {
    let began = Instant::now();
    let source = Source::new(file.map(TomlFile::read).transpose()?.as_ref(), "", description)?;
    let mut setup = source.read(Setup::parse).map_err(|problems| source.locate_all(problems))?;
    setup.inputs = source.on_disk(setup.inputs);
    let (encoder, mut problems, no_outputs) = (Encoder::new(&setup), Problems::default(), Outputs::default());
    let files = if request.cluster.ranks.leads() { own_files(&encoder, &mut problems) } else { vec![] };
    let targets = Targets::new(&no_outputs, &mut problems);
    targets.check_distinct(&setup.inputs, &request, files.iter().map(|(_, destination)| destination), &mut problems);
    problems.or(())?;

    let observables: Vec<String> = encoder.observables().map(String::from).collect();
    let room = room_for(setup.samples() + 1, 0, observables.len() as u64 * setup.replicas())?;
    let fingerprint = Some(source.description.fingerprint());
    let run = Run { setup: &setup, encoder, files, began, writes_rows: true, fingerprint };
    let kernels = blastema_remd::kernels(&setup, DeviceKind::Cpu)?;
    let (rows, summary) = collect(room, &source, &setup.warnings, watcher, |listener| {
        request.on_each_rank(listener, |request, listener| run.as_rank(request, &kernels, listener))
    })?;
    Ok(RemdOutcome { rows, observables, summary })
}
