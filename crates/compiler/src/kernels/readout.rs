//! The kernels that compute what is recorded. Stepping never stores a value just because it is an output, unless
//! the value is held.

use std::collections::{BTreeMap, BTreeSet};

use blastema_device::{BufferId, BufferRole, BufferSpec};
use blastema_kernel::Type;
use blastema_model::{ClassId, Probe, VariableId};

use super::Generator;
use crate::Request;
use crate::layout::Region;
use crate::plan::{Action, Call, Readout};
use crate::schedule::View;

/// The output buffer has room for this many rows between reads, within the limit below.
const BUFFERED_ROWS: u64 = 4096;
const BUFFERED_VALUES: u64 = 1 << 19;

pub struct Outputs {
    pub publish: Vec<Action>,
    pub readouts: Vec<Readout>,
    pub probes: Vec<(Probe, Option<u64>)>,
    pub row_length: u64,
    pub buffer: BufferId,
}

impl Generator<'_> {
    pub fn readouts(&mut self, request: &Request) -> Outputs {
        let mut wanted: BTreeMap<ClassId, (BTreeSet<VariableId>, BTreeSet<u64>)> = BTreeMap::new();
        request.outputs().for_each(|(class, variable)| wanted.entry(class).or_default().0.extend([variable]));
        let slot = |probe: &Probe| self.layout.slots(probe.class).owned_slot(probe.instance);
        let slots: Vec<Option<u64>> = request.probes.iter().map(slot).collect();
        for (probe, &slot) in request.probes.iter().zip(&slots) {
            wanted.entry(probe.class).or_default().1.extend(slot);
        }

        // Rows wait here across steps, so this is state.
        let buffer = self
            .layout
            .add_buffer("outputs".into(), BufferSpec { element: Type::F64, length: 1, role: BufferRole::State });
        let (mut published, mut readouts, mut blocks) = (BTreeSet::new(), Vec::new(), BTreeMap::new());
        let (mut row_length, mut whole_class, mut one_instance) = (0, 0_u64, 1);
        for (class, (variables, instances)) in wanted {
            let (variables, instances): (Vec<_>, Vec<_>) =
                (variables.into_iter().collect(), instances.into_iter().collect());
            let roots = variables.iter().map(|&variable| self.equations.value(class, variable));
            published.extend(self.scheduler.needs(View::Stored, class, roots).published);
            let call = Call { items: instances.len() as u64, ..self.readout(class, &variables, &instances, buffer) };

            let width = variables.len() as u64;
            one_instance = one_instance.max(width);
            whole_class = whole_class.max(width.saturating_mul(self.layout.slots(class).owned_count()));
            blocks.insert(class, (row_length, variables.clone(), instances));
            row_length += width * call.items;
            readouts.push(Readout { class, variables, call });
        }
        let comfortable = (row_length * BUFFERED_ROWS).max(whole_class).min(BUFFERED_VALUES);
        self.layout.buffers[buffer.0 as usize].spec.length = comfortable.max(row_length).max(one_instance);

        let position = |probe: &Probe, slot: u64| {
            let (start, variables, instances) = &blocks[&probe.class];
            let variable = variables.partition_point(|&variable| variable < probe.variable);
            start + (variable * instances.len() + instances.partition_point(|&instance| instance < slot)) as u64
        };
        let probes = request
            .probes
            .iter()
            .zip(slots)
            .map(|(probe, slot)| (*probe, slot.map(|slot| position(probe, slot))))
            .collect();
        let publish = self.publish(View::Stored, None, &self.scheduler.phases(View::Stored, published));
        Outputs { publish, readouts, probes, row_length, buffer }
    }

    fn readout(&mut self, class: ClassId, variables: &[VariableId], instances: &[u64], outputs: BufferId) -> Call {
        let listed = if instances.is_empty() { &[0] } else { instances };
        let list = self.layout.append(class, Region::Recorded, listed);
        self.kernel(class, "readout", |w| {
            let (given, item) = (w.arguments, w.b.item());
            w.enter(View::Stored, None, given.step, given.reading, given.stage);
            let recorded = w.load_from(list, item.min(w.size(listed.len() as u64 - 1)));
            let mut site = w.own_site(class);
            site.index = given.first.lt(0).select(recorded, given.first + item);
            for (position, &variable) in (0_i64..).zip(variables) {
                let value = w.variable(&mut site, variable);
                let value = w.where_it_exists(&mut site, variable, value);
                w.store_to(outputs.at(0), given.offset + given.stride * position + item, value);
            }
        })
    }
}
