//! Minimisation by FIRE: dynamics that steers towards the force, speeds up while it runs downhill, and stops dead
//! when it does not. All masses count as equal. A replica that has converged stays put, whatever the others do.

use blastema_kernel::Term;

use super::space::{dot, scale_add};
use super::{Sums, Writer};
use crate::layout::{Buffer, FIRE_CONTROLS, Observable, Status};

/// In units of the potential's own time. The stiffest modes of a Lennard-Jones solid turn unstable at about 0.08.
const FIRST_STEP: f64 = 0.01;
const LONGEST_STEP: f64 = 0.06;
const FIRST_STEERING: f64 = 0.1;
const PATIENCE: f64 = 5.0;

#[derive(Clone, Copy)]
enum Control {
    Step,
    Steering,
    /// The iterations since the last one uphill.
    Run,
    /// The new velocity is this times the old one, plus `Pushed` times the force.
    Kept,
    Pushed,
}

impl<'b> Writer<'b> {
    fn control(&self, replica: Term<'b>, control: Control) -> Term<'b> {
        replica * FIRE_CONTROLS as i64 + control as i64
    }

    /// Before iteration number `detail`. The controls and velocities start as zeros.
    pub(super) fn fire_control(&self) {
        let (b, replica, potential) = (self.b, self.b.item(), &self.setup.potential);
        let [power, speed, force] = [0, 1, 2].map(|which| self.total(Sums::Fire, replica, which));
        let [step, steering, run] = [Control::Step, Control::Steering, Control::Run]
            .map(|control| self.load(Buffer::FireControls, self.control(replica, control)));
        let time = b.parameter(potential.length_scale() / potential.energy_scale().sqrt());
        let tolerance = self.setup.minimise.tolerance;
        let goes_on = force.gt(b.parameter(tolerance * tolerance * self.layout.atoms as f64));

        let (downhill, eager) = (power.gt(0.0), run.ge(PATIENCE));
        let next = downhill.select(eager.select((step * 1.1).min(time * LONGEST_STEP), step), step * 0.5);
        let next = goes_on.select(self.detail.equals(0).select(time * FIRST_STEP, next), 0.0);
        let steers = downhill & goes_on;
        for (control, value) in [
            (Control::Step, next),
            (Control::Steering, downhill.select(eager.select(steering * 0.99, steering), FIRST_STEERING)),
            (Control::Run, downhill.select(run + 1.0, 0.0)),
            (Control::Kept, steers.select(-steering + 1.0, 0.0)),
            (Control::Pushed, steers.select(steering * (speed / force).sqrt(), 0.0) + next),
        ] {
            self.store(Buffer::FireControls, self.control(replica, control), value);
        }
        b.when(goes_on, || self.raise(Status::Descending, self.tick));
    }

    pub(super) fn fire_move(&self) {
        self.unless_overflowed(|| {
            self.for_atom(|site| {
                let [step, kept, pushed] = [Control::Step, Control::Kept, Control::Pushed]
                    .map(|control| self.load(Buffer::FireControls, self.control(site.replica, control)));
                let coasting = self.vector(Buffer::FireVelocities, site).map(|along| along * kept);
                let velocity = scale_add(self.vector(Buffer::Forces, site), pushed, coasting);
                let longest = self.b.parameter(self.setup.longest_move() / 5.0);
                let brake = longest / (dot(velocity, velocity).sqrt() * step).max(longest);
                let velocity = velocity.map(|along| along * brake);
                self.set_vector(Buffer::FireVelocities, site, velocity);
                self.b.when(step.gt(0.0), || {
                    let shift = velocity.map(|along| along * step);
                    self.publish(site, self.displace(self.vector(Buffer::Positions, site), shift));
                });
            });
        });
    }

    /// Where a replica's lowest minimum is kept, and the energy that may beat it.
    fn contest(&self, replica: Term<'b>) -> (Term<'b>, Term<'b>) {
        (replica * (self.stride * 3 + 1), self.total(Sums::Sample, replica, Observable::Energy as i64))
    }

    pub(super) fn keep_lowest(&self) {
        self.for_atom(|site| {
            let (place, energy) = self.contest(site.replica);
            self.b.when(energy.lt(self.load(Buffer::Lowest, place)), || {
                for (along, axis) in self.vector(Buffer::Positions, site).into_iter().zip(0..) {
                    self.store(Buffer::Lowest, place + 1 + self.stride * axis + site.atom, along);
                }
            });
        });
    }

    pub(super) fn lower_energy(&self) {
        let (place, energy) = self.contest(self.b.item());
        self.store(Buffer::Lowest, place, energy.min(self.load(Buffer::Lowest, place)));
    }
}
