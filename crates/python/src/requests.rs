//! What the Python package passes in. Messages call each option what the command line calls it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::str::FromStr;

use blastema::{
    Amount, Attachments, Description, DeviceRequest, Devices, Equation, Formula, Given, Interval, Options, Problem,
    Record, Run, Safeguards, Site, Values, method_named, precision_named,
};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::supervisor::Reporter;

/// A copy of a NumPy array, which Python may then change as it likes.
struct Numbers(Vec<f64>);

impl FromPyObject<'_, '_> for Numbers {
    type Error = PyErr;

    fn extract(array: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(array.extract::<PyReadonlyArray1<f64>>()?.as_array().to_vec()))
    }
}

#[derive(FromPyObject)]
pub struct Launcher(PathBuf, Vec<OsString>);

impl From<Launcher> for blastema::cli::Launcher {
    fn from(Launcher(program, arguments): Launcher) -> Self {
        Self { program, arguments }
    }
}

#[derive(FromPyObject)]
pub struct Described(String, BTreeMap<String, Vec<u8>>);

impl From<Described> for Description {
    fn from(Described(keys, files): Described) -> Self {
        Self { keys, attachments: Attachments(files.into_iter().map(|(name, bytes)| (name, bytes.into())).collect()) }
    }
}

/// Numbers come as the text that reads back to their bits.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct RunOptions {
    times: Option<Numbers>,
    /// Names with a quantity or an expression.
    set: Vec<(String, String)>,
    /// Names with a shape, which is empty for one number, the numbers and their unit.
    arrays: Vec<(String, Vec<u64>, Numbers, Option<String>)>,
    record: Option<Vec<String>>,
    length: Option<String>,
    step: Option<String>,
    method: Option<String>,
    rtol: Option<String>,
    atol: Option<String>,
    tables: Option<bool>,
    precision: Option<String>,
    seed: Option<u64>,
    every: Option<String>,
    record_from: Option<String>,
    all_cells: bool,
    cells: Option<Vec<u64>>,
    points: Option<Vec<Vec<String>>>,
    save_state: bool,
    description: Described,
}

fn read<T>(label: &str, text: &str, parse: impl Fn(&str) -> Result<T, Problem>) -> Result<Given<T>, Problem> {
    let origin = Given::option(label, ()).origin;
    parse(text).map_err(|problem| origin.blame(problem)).map(|value| Given { value, origin })
}

fn optional<T>(
    label: &str,
    text: Option<String>,
    parse: fn(&str) -> Result<T, Problem>,
) -> Result<Option<Given<T>>, Problem> {
    text.map(|text| read(label, &text, parse)).transpose()
}

impl RunOptions {
    pub fn into_run(self, device: DeviceRequest) -> Result<Run, Problem> {
        let (mut set, mut values) = (Vec::new(), Vec::new());
        for (name, text) in self.set {
            match read(&format!("--set {name}"), &text, Formula::from_str)? {
                Given { value: Formula::Amount(amount), .. } => values.push(Values::shared(name, amount)),
                formula => set.push(Equation { name, formula }),
            }
        }
        values.extend(self.arrays.into_iter().map(|(name, shape, Numbers(numbers), unit)| Values {
            name,
            shape,
            numbers,
            unit,
        }));

        let point = |point: Vec<String>| {
            let coordinates = point.iter().map(|text| Ok(read("`points`", text, Amount::from_str)?.value));
            Ok(Given::option("`points`", Site::Point(coordinates.collect::<Result<_, Problem>>()?)))
        };
        let points =
            self.points.map(|points| points.into_iter().map(point).collect::<Result<_, Problem>>()).transpose()?;
        let cells =
            self.cells.map(|cells| cells.into_iter().map(|cell| Given::option("`cells`", Site::Cell(cell))).collect());
        let traces = self.record.as_ref().map(|names| !names.is_empty());
        let record = Record {
            variables: self.record.into_iter().flatten().map(|name| Given::option("--record", name)).collect(),
            interval: optional("--every", self.every, Amount::from_str)?.map(Interval::Time),
            from: optional("`record_from`", self.record_from, Amount::from_str)?,
            sites: points.or(cells),
            ..Record::default()
        };
        let options = Options {
            length: optional("--length", self.length, Amount::from_str)?,
            step: optional("--step", self.step, Amount::from_str)?,
            method: optional("--method", self.method, method_named)?,
            relative_tolerance: optional("--rtol", self.rtol, Amount::from_str)?,
            absolute_tolerance: optional("--atol", self.atol, Amount::from_str)?,
            tables: self.tables.map(|tables| Given::option("--tables", tables)),
            precision: optional("--precision", self.precision, precision_named)?,
            seed: self.seed,
            set,
            values,
            record,
            keep_state: self.save_state,
            ..Options::default()
        };
        let (times, description) = (self.times.map(|times| times.0), self.description.into());
        Ok(Run { options, times, description, traces, all_cells: self.all_cells, device })
    }
}

#[derive(FromPyObject)]
pub struct DeviceOptions(String, Option<NonZeroUsize>, Option<FaultOptions>);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct FaultOptions {
    redundancy: Option<u64>,
    spares: Option<u64>,
    servers: Option<String>,
    spare_servers: Option<String>,
    discover: bool,
    allow_degraded: bool,
    credentials: Option<PathBuf>,
    checkpoint: Option<PathBuf>,
    resume: bool,
    checkpoint_every: Option<NonZeroU64>,
    inject: Vec<String>,
    launcher: Launcher,
}

impl DeviceOptions {
    /// The request without the options for faults, and those.
    pub fn split(self) -> Result<(DeviceRequest, Option<FaultOptions>), Problem> {
        let Self(devices, threads, faults) = self;
        let devices = read("--device", &devices, Devices::from_str)?.value;
        Ok((DeviceRequest { threads, ..devices.request(Default::default()) }, faults))
    }
}

impl FaultOptions {
    pub fn add_to(self, request: &mut DeviceRequest, reporter: &Reporter) -> Result<(), Problem> {
        let count = |count: u64| count.try_into().unwrap_or(u8::MAX);
        let inject = self.inject.iter().map(|text| Ok(read("--inject", text, str::parse)?.value));
        let safeguards = Safeguards {
            redundancy: self.redundancy.map(count),
            spares: self.spares.map(count),
            servers: optional("--servers", self.servers, str::parse)?.map(|given| given.value),
            spare_servers: optional("--spare-servers", self.spare_servers, str::parse)?.map(|given| given.value),
            discover: self.discover,
            allow_degraded: self.allow_degraded,
            credentials: self.credentials,
            checkpoint: self.checkpoint,
            resume: self.resume,
            checkpoint_every: self.checkpoint_every,
            inject: inject.collect::<Result<_, Problem>>()?,
        };
        reporter.warn_of(&safeguards.check()?);
        let protection = safeguards.protection(blastema::cli::Launcher::from(self.launcher).worker(), reporter.log());
        let checkpoints = safeguards.checkpoints(Default::default());
        checkpoints.iter().for_each(|checkpoints| reporter.stop_through(checkpoints.interrupted.clone()));
        (request.protection, request.checkpoints) = (protection, checkpoints);
        Ok(())
    }
}
