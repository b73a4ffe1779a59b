//! Measures for the adaptive method, whose solver computes them from its interpolant.

use blastema_model::{Expr, Gauge, Probe, Role, VariableId};

use super::Measure;
use crate::Timing;
use crate::draft::{Draft, Part, Subject};

impl Draft<'_> {
    /// Returns a variable that stands for the result of each window, and the gauge for the part's first place.
    pub(super) fn gauge(
        &mut self,
        measure: &Measure,
        subject: &Subject,
        part: &Part,
        timing: &Timing,
    ) -> Option<(Vec<VariableId>, Gauge)> {
        let (class, name, signal) = (part.slot.0, &measure.name, part.places[0].probe);
        let (threshold, windows) = (self.threshold(measure, subject, part), self.windows(measure, part, timing));
        let (threshold, (edges, period)) = (threshold?, windows?);
        let end = edges.get(1).cloned().unwrap_or(timing.length.unwrap_or(0.0).into());
        let frame = [threshold, edges[0].clone(), end, period.unwrap_or(0.0.into())].map(|value: Expr| Probe {
            variable: self.observer(class, format!("{name}.frame"), Role::Constant, value),
            ..signal
        });
        let windows = 1.max(edges.len() - 1);
        let results = (0..windows).map(|_| self.observer(class, name.clone(), Role::Constant, f64::NAN.into()));
        Some((results.collect(), Gauge { kind: measure.kind, signal, frame, windows }))
    }
}

/// The same gauge for another instance of its class.
pub(super) fn moved(gauge: Gauge, instance: u64) -> Gauge {
    let there = |probe| Probe { instance, ..probe };
    Gauge { signal: there(gauge.signal), frame: gauge.frame.map(there), ..gauge }
}
