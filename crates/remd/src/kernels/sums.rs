//! Sums over a replica's atoms, in an order that the number of atoms alone decides.

use blastema_kernel::Term;

use super::space::{Triple, dot};
use super::{Site, Sums, Writer};
use crate::layout::{Buffer, Property};

impl<'b> Writer<'b> {
    /// Adds up each of the terms, in plain order.
    pub(super) fn sum(&self, count: Term<'b>, terms: impl FnOnce(Term<'b>) -> Vec<Term<'b>>) -> Vec<Term<'b>> {
        let b = self.b;
        let locals: Vec<_> = (0..Sums::Sample.count()).map(|_| b.local_from(b.constant(0.0))).collect();
        let mut used = 0;
        b.count(0, count, |index| {
            let terms = terms(index);
            used = terms.len();
            terms.into_iter().zip(&locals).for_each(|(term, &local)| b.set(local, b.get(local) + term));
        });
        locals[..used].iter().map(|&local| b.get(local)).collect()
    }

    /// An atom's part in a mean by mass.
    pub(super) fn weighted(&self, atom: Term<'b>, vector: Triple<'b>) -> Triple<'b> {
        let fraction = self.property(Property::MassFraction, atom);
        vector.map(|along| along * fraction)
    }

    pub(super) fn total(&self, sums: Sums, replica: Term<'b>, which: i64) -> Term<'b> {
        self.load(Buffer::Totals, replica * sums.count() as i64 + which)
    }

    /// Each item takes every `chunks`th atom.
    pub(super) fn partial_sums(&self, sums: Sums) {
        let chunks = self.size(self.layout.chunks);
        let (replica, chunk) = (self.b.item() / chunks, self.b.item() % chunks);
        let partials = self.sum((self.atoms - chunk + chunks - 1) / chunks, |round| {
            let site = Site { replica, atom: round * chunks + chunk };
            let vector = |buffer| self.vector(buffer, site);
            match sums {
                Sums::Centre => self.weighted(site.atom, vector(Buffer::Positions)).to_vec(),
                Sums::Sample => {
                    let velocity = vector(Buffer::Velocities);
                    let twice_kinetic = dot(velocity, velocity) * self.property(Property::Mass, site.atom);
                    [&vector(Buffer::Shares)[..], &[twice_kinetic], &self.weighted(site.atom, velocity)].concat()
                }
                Sums::Fire => {
                    let (force, velocity) = (vector(Buffer::Forces), vector(Buffer::FireVelocities));
                    vec![dot(force, velocity), dot(velocity, velocity), dot(force, force)]
                }
            }
        });
        let buffer = if self.layout.chunks == 1 { Buffer::Totals } else { Buffer::Partials };
        for (partial, which) in partials.into_iter().zip(0..) {
            self.store(buffer, (replica * sums.count() as i64 + which) * chunks + chunk, partial);
        }
    }

    /// For `detail` sums of each replica.
    pub(super) fn totals(&self) {
        let (item, chunks) = (self.b.item(), self.size(self.layout.chunks));
        self.b.when(item.lt(self.detail * self.size(self.layout.replicas)), || {
            let total = self.sum(chunks, |chunk| vec![self.load(Buffer::Partials, item * chunks + chunk)]);
            self.store(Buffer::Totals, item, total[0]);
        });
    }
}
