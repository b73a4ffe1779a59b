//! The kernels that advance a class: load its columns, update them in registers, store them.

use std::collections::{BTreeMap, BTreeSet};

use blastema_kernel::{BinaryOp, Local, Op, Statement, Term, Type};
use blastema_model::ClassId;

use super::Generator;
use super::cases::Case;
use super::writer::{Site, Writer};
use crate::equations::Pass;
use crate::equations::graph::Column;
use crate::layout::{Field, Region};
use crate::plan::{Action, Call};
use crate::schedule::{Schedule, Segment, View};

pub const STAGES: u8 = 4;

impl Generator<'_> {
    /// The actions of a step, and by class an estimate of their operations on one instance.
    pub fn step(&mut self, schedule: &Schedule) -> (Vec<Action>, Vec<f64>) {
        let (mut actions, mut operations) = (Vec::new(), vec![0.0; self.equations.classes.len()]);
        for segment in &schedule.segments {
            let first = segment.passes[0];
            let mut once = self.publish(self.scheduler.view(first), Some(first), &segment.phases);
            let mut swaps = Vec::new();
            for class in self.equations.model.class_ids() {
                let equations = self.equations.class(class);
                if segment.passes.iter().any(|&pass| equations.writes_in(pass).next().is_some()) {
                    once.extend(self.compute_ahead(class, segment));
                    let call = self.kernel(class, "step", |w| {
                        swaps.extend(w.in_each_case(class, |w, case| w.advance(class, case, segment, schedule.loops)));
                    });
                    once.push(Action::Run(call));
                }
            }
            let staged = segment.passes.iter().any(|&pass| self.scheduler.view(pass) == View::Staged);
            for action in &once {
                let Action::Run(call) = action else { continue };
                let each = count_operations(&self.kernels[call.kernel.0 as usize].body.block);
                let class = self.footprints[call.kernel.0 as usize].class();
                operations[class.index()] += each * if staged { STAGES.into() } else { 1.0 };
            }
            once.extend(swaps);
            for stage in 0..if segment.by_stage { STAGES } else { 1 } {
                actions.extend(once.iter().cloned().map(|action| match action {
                    Action::Run(call) => Action::Run(Call { stage, ..call }),
                    swap => swap,
                }));
            }
        }
        (actions, operations)
    }
}

fn count_operations(block: &[Statement]) -> f64 {
    let count = |statement: &Statement| match statement {
        Statement::Rarely { .. } | Statement::Let(_, Op::Constant(_) | Op::Parameter(_) | Op::Get(_)) => 0.0,
        Statement::Let(_, Op::Call(..)) => 16.0,
        Statement::Let(_, Op::Binary(BinaryOp::Divide, ..)) => 4.0,
        _ => 1.0 + statement.blocks().into_iter().map(|inner| count_operations(inner)).sum::<f64>(),
    };
    block.iter().map(count).sum()
}

impl<'b> Writer<'_, 'b> {
    /// Appends to the histories now, unless steps loop, so that the rest can be an attempt. Returns that rest.
    fn remember_first(&mut self, class: ClassId, segment: &Segment, loops: bool) -> Segment {
        let mut passes = segment.passes.clone();
        let remembers = self.generator.equations.class(class).writes_in(Pass::Remember).next().is_some();
        if remembers && !loops && passes[0] == Pass::Remember {
            let (pass, given) = (passes.remove(0), self.arguments);
            self.enter(self.generator.scheduler.view(pass), Some(pass), given.step, given.reading, given.stage);
            self.pass(&mut self.own_site(class), pass);
        }
        Segment { passes, phases: vec![], by_stage: segment.by_stage }
    }

    /// Writes a segment's kernel, and returns the swap that must follow it, if any.
    fn advance(&mut self, class: ClassId, case: Case, segment: &Segment, loops: bool) -> Option<Action> {
        let segment = &self.remember_first(class, segment, loops);
        let (b, equations) = (self.b, self.generator.equations.class(class));
        let shared: BTreeSet<Column> = self.generator.layout.shared_columns(class).collect();
        let (mut read, mut written) = self.touched(class, case, &segment.passes);
        let changing = segment.passes.iter().filter(|&&pass| pass != Pass::Remember);
        let swaps = changing.flat_map(|&pass| equations.writes_in(pass)).any(|write| shared.contains(&write.column));
        if swaps {
            read.extend(shared.difference(&written));
            written.extend(&shared);
        }
        let in_memory = |column: &&Column| segment.by_stage || matches!(column, Column::Value(_));

        let (mut site, failure) = (self.own_site(class), b.local(Type::I64));
        site.case = case;
        self.give_locals(&mut site, read.union(&written));
        // Most of what a measure remembers seldom changes, and storing it on every step would be its main cost.
        let described = self.generator.equations.model.class(class);
        let observes = |column: &&Column| matches!(column, Column::Value(id) if described.variable(*id).observes);
        let seldom = written.difference(&shared).filter(observes).filter(|column| !loops && read.contains(column));
        let changed: BTreeMap<_, _> = seldom.map(|&column| (column, b.local(Type::Bool))).collect();
        let mut compute = || {
            for column in read.iter().filter(in_memory) {
                b.set(site.locals[column], self.load(&site, Field::Column(*column)));
            }
            let bits = |site: &Site, column| b.get(site.locals[column]).bitcast(Type::I64);
            let old: Vec<_> = changed.keys().map(|column| bits(&site, column)).collect();
            let given = self.arguments;
            if loops {
                let reading = b.local_from(given.reading);
                b.count(given.step, given.end, |step| {
                    self.one_step(&mut site, segment, [step, b.get(reading), given.stage], failure);
                    b.set(reading, self.next_reading(b.get(reading)));
                });
            } else {
                self.one_step(&mut site, segment, [given.step, given.reading, given.stage], failure);
            }
            changed.iter().zip(old).for_each(|((column, &flag), old)| b.set(flag, bits(&site, column).differs(old)));
        };
        // Appending to a history is a store, which cannot be taken back.
        let remembers =
            segment.passes.contains(&Pass::Remember) && equations.writes_in(Pass::Remember).next().is_some();
        if remembers {
            compute()
        } else {
            b.attempt(compute)
        }

        for column in written.iter().filter(in_memory) {
            let mut place = self.generator.layout.place(class, Field::Column(*column));
            if shared.contains(column) {
                place.buffer = self.generator.layout.region(class, Region::Back);
            }
            let new = b.get(site.locals[column]);
            let mut store = || self.store_to(place, site.index, new);
            match changed.get(column) {
                Some(&flag) => b.when(b.get(flag), store),
                None => store(),
            }
        }
        if !written.is_empty() {
            self.report(&site, failure);
        }
        let layout = &mut self.generator.layout;
        swaps.then(|| Action::Swap(layout.region(class, Region::Front), layout.region(class, Region::Back)))
    }

    /// The instance's own columns that some passes read, and those that they write.
    pub fn touched(&self, class: ClassId, case: Case, passes: &[Pass]) -> (BTreeSet<Column>, BTreeSet<Column>) {
        let (scheduler, mut read, mut written) = (self.generator.scheduler, BTreeSet::new(), BTreeSet::new());
        for &pass in passes {
            let writes = self.writes(class, case, pass);
            read.extend(scheduler.needs(scheduler.view(pass), class, writes.iter().map(|write| write.value)).own);
            written.extend(writes.iter().filter(|_| pass != Pass::Remember).map(|write| write.column));
        }
        (read, written)
    }

    pub fn give_locals<'c>(&self, site: &mut Site<'b>, columns: impl Iterator<Item = &'c Column>) {
        let layout = &self.generator.layout;
        site.locals = columns.map(|&column| (column, self.b.local(layout.width(site.class, column)))).collect();
    }

    /// `now` is the step, the clock's reading and the stage.
    pub fn one_step(&mut self, site: &mut Site<'b>, segment: &Segment, now: [Term<'b>; 3], failure: Local) {
        let [step, reading, given_stage] = now;
        let (b, equations) = (self.b, self.generator.equations.class(site.class));
        for &pass in segment.passes.iter().filter(|&&pass| equations.writes_in(pass).next().is_some()) {
            let view = self.generator.scheduler.view(pass);
            let mut run = |stage| {
                self.enter(view, Some(pass), step, reading, stage);
                site.scoped(|site| self.pass(site, pass));
            };
            if view == View::Staged && !segment.by_stage {
                b.count(0, i64::from(STAGES), run)
            } else {
                run(given_stage)
            }

            let changed = self.writes(site.class, site.case, pass).into_iter().filter_map(|write| match write.column {
                Column::Value(variable) if pass != Pass::Remember => {
                    Some((variable, b.get(site.locals[&write.column])))
                }
                _ => None,
            });
            self.watch(site, failure, step + 1, &changed.collect::<Vec<_>>());
        }
    }

    fn pass(&mut self, site: &mut Site<'b>, pass: Pass) {
        self.recall_ahead(site, pass);
        let writes = self.writes(site.class, site.case, pass);
        self.compute_all(site, writes.iter().map(|write| write.value));
        let values: Vec<_> = writes.iter().map(|write| (write.column, self.value(site, write.value))).collect();
        if pass == Pass::Remember {
            self.remember(site, None, self.now.time);
        }
        for (column, value) in values {
            match column {
                Column::Value(variable) if pass == Pass::Remember => self.remember(site, Some(variable), value),
                _ => self.b.set(site.locals[&column], value),
            }
        }
    }
}
