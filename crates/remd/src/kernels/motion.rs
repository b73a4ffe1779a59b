//! BAOAB Langevin dynamics, which without friction is velocity Verlet.
//!
//! A step is a half kick, half a drift, the friction and noise, half a drift, new forces and a half kick. The two
//! ways to run it, on chip and launch by launch, share all their arithmetic.

use std::array::from_fn;

use blastema_kernel::{Elementary, Local, Term, Type, random};

use super::pairs::{Atom, PairSums};
use super::space::{Triple, dot, minus, scale_add};
use super::{Cause, Purpose, Site, Sums, Writer};
use crate::layout::{Buffer, Counter, Property, Thermal};

/// The bits of `detail` in a move: finish the step before, and start the next.
pub const CLOSE: i64 = 1;
pub const OPEN: i64 = 2;

impl<'b> Writer<'b> {
    fn normals(&self, purpose: Purpose, step: Term<'b>, site: Site<'b>) -> Triple<'b> {
        let words = self.random_words(purpose, step, site);
        self.attempted(|| {
            let ([x, y], [z, _]) = (random::normals(words[0], words[1]), random::normals(words[2], words[3]));
            [x, y, z]
        })
    }

    /// √(kT/m)
    fn thermal_speed(&self, site: Site<'b>) -> Term<'b> {
        let rung = self.load(Buffer::Counters, self.counter(self.booked(site.replica), Counter::Rung));
        self.thermal(Thermal::Speed, rung) * self.property(Property::InverseRootMass, site.atom)
    }

    pub(super) fn draw_velocities(&self) {
        self.for_atom(|site| {
            let speed = self.thermal_speed(site);
            let velocity = self.normals(Purpose::Velocities, self.step, site).map(|normal| normal * speed);
            self.set_vector(Buffer::Velocities, site, velocity);
        });
    }

    pub(super) fn stop_drift(&self) {
        self.for_atom(|site| {
            let drift = [4, 5, 6].map(|sum| self.total(Sums::Sample, site.replica, sum));
            self.set_vector(Buffer::Velocities, site, minus(self.vector(Buffer::Velocities, site), drift));
        });
    }

    /// The middle of a step: the new position and velocity, and whether the atom has blown up. Then it stays where
    /// it was, so positions are always finite and near where they were sorted.
    fn drift(
        &self,
        site: Site<'b>,
        step: Term<'b>,
        speed: Term<'b>,
        [position, before]: [Triple<'b>; 2],
    ) -> ([Triple<'b>; 2], Term<'b>) {
        let (b, dynamics) = (self.b, &self.setup.dynamics);
        let after = dynamics.damping_time.map_or(before, |time| {
            let kept = Elementary::Exp.evaluate(&[-dynamics.step / time]);
            let spread = speed * b.parameter((-Elementary::Expm1.evaluate(&[-2.0 * dynamics.step / time])).sqrt());
            let kept = b.parameter(kept);
            scale_add(self.normals(Purpose::Noise, step, site), spread, before.map(|along| along * kept))
        });
        let (half_step, longest) = (b.parameter(dynamics.step / 2.0), self.setup.longest_move());
        let shift: Triple = from_fn(|axis| (before[axis] + after[axis]) * half_step);
        let is_sound = dot(shift, shift).lt(b.parameter(longest * longest));
        ([self.displace(position, shift.map(|along| is_sound.select(along, 0.0))), after], !is_sound)
    }

    pub(super) fn displace(&self, position: Triple<'b>, shift: Triple<'b>) -> Triple<'b> {
        let moved = from_fn(|axis| position[axis] + shift[axis]);
        self.cell.map_or(moved, |cell| cell.wrap(moved))
    }

    pub(super) fn move_atoms(&self) {
        let b = self.b;
        self.unless_overflowed(|| {
            self.for_atom(|site| {
                let [velocity, force] = [Buffer::Velocities, Buffer::Forces].map(|buffer| self.vector(buffer, site));
                let kick = self.property(Property::HalfStepOverMass, site.atom);
                let (closed, closes) = (scale_add(force, kick, velocity), (self.detail & CLOSE).differs(0));
                let velocity = from_fn(|axis| closes.select(closed[axis], velocity[axis]));
                let open = || {
                    let motion = [self.vector(Buffer::Positions, site), scale_add(force, kick, velocity)];
                    let ([position, velocity], failed) = self.drift(site, self.step, self.thermal_speed(site), motion);
                    self.fail_if(failed, Cause::Move, self.step, site);
                    self.set_vector(Buffer::Velocities, site, velocity);
                    self.publish(site, position);
                };
                b.branch((self.detail & OPEN).differs(0), open, || self.set_vector(Buffer::Velocities, site, velocity));
            });
        });
    }

    /// `detail` whole steps, in which only positions leave the registers. A group holds `together` replicas.
    pub(super) fn on_chip(&self, together: u64, group_size: u64) {
        let (b, lane) = (self.b, self.b.index_in_group());
        let shared = [(); 3].map(|()| b.group_array(Type::F64, group_size as u32));
        let member = self.cluster_start(lane) / self.stride;
        let (first, replica) = (member * self.stride, b.group_index() * together as i64 + member);
        let is_busy = member.lt(together as i64) & replica.lt(self.size(self.layout.replicas));
        let site = Site { replica, atom: lane - first };
        let (own, is_real) = (self.clamped(site), is_busy & site.atom.lt(self.atoms));

        let vectors = [Buffer::Positions, Buffer::Velocities, Buffer::Forces];
        let locals = vectors.map(|_| [Type::F64; 3].map(|ty| b.local(ty)));
        let ([position, velocity, force], [kick, speed]) = (locals, [Type::F64; 2].map(|ty| b.local(ty)));
        let get = |locals: [Local; 3]| locals.map(|local| b.get(local));
        let set = |locals: [Local; 3], values: Triple<'b>| (0..3).for_each(|axis| b.set(locals[axis], values[axis]));
        b.when(is_busy, || {
            (0..3).for_each(|k| set(locals[k], self.vector(vectors[k], own)));
            b.set(kick, self.property(Property::HalfStepOverMass, own.atom));
            b.set(speed, self.thermal_speed(own));
        });

        b.count(self.step, self.step + self.detail, |step| {
            b.when(is_busy, || {
                let motion = [get(position), scale_add(get(force), b.get(kick), get(velocity))];
                let ([moved, after], failed) = self.drift(own, step, b.get(speed), motion);
                self.fail_if(failed, Cause::Move, step, own);
                set(position, moved);
                set(velocity, after);
                (0..3).for_each(|axis| b.store(shared[axis], lane, moved[axis]));
            });
            b.barrier();
            b.when(is_busy, || {
                let position_of = |atom: Term<'b>| shared.map(|array| b.load(array, first + atom));
                let atom = |atom, position| Atom { position, kind: self.kind(Buffer::Kinds, atom), identity: atom };
                let sums = PairSums::new(self, atom(own.atom, get(position)), self.atoms, false);
                sums.visit(true, |other| atom(other, position_of(other)));
                let result = sums.finish();
                self.fail_if(result.overflowed, Cause::Pair, step + 1, own);
                set(force, result.force);
                if self.setup.system.wall.is_some() {
                    let centre = self.sum(self.atoms, |atom| self.weighted(atom, position_of(atom)).to_vec());
                    set(force, self.confine(result.force, get(position), from_fn(|axis| centre[axis])).0);
                }
                set(velocity, scale_add(get(force), b.get(kick), get(velocity)));
            });
            b.barrier();
        });
        b.when(is_real, || (0..3).for_each(|k| self.set_vector(vectors[k], site, get(locals[k]))));
    }
}
