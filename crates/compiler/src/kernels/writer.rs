//! One kernel under construction: its arguments, its buffers and the moment that it is computing.

use std::collections::BTreeMap;

use blastema_device::{BufferId, Place};
use blastema_kernel::{Builder, Local, Memory, Term, Type};
use blastema_model::{ClassId, Clock};
use rustc_hash::FxHashMap;

use super::Generator;
use super::branches::Branches;
use super::cases::Case;
use crate::equations::Pass;
use crate::equations::graph::{Column, Id};
use crate::layout::Field;
use crate::schedule::View;
use crate::share::{Footprint, Hop, RouteId};

pub struct Writer<'a, 'b> {
    pub generator: &'b mut Generator<'a>,
    pub b: &'b Builder,
    pub arguments: ArgumentTerms<'b>,
    pub now: Now<'b>,
    pub step_size: Term<'b>,
    /// Shared invariants, by node.
    pub parameters: FxHashMap<(ClassId, Id), Term<'b>>,
    /// Columns whose present values are in group memory, each with the array's length, a power of two.
    pub in_group: FxHashMap<(ClassId, Column), (Memory, u32)>,
    offsets: FxHashMap<(BufferId, u64), Term<'b>>,
    slots: Vec<(BufferId, Memory)>,
    footprint: Footprint,
}

/// [`crate::Arguments`] as a kernel sees them.
#[derive(Clone, Copy)]
pub struct ArgumentTerms<'b> {
    pub step: Term<'b>,
    pub end: Term<'b>,
    pub stage: Term<'b>,
    pub first: Term<'b>,
    pub offset: Term<'b>,
    pub stride: Term<'b>,
    pub reading: Term<'b>,
}

#[derive(Clone, Copy)]
pub struct Now<'b> {
    pub view: View,
    pub time: Term<'b>,
    /// The number of the step under way, which is also that of the newest history sample.
    pub step: Term<'b>,
    pub stage: Term<'b>,
    /// The time from which a delay may reach back as far as its limit.
    pub horizon: Term<'b>,
}

/// An instance at which nodes are being evaluated: the kernel's own, or one that it reads.
pub struct Site<'b> {
    pub class: ClassId,
    /// Its slot.
    pub index: Term<'b>,
    route: RouteId,
    /// Columns that are being updated in registers.
    pub locals: BTreeMap<Column, Local>,
    pub case: Case,
    pub branches: Branches,
    known: FxHashMap<Id, Term<'b>>,
    learnt: Vec<Id>,
}

impl<'b> Site<'b> {
    fn new(class: ClassId, index: Term<'b>, route: RouteId) -> Self {
        let (locals, branches, known, learnt) = Default::default();
        Self { class, index, route, locals, case: Case::Any, branches, known, learnt }
    }

    /// The same instance, with nothing evaluated yet.
    pub fn blank(&self) -> Self {
        Self::new(self.class, self.index, self.route)
    }

    pub fn known(&self, id: Id) -> Option<Term<'b>> {
        self.known.get(&id).copied()
    }

    pub fn learn(&mut self, id: Id, term: Term<'b>) {
        self.known.insert(id, term);
        self.learnt.push(id);
    }

    /// Forgets afterwards what `inside` evaluates, for a block that closes or values that change.
    pub fn scoped<T>(&mut self, inside: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.learnt.len();
        let result = inside(self);
        for id in self.learnt.drain(before..) {
            self.known.remove(&id);
        }
        result
    }
}

impl<'a, 'b> Writer<'a, 'b> {
    pub fn new(generator: &'b mut Generator<'a>, b: &'b Builder, class: ClassId) -> Self {
        let [step, end, stage, first, offset, stride] = [Type::I64; 6].map(|ty| b.argument(ty));
        let reading = b.argument(Type::F64);
        Self {
            arguments: ArgumentTerms { step, end, stage, first, offset, stride, reading },
            now: Now { view: View::Start, time: reading, step, stage, horizon: reading },
            step_size: b.parameter(generator.step),
            generator,
            b,
            parameters: FxHashMap::default(),
            in_group: FxHashMap::default(),
            offsets: FxHashMap::default(),
            slots: vec![],
            footprint: Footprint::new(class),
        }
    }

    pub fn finish(self) -> (Vec<BufferId>, Footprint) {
        (self.slots.into_iter().map(|(buffer, _)| buffer).collect(), self.footprint)
    }

    pub fn own_site(&self, class: ClassId) -> Site<'b> {
        let item = self.b.item();
        self.site_at(class, if self.generator.divided { self.arguments.first + item } else { item })
    }

    /// The kernel's own instance, in this slot.
    pub fn site_at(&self, class: ClassId, index: Term<'b>) -> Site<'b> {
        Site::new(class, index, RouteId::OWN)
    }

    /// Another instance, which a hop leads to.
    pub fn site_beyond(&mut self, from: &Site<'b>, hop: Hop, class: ClassId, index: Term<'b>) -> Site<'b> {
        Site::new(class, index, self.footprint.extend(from.route, hop, class))
    }

    /// Sets the moment to a pass of the step that starts at a clock reading, or to that start if there is no pass.
    pub fn enter(&mut self, view: View, pass: Option<Pass>, step: Term<'b>, reading: Term<'b>, stage: Term<'b>) {
        let start = self.time_at(reading);
        let end = || self.time_at(self.next_reading(reading));
        let time = match pass {
            Some(Pass::Refresh | Pass::AssignAfter) => end(),
            _ if view == View::Staged => {
                stage.equals(0).select(start, stage.equals(3).select(end(), start + self.step_size * 0.5))
            }
            _ => start,
        };
        let horizon = if pass == Some(Pass::AssignAfter) { time } else { start };
        self.now = Now { view, time, step, stage, horizon };
    }

    pub fn next_reading(&self, reading: Term<'b>) -> Term<'b> {
        if self.is_counted() { reading + 1.0 } else { reading + self.step_size }
    }

    fn time_at(&self, reading: Term<'b>) -> Term<'b> {
        if self.is_counted() { reading * self.step_size } else { reading }
    }

    fn is_counted(&self) -> bool {
        self.generator.equations.model.clock == Clock::Counted
    }

    /// A size or an offset. It is a parameter, so that one compiled kernel serves any number of instances.
    pub fn size(&self, size: u64) -> Term<'b> {
        self.b.parameter(size as i64)
    }

    /// The kernel's slot for a buffer.
    pub fn memory(&mut self, buffer: BufferId) -> Memory {
        let memory = self.slots.iter().find(|(bound, _)| *bound == buffer).map(|&(_, memory)| memory);
        memory.unwrap_or_else(|| {
            let memory = self.b.buffer(self.generator.layout.buffers[buffer.0 as usize].spec.element);
            self.slots.push((buffer, memory));
            memory
        })
    }

    /// The buffer and the index that lie `index` elements after a place.
    pub fn address(&mut self, place: Place, index: Term<'b>) -> (Memory, Term<'b>) {
        let (b, memory) = (self.b, self.memory(place.buffer));
        let offset =
            self.offsets.entry((place.buffer, place.element)).or_insert_with(|| b.parameter(place.element as i64));
        (memory, *offset + index)
    }

    pub fn load_from(&mut self, place: Place, index: Term<'b>) -> Term<'b> {
        let (memory, index) = self.address(place, index);
        self.b.load(memory, index)
    }

    pub fn store_to(&mut self, place: Place, index: Term<'b>, value: Term<'b>) {
        self.footprint.writes.push(place);
        let (memory, index) = self.address(place, index);
        self.b.store(memory, index, value);
    }

    pub fn load(&mut self, site: &Site<'b>, field: Field) -> Term<'b> {
        if let Field::Column(column) = field
            && let Some(&(array, length)) = self.in_group.get(&(site.class, column))
        {
            // A grid's cell also loads the neighbours that it does not have.
            return self.b.load(array, site.index & i64::from(length - 1));
        }
        let place = self.generator.layout.place(site.class, field);
        if let Field::Column(_) | Field::Invariant(_) | Field::Flags(_) = field {
            self.footprint.note_load(site.route, place, matches!(field, Field::Column(_)));
        }
        self.load_from(place, site.index)
    }

    pub fn store(&mut self, site: &Site<'b>, field: Field, value: Term<'b>) {
        let place = self.generator.layout.place(site.class, field);
        self.store_to(place, site.index, value);
    }
}
