//! Forces from all pairs, and from the wall.

use blastema_kernel::Term;

use super::pairs::{Atom, PairResult, PairSums};
use super::space::{Triple, dot, minus, scale_add};
use super::{Cause, Site, Sums, Writer};
use crate::layout::Buffer;

impl<'b> Writer<'b> {
    pub(super) fn kind(&self, buffer: Buffer, index: Term<'b>) -> Option<Term<'b>> {
        (self.setup.potential.species() > 1).then(|| self.load(buffer, index))
    }

    /// Padding stands in for the last atom, so that its lanes meet nothing that a real one does not.
    pub(super) fn clamped(&self, site: Site<'b>) -> Site<'b> {
        Site { atom: site.atom.min(self.atoms - 1), ..site }
    }

    pub(super) fn all_forces(&self, measures: bool) {
        let site = self.site();
        let atom = |atom: Term<'b>| Atom {
            position: self.vector(Buffer::Positions, Site { atom, ..site }),
            kind: self.kind(Buffer::Kinds, atom),
            identity: atom,
        };
        let own = atom(self.clamped(site).atom);
        let sums = PairSums::new(self, own, self.atoms, measures);
        sums.visit(true, atom);
        let result = sums.finish();
        self.b.when(site.atom.lt(self.atoms), || self.deliver(site, own.position, result));
    }

    /// Stores an atom's results, with the wall's part if `detail` is set.
    pub(super) fn deliver(&self, site: Site<'b>, position: Triple<'b>, result: PairResult<'b>) {
        self.fail_if(result.overflowed, Cause::Pair, self.step, site);
        let store = |force, wall: Option<Term<'b>>| {
            self.set_vector(Buffer::Forces, site, force);
            if let Some([energy, sampled, virial]) = result.shares {
                let [energy, sampled] = [energy, sampled].map(|energy| wall.map_or(energy, |wall| energy + wall));
                self.set_vector(Buffer::Shares, site, [energy, sampled, virial]);
            }
        };
        if self.setup.system.wall.is_none() {
            return store(result.force, None);
        }
        let walled = || {
            let centre = [0, 1, 2].map(|axis| self.total(Sums::Centre, site.replica, axis));
            let (force, energy) = self.confine(result.force, position, centre);
            store(force, energy);
        };
        self.b.branch(self.detail.differs(0), walled, || store(result.force, None));
    }

    /// Adds the wall's force, and gives its energy.
    ///
    /// The wall follows the centre of mass. Its recoil would accelerate all atoms alike, which changes nothing that
    /// is measured about that centre, so it is left out.
    pub(super) fn confine(
        &self,
        force: Triple<'b>,
        position: Triple<'b>,
        centre: Triple<'b>,
    ) -> (Triple<'b>, Option<Term<'b>>) {
        let Some(wall) = self.setup.system.wall else { return (force, None) };
        let (radius, stiffness) = (self.b.parameter(wall.radius), self.b.parameter(wall.stiffness));
        let outward = minus(position, centre);
        let [pull, energy] = self.attempted(|| {
            let distance = dot(outward, outward).sqrt().max(radius);
            let excess = distance - radius;
            [-(stiffness * excess) / distance, stiffness * excess * excess * 0.5]
        });
        (scale_add(outward, pull, force), Some(energy))
    }
}
