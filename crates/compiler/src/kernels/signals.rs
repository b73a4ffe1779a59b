//! Gives random draws their counters, and time series their place in memory.

use blastema_kernel::{Term, Type};
use blastema_model::{Distribution, SeriesId};

use super::writer::{Site, Writer};
use crate::layout::Region;
use crate::schedule::View;
use crate::signals::{Counter, draw, interpolate};

/// After the four stages of RK4.
const END_OF_STEP: i64 = 4;
const START_OF_RUN: i64 = 5;

impl<'b> Writer<'_, 'b> {
    /// `operands` are those of [`blastema_model::Operator::Random`].
    pub fn random(&mut self, site: &Site<'b>, law: Distribution, operands: &[Term<'b>]) -> Term<'b> {
        let (b, now) = (self.b, self.now);
        let stage = match now.view {
            View::Start => b.constant(START_OF_RUN),
            View::Stored => b.constant(0_i64),
            View::Staged => now.stage,
            View::Fresh => b.constant(END_OF_STEP),
        };
        let seed = b.parameter(self.generator.equations.model.settings.seed.unwrap_or(0).cast_signed());
        let (stream, instance) = (operands[0].convert(Type::I64), self.global_id(site));
        draw(law, [operands[1], operands[2]], Counter { seed, stream, instance, step: now.step, stage }, self.step_size)
    }

    pub fn series(&mut self, site: &Site<'b>, id: SeriesId, time: Term<'b>) -> Term<'b> {
        let generator = &mut *self.generator;
        let series = &generator.equations.model.series[id.index()];
        let place = *generator.series.entry(id).or_insert_with(|| {
            generator.layout.append(site.class, Region::Data, &[&series.times[..], &series.values].concat())
        });
        interpolate(time, series.times.len(), |index| self.load_from(place, index))
    }
}
