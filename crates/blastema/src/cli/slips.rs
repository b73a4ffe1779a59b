//! Calls that newcomers make by mistake, answered with the one that they meant.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::Path;

use blastema_experiment::{Experiment, Layout};
use blastema_remd::Setup;
use clap::error::{ContextKind, ContextValue, ErrorKind};

use super::console::say;
use crate::{Output, Outputs, Problem};

/// For `blastema FILE` and `blastema new FOLDER`.
pub fn suggest_command(mut reply: clap::Error, arguments: &[OsString]) -> clap::Error {
    let tip = match (reply.kind(), arguments) {
        (ErrorKind::InvalidSubcommand, [file, ..]) if Path::new(file).is_file() => {
            format!("to run this file, say `{}`", running(file.as_ref()))
        }
        (ErrorKind::InvalidValue, [command, folder]) if command == "new" => {
            format!("for a folder of this name, say `blastema new cell {}`", folder.display())
        }
        _ => return reply,
    };
    reply.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    reply
}

pub fn before_run(file: &Path, outputs: &Outputs, leads: bool) -> Result<(), Problem> {
    let Some(experiment) = experiment_in(file) else {
        return if Setup::recognises(file) { Err(other_command(file, "a file for replica exchange")) } else { Ok(()) };
    };
    let record = &experiment.options.record;
    let prints_by_default = outputs.traces_by_default && outputs.traces == Some(Output::Standard);
    let is_whole_tissue =
        matches!(experiment.layout, Layout::Tissue(_)) && record.sites.is_none() && experiment.electrodes.is_empty();
    if prints_by_default && record.file.is_none() && is_whole_tissue && io::stdout().is_terminal() {
        return Err(Problem::new("every cell of the tissue would be printed on the terminal")
            .help("add `-o wave.zarr` for a file, `--report wave.html` for pictures, or `-o -` to print them"));
    }
    let drops_measures = !experiment.measures.is_empty() && outputs.measures.is_none() && outputs.report.is_none();
    if drops_measures && leads && io::stderr().is_terminal() {
        say("note: the experiment's measures are written only with --measures or --report");
    }
    Ok(())
}

pub fn before_remd(file: &Path) -> Result<(), Problem> {
    match experiment_in(file) {
        Some(_) if !Setup::recognises(file) => Err(other_command(file, "an experiment on a model")),
        _ => Ok(()),
    }
}

pub fn before_plot(file: &Path) -> Result<(), Problem> {
    if is_toml(file) {
        return Err(Problem::new(format!("`{}` is the input of a run, not its result", file.display()))
            .help(format!("first `{} -o result.csv`, then `blastema plot result.csv`", running(file))));
    }
    Ok(())
}

fn other_command(file: &Path, kind: &str) -> Problem {
    Problem::new(format!("`{}` is {kind}", file.display())).help(format!("use `{}`", running(file)))
}

fn running(file: &Path) -> String {
    format!("blastema {} {}", if Setup::recognises(file) { "remd" } else { "run" }, file.display())
}

fn is_toml(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// The run reports its problems. A pipe is left alone, since it can be read only once.
fn experiment_in(file: &Path) -> Option<Experiment> {
    (is_toml(file) && file.is_file()).then(|| Experiment::read(file).0).filter(|experiment| experiment.model.is_some())
}
