//! The tolerances and rows of a run that chooses its own steps.

use blastema_diagnostics::{Problem, Problems};
use blastema_model::{Model, Operator, Role, Unit};

use crate::{Amount, Given, Interval, Options};

const RELATIVE_TOLERANCE: f64 = 1e-7;

/// Below this, rounding makes larger errors than the method does.
pub const FINEST_TOLERANCE: f64 = 1e-14;

/// How many intervals the rows have when nothing else says.
const INTERVALS: f64 = 1000.0;

/// Beyond this, the times of rows could not be told apart.
const MOST_ROWS: f64 = 1e12;

/// The solvers divide by tiny parts of the length, and multiply it by their weights.
const SHORTEST: f64 = 1e-200;
const LONGEST: f64 = 1e200;

#[derive(Clone, Debug)]
pub struct AdaptiveTiming {
    pub relative_tolerance: f64,
    /// Left to the solver if absent.
    pub absolute_tolerance: Option<f64>,
    pub rows_from: f64,
    pub rows_every: f64,
}

impl AdaptiveTiming {
    /// A step only spaces the rows. Nothing but the tolerances is checked unless these settings are `used`.
    pub(crate) fn of(
        options: &Options,
        unit: &Unit,
        [step, length]: [Option<f64>; 2],
        used: bool,
        problems: &mut Problems,
    ) -> Self {
        let mut tolerance = |given: &Option<Given<Amount>>, least: f64, below: f64| {
            let given = given.as_ref()?;
            problems.note(match given.value.number {
                _ if given.value.unit.is_some() => Err(given.origin.problem("it is a plain number, without a unit")),
                number if number < least => Err(given.origin.problem(format!("it must be at least {least:e}"))),
                number if number >= below => Err(given.origin.problem(format!("it must be less than {below}"))),
                number => Ok(number),
            })
        };
        let relative_tolerance =
            tolerance(&options.relative_tolerance, FINEST_TOLERANCE, 1.0).unwrap_or(RELATIVE_TOLERANCE);
        let absolute_tolerance = tolerance(&options.absolute_tolerance, 1e-100, f64::INFINITY);

        let every = match (&options.record.interval, step) {
            _ if !used => None,
            (Some(Interval::Time(every)), _) => problems.note(every.positive(unit)),
            (Some(Interval::Steps(steps)), Some(step)) => Some(steps.get() as f64 * step),
            (Some(Interval::Steps(_)), None) => {
                let problem = Problem::new("a granularity counts fixed steps, and the method `adaptive` has none");
                problems.push(problem.help("give the time between rows with --every"));
                None
            }
            (None, step) => step,
        };
        let length = length.filter(|length| *length > 0.0).unwrap_or(1.0);
        if used && !(SHORTEST..=LONGEST).contains(&length) {
            let message =
                format!("the method `adaptive` takes a length from {SHORTEST:e} to {LONGEST:e}, not {length:e}");
            problems.push(Problem::new(message).help("use another unit of time"));
        }
        let rows_every = every.unwrap_or(length / INTERVALS);
        if length / rows_every > MOST_ROWS {
            problems.push(Problem::new(format!("a row every {rows_every:?} is too many for a length of {length:?}")));
        }
        let rows_from = options.record.from.as_ref().and_then(|from| from.not_negative(unit).ok()).unwrap_or(0.0);
        Self { relative_tolerance, absolute_tolerance, rows_from, rows_every }
    }
}

/// Whether no fixed-step method can run the model.
pub(crate) fn needs_adaptive(model: &Model) -> bool {
    model.classes.iter().any(|class| {
        !class.events.is_empty()
            || class.variables.iter().any(|variable| variable.role == Role::Implicit)
            || class.expressions().any(|whole| whole.applies(|operator| operator == Operator::Past))
    })
}
