//! Messages and progress on standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::{DeviceChoice, DeviceRequest, Event, Output, Outputs, Problems};

/// Unlike `eprintln!`, it carries on when standard error is closed.
pub fn say(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&message.to_string()));
}

/// Names come from files, and must not be able to command the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

pub fn report(severity: &str, problems: &Problems) {
    problems.0.iter().for_each(|problem| say(format_args!("{severity}: {problem}")));
}

/// Tells of a run as it goes. The bar is cleared when this is dropped.
pub struct Console {
    /// On every rank but the leader.
    silent: bool,
    ranks: usize,
    announces_device: bool,
    shows_bar: bool,
    bar: Option<ProgressBar>,
}

impl Console {
    pub fn for_run(device: &DeviceRequest, outputs: &Outputs) -> Self {
        let (announces_device, rows_go_to_stdout) =
            (device.choice == DeviceChoice::Auto, outputs.traces == Some(Output::Standard));
        // Rows on the same terminal would tear the bar, and they show the progress anyway.
        let shows_bar = io::stderr().is_terminal() && !(rows_go_to_stdout && io::stdout().is_terminal());
        let ranks = device.cluster.ranks.size() + device.cluster.more_devices.len();
        Self { silent: !device.cluster.ranks.leads(), ranks, announces_device, shows_bar, bar: None }
    }

    pub fn show(&mut self, event: Event) {
        match event {
            _ if self.silent => {}
            Event::Warning(problem) => {
                self.bar.iter().for_each(ProgressBar::finish_and_clear);
                say(format_args!("warning: {problem}"));
            }
            Event::Started { device, steps } => {
                if self.ranks > 1 {
                    say(format_args!("running on {} ranks, the first on {device}", self.ranks));
                } else if self.announces_device {
                    say(format_args!("running on {device}"));
                }
                let style = ProgressStyle::with_template("{wide_bar} {percent:>3}%  {eta} left");
                let bar = |style| ProgressBar::new(steps).with_style(style).with_finish(ProgressFinish::AndClear);
                self.bar = style.ok().filter(|_| self.shows_bar).map(bar);
            }
            Event::Progress { step } => self.bar.iter().for_each(|bar| bar.set_position(step)),
        }
    }
}
