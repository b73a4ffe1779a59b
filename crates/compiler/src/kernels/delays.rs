//! Delay histories: a ring with one sample for each step.
//!
//! A query takes the nearest sample, and the later of two equally near. It needs the samples' own times, because
//! RK4's mid-step queries sit on ties that only the rounding of those times decides. A clock that counts its steps
//! can compute them again; under any other they have a ring too.

use blastema_kernel::{Term, Type};
use blastema_model::VariableId;

use super::writer::{Site, Writer};
use crate::layout::Field;

impl<'b> Writer<'_, 'b> {
    /// Appends a sample of a variable, or its time if there is no variable.
    pub fn remember(&mut self, site: &Site<'b>, variable: Option<VariableId>, value: Term<'b>) {
        if variable.is_none() && !self.generator.layout.keeps_times() {
            return;
        }
        let (place, index) =
            (self.generator.layout.place(site.class, Field::History(variable)), self.sample(site, None));
        self.store_to(place, index, value);
    }

    /// The variable at `lag` before the present time, or NaN if that is further back than its history may reach.
    pub fn delayed(&mut self, site: &Site<'b>, variable: VariableId, lag: Term<'b>) -> Term<'b> {
        let (b, now) = (self.b, self.now);
        let limit = self.generator.equations.model.class(site.class).variable(variable).max_delay;
        let (limit, query) = (b.parameter(limit.unwrap_or(0.0)), now.time - lag);
        let newest = self.recall(site, None, b.constant(0_i64));
        let expired = |time: Term<'b>| (time + limit).lt(newest);

        // Ages count steps back from the newest sample. The clamp also turns a NaN into 0.
        let oldest = now.step.min(self.size(self.generator.layout.history_samples(site.class) - 2));
        let age = ((newest - query) / self.step_size).max(0.0).min(oldest.convert(Type::F64)).convert(Type::I64);
        let later = expired(self.recall(site, None, age)).select((age - 1).max(0), age);
        let earlier = later + 1;
        let (later_time, earlier_time) = (self.recall(site, None, later), self.recall(site, None, earlier));

        let has_earlier = earlier.le(now.step) & !expired(earlier_time);
        let nearest = (has_earlier & (query - earlier_time).lt(later_time - query)).select(earlier, later);
        let in_reach = query.ge(has_earlier.select(b.constant(f64::NEG_INFINITY), later_time.min(now.horizon - limit)));
        in_reach.select(self.recall(site, Some(variable), nearest), f64::NAN)
    }

    fn recall(&mut self, site: &Site<'b>, variable: Option<VariableId>, age: Term<'b>) -> Term<'b> {
        if variable.is_none() && !self.generator.layout.keeps_times() {
            return (self.now.step - age).convert(Type::F64) * self.step_size;
        }
        let place = self.generator.layout.place(site.class, Field::History(variable));
        self.load_from(place, self.sample(site, Some(age)))
    }

    /// Where in a ring the instance's sample of some age, or its newest, lies.
    fn sample(&self, site: &Site<'b>, age: Option<Term<'b>>) -> Term<'b> {
        let samples = self.size(self.generator.layout.history_samples(site.class));
        let mut slot = self.now.step % samples;
        if let Some(age) = age {
            slot = slot.lt(age).select(slot + samples, slot) - age;
        }
        slot * self.size(self.generator.layout.slots(site.class).count) + site.index
    }
}
