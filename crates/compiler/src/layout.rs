//! Where each class's values lie in device memory: a few buffers of columns, each given a place on first use.

use std::collections::BTreeSet;

use blastema_device::{BufferId, BufferRole, BufferSpec, Place};
use blastema_kernel::Type;
use blastema_model::{ClassId, Clock, ColumnId, Grid, Model, VariableId};
use rustc_hash::FxHashMap;

use crate::equations::Equations;
use crate::equations::graph::{Column, Id};
use crate::plan::{FailureCode, PlannedBuffer};
use crate::share::{Numbering, Slots};

/// Columns start on multiples of this many elements, which suits the widest vectors and a GPU's memory segments.
pub const ALIGNMENT: u64 = 32;

pub const FLAGS_PER_WORD: usize = 31;

/// Something that each instance of a class has in memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Field {
    Column(Column),
    /// A number that never changes but differs between instances.
    Invariant(Id),
    /// A word of such conditions.
    Flags(usize),
    Data(ColumnId),
    /// The global id, where slots are listed.
    Id,
    /// A ring of samples of a variable, or of their times, sample by sample.
    History(Option<VariableId>),
    /// A [`crate::FailureCode`].
    Failure,
}

/// The buffers of a class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Region {
    /// Updated in place.
    Private,
    /// The same in float32.
    Narrow,
    /// Read by other instances during the launch that updates it, so written to `Back`, which then takes its place.
    Front,
    Back,
    Scratch,
    Invariants,
    Flags,
    Data,
    Indices,
    /// The instances that rows record.
    Recorded,
    History,
    Failures,
}

pub struct Layout<'a> {
    model: &'a Model,
    shared: &'a BTreeSet<(ClassId, Column)>,
    narrow: BTreeSet<(ClassId, Column)>,
    step: f64,
    /// By class.
    pub slots: Vec<Slots>,
    pub buffers: Vec<PlannedBuffer>,
    regions: FxHashMap<(ClassId, Region), BufferId>,
    places: FxHashMap<(ClassId, Field), Place>,
    /// By class, what initialisation must store.
    pub invariants: Vec<Vec<Id>>,
    pub flags: Vec<Vec<Id>>,
}

impl<'a> Layout<'a> {
    pub fn new(
        equations: &Equations<'a>,
        shared: &'a BTreeSet<(ClassId, Column)>,
        step: f64,
        slots: Vec<Slots>,
    ) -> Self {
        let (model, (regions, places)) = (equations.model, Default::default());
        let narrow_in = |class| equations.class(class).narrow_states().map(move |state| (class, Column::Value(state)));
        let (narrow, none) = (model.class_ids().flat_map(narrow_in).collect(), vec![Vec::new(); model.classes.len()]);
        Self {
            model,
            shared,
            narrow,
            step,
            slots,
            buffers: vec![],
            regions,
            places,
            invariants: none.clone(),
            flags: none,
        }
    }

    pub fn width(&self, class: ClassId, column: Column) -> Type {
        if self.narrow.contains(&(class, column)) { Type::F32 } else { Type::F64 }
    }

    pub fn slots(&self, class: ClassId) -> &Slots {
        &self.slots[class.index()]
    }

    pub fn add_buffer(&mut self, name: String, spec: BufferSpec) -> BufferId {
        self.buffers.push(PlannedBuffer { name, spec, contents: vec![], open: vec![] });
        BufferId(self.buffers.len() as u32 - 1)
    }

    pub fn region(&mut self, class: ClassId, region: Region) -> BufferId {
        if let Some(&buffer) = self.regions.get(&(class, region)) {
            return buffer;
        }
        let (element, role) = match region {
            Region::Private | Region::Front | Region::Back | Region::History => (Type::F64, BufferRole::State),
            Region::Narrow => (Type::F32, BufferRole::State),
            Region::Failures => (Type::I64, BufferRole::State),
            Region::Recorded => (Type::I64, BufferRole::Constant),
            Region::Scratch => (Type::F64, BufferRole::Scratch),
            Region::Invariants | Region::Data => (Type::F64, BufferRole::Constant),
            Region::Flags | Region::Indices => (Type::I32, BufferRole::Constant),
        };
        let length =
            if matches!(region, Region::Front | Region::Back) { self.margin(class).saturating_mul(2) } else { 0 };
        let name = format!("{} {}", self.model.class(class).name, format!("{region:?}").to_lowercase());
        let buffer = self.add_buffer(name, BufferSpec { element, length, role });
        self.regions.insert((class, region), buffer);
        buffer
    }

    /// Where the field of slot 0 lies.
    pub fn place(&mut self, class: ClassId, field: Field) -> Place {
        if let Some(&place) = self.places.get(&(class, field)) {
            return place;
        }
        let stride = self.stride(class);
        let place = match field {
            Field::Column(column) if self.shared.contains(&(class, column)) => {
                self.extend(class, Region::Back, stride);
                let end = self.extend(class, Region::Front, stride);
                end.buffer.at(end.element - self.margin(class))
            }
            Field::Column(column) if self.width(class, column) == Type::F32 => {
                self.extend(class, Region::Narrow, stride)
            }
            Field::Column(Column::Value(_)) => self.extend(class, Region::Private, stride),
            Field::Column(_) => self.extend(class, Region::Scratch, stride),
            Field::Invariant(id) => {
                self.invariants[class.index()].push(id);
                self.extend(class, Region::Invariants, stride)
            }
            Field::Flags(_) => self.extend(class, Region::Flags, stride),
            Field::Data(column) => {
                let (slots, data) = (self.slots(class), &self.model.class(class).columns[column.index()]);
                let data: Vec<f64> = (0..slots.count).map(|slot| data[slots.id(slot) as usize]).collect();
                let place = self.append(class, Region::Data, &data);
                if self.model.class(class).open_columns.contains(&column) {
                    self.buffers[place.buffer.0 as usize].open.push((class, column, place.element));
                }
                place
            }
            Field::Id => {
                let Numbering::Listed(ids, _) = &self.slots(class).numbering else { unreachable!("a sum will do") };
                self.append(class, Region::Indices, &ids.clone())
            }
            Field::History(_) => self.extend(class, Region::History, self.history_length(class)),
            Field::Failure if self.shares_failures(class) => {
                self.extend(class, Region::Failures, stride.div_ceil(1 << FailureCode::GROUP_BITS))
            }
            Field::Failure => self.extend(class, Region::Failures, stride),
        };
        self.places.insert((class, field), place);
        place
    }

    /// See [`crate::ClassPlan::shares_failures`].
    pub fn shares_failures(&self, class: ClassId) -> bool {
        let class = self.model.class(class);
        class.grid.is_some() && class.variables.len() >> FailureCode::SHARED_VARIABLE_BITS == 0
    }

    /// The reverse of [`Self::place`].
    pub fn field_at(&self, place: Place) -> Option<(ClassId, Field)> {
        self.places.iter().filter(|&(_, &start)| start == place).map(|(&field, _)| field).min()
    }

    /// The fields that initialisation computes and no step changes.
    pub fn invariant_fields(&self, class: ClassId) -> Vec<Field> {
        let words = (0..self.flags[class.index()].len().div_ceil(FLAGS_PER_WORD)).map(Field::Flags);
        self.invariants[class.index()].iter().map(|&id| Field::Invariant(id)).chain(words).collect()
    }

    /// The word and the bit that hold an invariant condition.
    pub fn flag(&mut self, class: ClassId, condition: Id) -> (Field, usize) {
        let flags = &mut self.flags[class.index()];
        let position = flags.iter().position(|&flag| flag == condition).unwrap_or_else(|| {
            flags.push(condition);
            flags.len() - 1
        });
        (Field::Flags(position / FLAGS_PER_WORD), position % FLAGS_PER_WORD)
    }

    /// Adds values that the host supplies.
    pub fn append<T: bytemuck::Pod>(&mut self, class: ClassId, region: Region, values: &[T]) -> Place {
        let buffer = self.region(class, region);
        self.append_to(buffer, values)
    }

    pub fn append_to<T: bytemuck::Pod>(&mut self, buffer: BufferId, values: &[T]) -> Place {
        self.buffers[buffer.0 as usize].contents.extend_from_slice(bytemuck::cast_slice(values));
        self.grow(buffer, values.len() as u64)
    }

    pub fn shared_columns(&self, class: ClassId) -> impl Iterator<Item = Column> + use<'a> {
        let from = self.shared.range((class, Column::Value(VariableId(0)))..);
        from.take_while(move |(owner, _)| *owner == class).map(|&(_, column)| column)
    }

    /// How many samples a class's histories keep: its longest delay, and some to spare at both ends.
    pub fn history_samples(&self, class: ClassId) -> u64 {
        let (class, mut longest) = (self.model.class(class), 0.0_f64);
        for expression in class.variables.iter().flat_map(blastema_model::Variable::expressions) {
            expression.visit(&mut |part| {
                if let blastema_model::Expr::Delay { variable, .. } = part {
                    longest = longest.max(class.variable(*variable).max_delay.unwrap_or(0.0));
                }
            });
        }
        ((longest / self.step).ceil() as u64).saturating_add(4)
    }

    /// Whether histories need a ring of times.
    pub fn keeps_times(&self) -> bool {
        self.model.clock != Clock::Counted
    }

    fn history_length(&self, class: ClassId) -> u64 {
        self.history_samples(class).saturating_mul(self.slots(class).count)
    }

    fn extend(&mut self, class: ClassId, region: Region, elements: u64) -> Place {
        let buffer = self.region(class, region);
        self.grow(buffer, elements)
    }

    fn grow(&mut self, buffer: BufferId, elements: u64) -> Place {
        let length = &mut self.buffers[buffer.0 as usize].spec.length;
        buffer.at(std::mem::replace(length, length.saturating_add(elements)))
    }

    /// An odd multiple of the alignment, so that one instance's columns fall into different cache sets.
    fn stride(&self, class: ClassId) -> u64 {
        let instances = self.slots(class).count;
        if instances < ALIGNMENT { instances } else { (instances.div_ceil(ALIGNMENT) | 1).saturating_mul(ALIGNMENT) }
    }

    /// Room before and after a grid's shared columns, so that every cell may load its neighbours' contiguously and
    /// then discard those beyond the border.
    fn margin(&self, class: ClassId) -> u64 {
        self.model.class(class).grid.map_or(0, layer).div_ceil(ALIGNMENT).saturating_mul(ALIGNMENT)
    }
}

/// The distance between the ids of a grid's farthest neighbours.
pub fn layer(grid: Grid) -> u64 {
    (0..3).filter(|&axis| grid.shape[axis] > 1).map(|axis| grid.stride(axis)).max().unwrap_or(0)
}
