//! Samples, the tallies that the summary is made from, and exchanges between neighbouring rungs.

use blastema_kernel::{AtomicOp, Elementary, Term, Type, random};

use super::space::dot;
use super::{Purpose, Site, Sums, Writer};
use crate::layout::{Buffer, COUNTERS, Counter, HISTOGRAM_BINS, HISTOGRAM_LENGTH, OBSERVABLES, Observable, Thermal};

impl<'b> Writer<'b> {
    pub(super) fn counter(&self, replica: Term<'b>, counter: Counter) -> Term<'b> {
        replica * COUNTERS as i64 + counter as i64
    }

    /// The walker of this item, the first replica of its ladder, and its rung.
    fn standing(&self) -> [Term<'b>; 3] {
        let walker = self.b.item();
        [walker, walker - walker % self.rungs, self.load(Buffer::Counters, self.counter(walker, Counter::Rung))]
    }

    /// Counts from 1 after the equilibration, and is 0 or less until then.
    fn sample_number(&self) -> Term<'b> {
        (self.step - self.size(self.setup.dynamics.equilibration)) / self.size(self.setup.exchange.every)
    }

    /// Writes record number `detail`.
    pub(super) fn tally(&self) {
        let (b, setup, [walker, ladder, rung]) = (self.b, self.setup, self.standing());
        let [energy, sampled, virial, twice_kinetic, x, y, z] =
            [0, 1, 2, 3, 4, 5, 6].map(|which| self.total(Sums::Sample, walker, which));
        let mass: f64 = setup.system.kinds.iter().map(|&kind| setup.system.species[kind].mass).sum();
        let kinetic = (twice_kinetic - dot([x, y, z], [x, y, z]) * b.parameter(mass)) * 0.5;

        self.store(Buffer::Walkers, ladder + rung, walker);
        let record = (self.detail * self.size(self.layout.booked) + ladder + rung) * OBSERVABLES as i64;
        for (value, column) in [energy, sampled, virial, kinetic, walker - ladder].into_iter().zip(0..) {
            self.store(Buffer::Records, record + column, value);
        }

        b.when(self.sample_number().gt(0), || {
            let blocks = self.size(self.layout.blocks);
            let block = (self.sample_number() - 1) * blocks / self.size(setup.samples());
            let moments = (ladder + rung) * (blocks + 2);
            for (index, value) in [(moments, kinetic), (moments + 1, virial), (moments + 2 + block, energy)] {
                self.add_to(Buffer::Moments, index, value);
            }

            let bin = (sampled * self.thermal(Thermal::BinsPerEnergy, rung)).floor().min(1e18).max(-1e18);
            let (bin, histogram) = (bin.convert(Type::I64), rung * HISTOGRAM_LENGTH as i64);
            let (memory, bins) = (self.memory(Buffer::Histograms), HISTOGRAM_BINS as i64);
            b.atomic(AtomicOp::Add, memory, histogram + (bin & (bins - 1)), 1);
            b.atomic(AtomicOp::Min, memory, histogram + bins, bin);
            b.atomic(AtomicOp::Max, memory, histogram + bins + 1, bin);

            let heading = self.load(Buffer::Counters, self.counter(walker, Counter::Heading));
            let (at_bottom, at_top) = (rung.equals(0), rung.equals(self.rungs - 1));
            let returned = (at_bottom & heading.equals(2)).convert(Type::I64);
            self.add_to(Buffer::Counters, self.counter(walker, Counter::RoundTrips), returned);
            let turned = (at_top & heading.equals(1)).select(rung.like(2), heading);
            self.store(Buffer::Counters, self.counter(walker, Counter::Heading), (!at_bottom).select(turned, 1));
        });
    }

    /// Even and odd pairs take turns. Both walkers of a pair come to the same decision, each for itself.
    pub(super) fn exchange(&self) {
        let (b, [walker, ladder, rung]) = (self.b, self.standing());
        let is_lower = ((rung + self.sample_number()) & 1).equals(1);
        let other = is_lower.select(rung + 1, rung - 1);
        let rescale = b.local_from(b.constant(1.0));
        b.when(other.ge(0) & other.lt(self.rungs), || {
            let (partner, lower) = (self.load(Buffer::Walkers, ladder + other), ladder + rung.min(other));
            let energy = |walker| self.total(Sums::Sample, walker, Observable::Sampled as i64);
            let beta = |rung| self.thermal(Thermal::Beta, rung);
            let exponent = (beta(rung) - beta(other)) * (energy(walker) - energy(partner));
            let site = Site { replica: lower - self.booked(lower.like(0)), atom: lower.like(0) };
            let [word, ..] = self.random_words(Purpose::Exchange, self.step, site);
            let accepted = random::uniform(word).lt(b.call(Elementary::Exp, &[exponent]));
            b.when(accepted, || {
                self.store(Buffer::Counters, self.counter(walker, Counter::Rung), other);
                b.set(rescale, (beta(rung) / beta(other)).sqrt());
            });
            b.when(is_lower & self.sample_number().gt(0), || {
                self.add_to(Buffer::Counters, self.counter(lower, Counter::Attempted), lower.like(1));
                self.add_to(Buffer::Counters, self.counter(lower, Counter::Accepted), accepted.convert(Type::I64));
            });
        });
        self.store(Buffer::Rescales, walker, b.get(rescale));
    }

    pub(super) fn rescale(&self) {
        self.for_atom(|site| {
            let factor = self.load(Buffer::Rescales, self.booked(site.replica));
            let velocity = self.vector(Buffer::Velocities, site).map(|along| along * factor);
            self.set_vector(Buffer::Velocities, site, velocity);
        });
    }
}
