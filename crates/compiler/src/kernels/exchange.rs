//! Adds a rank's exchanges to its launches.
//!
//! Everything that crosses ranks passes through one buffer, in which each phase has its sent values and then its
//! received ones, peer by peer. One kernel gathers into it and scatters out of it.

use std::collections::BTreeMap;

use blastema_device::{BufferId, BufferRole, BufferSpec, KernelId, Place};
use blastema_kernel::{Builder, Type};
use blastema_model::ClassId;
use rustc_hash::FxHashMap;

use super::Generator;
use super::writer::Writer;
use crate::layout::ALIGNMENT;
use crate::plan::{Action, Call, Exchange, Message};
use crate::share::{Cargo, Footprint, Ghosts, IdSet, Phases, Share};

/// By buffer, each value's own element and its element in a message.
type Moves = BTreeMap<BufferId, Vec<[u64; 2]>>;

pub struct Exchanger<'a, 'g> {
    pub(super) generator: &'g mut Generator<'a>,
    share: Share<'g>,
    /// By class and rank.
    pub(super) owned: &'g [Vec<IdSet>],
    /// By kernel.
    ghosts: Vec<Ghosts>,
    pub(super) values: BufferId,
    /// Pairs of elements: from where, and to where.
    moves: BufferId,
    movers: FxHashMap<[Type; 2], KernelId>,
    /// The stages of RK4 repeat their exchanges.
    made: Vec<(Vec<Cargo>, Exchange)>,
}

impl<'a, 'g> Exchanger<'a, 'g> {
    pub fn new(generator: &'g mut Generator<'a>, share: Share<'g>, owned: &'g [Vec<IdSet>]) -> Self {
        let model = generator.equations.model;
        let ghosts = generator.footprints.iter().map(|footprint| Ghosts::of(footprint, model, owned)).collect();
        let mut buffer = |name: &str, element, role| {
            generator.layout.add_buffer(name.into(), BufferSpec { element, length: 0, role })
        };
        let values = buffer("exchanged values", Type::F64, BufferRole::Scratch);
        let moves = buffer("exchange moves", Type::I64, BufferRole::Constant);
        Self { generator, share, owned, ghosts, values, moves, movers: FxHashMap::default(), made: vec![] }
    }

    /// The invariants that any kernel loads from a ghost.
    pub fn invariants(&self) -> Vec<Cargo> {
        let mut all = Vec::new();
        self.ghosts.iter().flat_map(|ghosts| &ghosts.invariants).for_each(|cargo| cargo.add_to(&mut all));
        all
    }

    /// The actions with their exchanges and, if they repeat, what must be fetched before their first round.
    pub fn interleave(&mut self, mut actions: Vec<Action>, repeats: bool) -> (Vec<Action>, Vec<Cargo>) {
        let Phases { exchanges, inherited } = Phases::of(&actions, repeats, &self.generator.footprints, &self.ghosts);
        let exchanges: Vec<_> = exchanges.into_iter().map(|(due, cargo)| (due, self.exchange(cargo))).collect();
        for (due, exchange) in exchanges.into_iter().rev() {
            self.insert(&mut actions, due, exchange);
        }
        (actions, inherited)
    }

    /// Puts an exchange before an action, and gives it the launches whose interiors need not wait for it.
    pub fn insert(&self, actions: &mut Vec<Action>, due: usize, mut exchange: Exchange) {
        if exchange.sent.is_empty() && exchange.received.is_empty() {
            return;
        }
        // What is computed ahead hides the exchange, so the launch that needs both is left whole.
        if let Some(Action::Run(call)) = actions[..due].last()
            && self.generator.ahead.has_kernel(call.kernel)
        {
            exchange.then.push((call.clone(), call.whole().1));
            actions[due - 1] = Action::Exchange(exchange);
            return;
        }
        let footprint = |call: &Call| &self.generator.footprints[call.kernel.0 as usize];
        let feeds = |a: &Footprint, b: &Footprint| b.remote_columns().any(|place| a.writes.contains(place));
        for action in &actions[due..] {
            let Action::Run(call) = action else { break };
            // All interiors run before any boundary, which keeps only the order within an instance.
            let (this, mut earlier) = (footprint(call), exchange.then.iter().map(|(call, _)| footprint(call)));
            if earlier.any(|earlier| feeds(earlier, this) || feeds(this, earlier)) {
                break;
            }
            let interior = &self.generator.layout.slots(this.class()).interior;
            let (start, end) = (interior.start.next_multiple_of(ALIGNMENT), interior.end / ALIGNMENT * ALIGNMENT);
            let end = if interior.end == call.first + call.items { interior.end } else { end };
            exchange.then.push((call.clone(), if start < end { start..end } else { call.first..call.first }));
        }
        actions.splice(due..due + exchange.then.len(), [Action::Exchange(exchange)]);
    }

    pub fn exchange(&mut self, mut cargo: Vec<Cargo>) -> Exchange {
        // A rank that computes ahead may meet the columns in another order than its peers.
        cargo.sort_by_cached_key(|cargo| self.generator.layout.field_at(cargo.place));
        if let Some((_, exchange)) = self.made.iter().find(|(known, _)| *known == cargo) {
            return exchange.clone();
        }
        let (own, owned) = (self.share.rank, self.owned);
        let crossing =
            |cargo: &Cargo, from: usize, to: usize| cargo.ghosts[to].within(&owned[cargo.class.index()][from]);
        let (sent, outward) = self.messages(&cargo, |cargo, peer| crossing(cargo, own, peer));
        let (received, inward) = self.messages(&cargo, |cargo, peer| crossing(cargo, peer, own));
        let pack = outward.into_iter().map(|(buffer, pairs)| self.mover([buffer, self.values], pairs)).collect();
        let scatter = |(buffer, mut pairs): (BufferId, Vec<[u64; 2]>)| {
            pairs.iter_mut().for_each(|pair| pair.reverse());
            self.mover([self.values, buffer], pairs)
        };
        let exchange =
            Exchange { pack, sent, received, unpack: inward.into_iter().map(scatter).collect(), then: vec![] };
        self.made.push((cargo, exchange.clone()));
        exchange
    }

    /// Makes room for a message for each peer.
    fn messages(&mut self, cargo: &[Cargo], instances: impl Fn(&Cargo, usize) -> IdSet) -> (Vec<Message>, Moves) {
        let (mut messages, mut pairs) = (Vec::new(), Moves::new());
        let mut end = self.length();
        for peer in 0..self.share.partition.ranks {
            let start = end;
            for cargo in cargo {
                for id in instances(cargo, peer).ids() {
                    let slot = self.generator.layout.slots(cargo.class).slot(id).expect("ghosts have slots");
                    pairs.entry(cargo.place.buffer).or_default().push([cargo.place.element + slot, end]);
                    end += 1;
                }
            }
            messages.extend((end > start).then_some(Message { peer, values: start..end }));
        }
        self.generator.layout.buffers[self.values.0 as usize].spec.length = end;
        (messages, pairs)
    }

    /// How many values the exchanges so far have.
    pub fn length(&self) -> u64 {
        self.generator.layout.buffers[self.values.0 as usize].spec.length
    }

    fn mover(&mut self, [from, to]: [BufferId; 2], pairs: Vec<[u64; 2]>) -> Call {
        let types = [from, to].map(|buffer| self.generator.layout.buffers[buffer.0 as usize].spec.element);
        let kernel = *self.movers.entry(types).or_insert_with(|| self.generator.mover(types));
        let Place { element, .. } = self.generator.layout.append_to(self.moves, pairs.as_flattened());
        Call { kernel, first: element / 2, items: pairs.len() as u64, buffers: vec![self.moves, from, to], stage: 0 }
    }
}

impl Generator<'_> {
    /// Flags travel as floats, which hold them exactly.
    fn mover(&mut self, [from_type, to_type]: [Type; 2]) -> KernelId {
        let b = Builder::new("move");
        let pair = Writer::new(self, &b, ClassId(0)).arguments.first + b.item();
        let (moves, from, to) = (b.buffer(Type::I64), b.buffer(from_type), b.buffer(to_type));
        let value = b.load(from, b.load(moves, pair * 2));
        b.store(to, b.load(moves, pair * 2 + 1), if from_type == to_type { value } else { value.convert(to_type) });
        self.kernels.push(b.finish());
        KernelId(self.kernels.len() as u32 - 1)
    }
}
