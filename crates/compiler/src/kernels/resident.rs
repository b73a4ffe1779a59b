//! Many steps of a small coupled model in one launch.
//!
//! A GPU takes longer to start a launch than to step a hundred cells. So they become one group, which keeps their
//! states in registers and passes what neighbours read through its own memory, between two barriers.

use std::collections::BTreeSet;

use blastema_device::KernelId;
use blastema_kernel::{Builder, MAX_GROUP_BYTES, Type};
use blastema_model::ClassId;

use super::Generator;
use super::cases::Case;
use super::step::STAGES;
use super::writer::Writer;
use crate::equations::Pass;
use crate::equations::graph::Column;
use crate::layout::Field;
use crate::plan::{Call, Resident};
use crate::schedule::Schedule;

/// One multiprocessor gives this many threads all the registers that they can use.
const MOST_INSTANCES: u64 = 256;
const LEAST_GROUP: u64 = 32;

impl Generator<'_> {
    /// `None` unless one small class does all the stepping, and needs neither histories nor published values.
    pub fn resident(&mut self, schedule: &Schedule) -> Option<Resident> {
        let (model, equations) = (self.equations.model, self.equations);
        let mut stepping = model.class_ids().filter(|&class| !equations.class(class).writes.is_empty());
        let class = stepping.next().filter(|_| stepping.next().is_none())?;
        let (described, crossing) = (model.class(class), self.crossing(class, schedule));
        let size = described.instances.clamp(LEAST_GROUP, MOST_INSTANCES).next_power_of_two();
        let suits = !schedule.loops
            && described.instances <= MOST_INSTANCES
            && crossing.len() as u64 * size * 8 <= MAX_GROUP_BYTES
            && schedule.segments.iter().all(|segment| segment.phases.is_empty())
            && equations.class(class).writes_in(Pass::Remember).next().is_none()
            && described.variables.iter().all(|variable| variable.only_in.is_none());
        suits.then(|| {
            let builder = Builder::with_groups(format!("{} steps", described.name), size as u32);
            let mut writer = Writer::new(self, &builder, class);
            writer.reside(class, schedule, &crossing, size as u32);
            let call = Call { kernel: KernelId(0), first: 0, items: size, buffers: writer.finish().0, stage: 0 };
            Resident { kernel: builder.finish(), call }
        })
    }

    /// The columns that a step both changes and reads from other instances.
    fn crossing(&self, class: ClassId, schedule: &Schedule) -> BTreeSet<Column> {
        let (equations, mut remote) = (self.equations.class(class), BTreeSet::new());
        for &pass in schedule.segments.iter().flat_map(|segment| &segment.passes) {
            let values = equations.writes_in(pass).map(|write| write.value);
            remote.extend(self.scheduler.needs(self.scheduler.view(pass), class, values).remote);
        }
        equations.writes.iter().map(|write| write.column).filter(|&column| remote.contains(&(class, column))).collect()
    }
}

impl Writer<'_, '_> {
    fn reside(&mut self, class: ClassId, schedule: &Schedule, crossing: &BTreeSet<Column>, size: u32) {
        let (b, given, failure) = (self.b, self.arguments, self.b.local(Type::I64));
        let passes: Vec<Pass> = schedule.segments.iter().flat_map(|segment| &segment.passes).copied().collect();
        let (read, written) = self.touched(class, Case::Any, &passes);
        let is_kept = |column: &&Column| matches!(column, Column::Value(_));

        let mut site = self.site_at(class, b.index_in_group());
        let exists = site.index.lt(self.size(self.generator.layout.slots(class).count));
        self.give_locals(&mut site, read.union(&written));
        b.when(exists, || {
            for (&column, &local) in site.locals.iter().filter(|(column, _)| is_kept(column)) {
                b.set(local, self.load(&site, Field::Column(column)));
            }
        });
        let arrays: Vec<_> = crossing.iter().map(|&column| (column, b.group_array(Type::F64, size))).collect();
        self.in_group = arrays.iter().map(|&(column, array)| ((class, column), (array, size))).collect();

        let reading = b.local_from(given.reading);
        b.count(given.step, given.end, |step| {
            for segment in &schedule.segments {
                let mut run = |stage| {
                    arrays.iter().for_each(|(column, array)| b.store(*array, site.index, b.get(site.locals[column])));
                    b.barrier();
                    let now = [step, b.get(reading), stage];
                    b.when(exists, || b.attempt(|| self.one_step(&mut site, segment, now, failure)));
                    b.barrier();
                };
                if segment.by_stage { b.count(0, i64::from(STAGES), run) } else { run(given.stage) }
            }
            b.set(reading, self.next_reading(b.get(reading)));
        });
        b.when(exists, || {
            for column in written.iter().filter(is_kept) {
                self.store(&site, Field::Column(*column), b.get(site.locals[column]));
            }
            self.report(&site, failure);
        });
    }
}
