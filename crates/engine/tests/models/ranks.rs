//! Several ranks against one.

use std::num::NonZeroU32;

use blastema_cluster::{Communicator, Owners, Partition};
use blastema_compiler::{Action, Ahead, Plan, Request, Share, compile, compile_share};
use blastema_cpu::Cpu;
use blastema_cuda::{Estimate, Gpu};
use blastema_device::{Device, Queue};
use blastema_engine::{Cooperation, RunError, Schedule, Simulation, Traffic, Transfer};
use blastema_interpreter::Interpreter;
use blastema_model::*;
use fastrand::Rng;

use crate::deferring::Deferring;
use crate::random_networks::network;
use crate::reference::everything;
use crate::schedules::ring;
use crate::support::*;

const TRANSFERS: [Transfer; 4] = [Transfer::Overlapped, Transfer::Everything, Transfer::Communicated, Transfer::Phase];

/// One that runs calls at once, and two whose queues run as late and as far out of step as they may.
const DEVICES: [fn() -> Box<dyn Device>; 3] = [
    || Box::new(Interpreter::new()),
    || Box::new(Deferring::favouring(Queue::MAIN)),
    || Box::new(Deferring::favouring(Queue(1))),
];

#[derive(Clone)]
struct Team {
    partition: Partition,
    recompute: bool,
    halo_steps: u32,
    /// A bit for each rank that computes ahead.
    ahead: u8,
    transfer: Transfer,
    device: fn() -> Box<dyn Device>,
}

/// All that the leader learns, as text in which NaNs are equal.
#[derive(Debug, PartialEq)]
struct Outcome {
    rows: Vec<u64>,
    ending: String,
}

fn outcome(
    plan: &Plan,
    request: &Request,
    schedule: &Schedule,
    device: &mut dyn Device,
    cooperation: Cooperation,
) -> (Outcome, Traffic) {
    let (mut simulation, mut trace) = (Simulation::among(plan, device, cooperation).unwrap(), Trace::default());
    let mut finish = || -> Result<String, RunError> {
        simulation.run(schedule, &mut trace)?;
        let mut text = format!("{} {:?}", simulation.digest()?, simulation.failures()?);
        for &(class, variable) in &request.summaries {
            text += &format!("{:?}", simulation.statistics(class, variable)?);
            simulation.values(class, variable, |first, values| {
                text.extend((first..).zip(values).map(|pair| format!("{pair:?}")))
            })?;
        }
        Ok(text)
    };
    let ending = format!("{:?}", finish());
    (Outcome { rows: trace.bits(), ending }, simulation.traffic())
}

impl Team {
    fn of(model: &Model, ranks: usize) -> Self {
        let partition = Partition::new(model, 1, &vec![1.0; model.classes.len()], ranks);
        Self {
            partition,
            recompute: true,
            halo_steps: 1,
            ahead: 0,
            transfer: Transfer::Overlapped,
            device: || Box::new(Interpreter::new()),
        }
    }

    fn plan(&self, model: &Model, request: &Request, rank: usize) -> Plan {
        let halo_steps = NonZeroU32::new(self.halo_steps).unwrap();
        let ahead = if self.ahead.checked_shr(rank as u32).is_some_and(|bits| bits & 1 == 1) {
            Ahead::Always
        } else {
            Ahead::Never
        };
        let share = Share { partition: &self.partition, rank, recompute: self.recompute, halo_steps, ahead };
        compile_share(model, request, share).unwrap()
    }

    /// Asserts that the leader learns what one rank alone would, and returns each rank's traffic.
    #[track_caller]
    fn agrees(&self, model: &Model, request: &Request, schedule: &Schedule, context: &str) -> Vec<Traffic> {
        let as_rank = |ranks: Communicator| {
            let plan = self.plan(model, request, ranks.rank());
            let cooperation = Cooperation { ranks, transfer: self.transfer, ..Cooperation::default() };
            outcome(&plan, request, schedule, (self.device)().as_mut(), cooperation)
        };
        let (outcomes, traffic): (Vec<_>, Vec<_>) = std::thread::scope(|scope| {
            let ends = Communicator::for_threads(self.partition.ranks).into_iter();
            let threads: Vec<_> = ends.map(|ranks| scope.spawn(|| as_rank(ranks))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).unzip()
        });
        let whole = compile(model, request).unwrap();
        let (alone, _) = outcome(&whole, request, schedule, &mut Interpreter::new(), Cooperation::default());
        assert!(outcomes[0] == alone, "{context}: {:.200} against {:.200}", outcomes[0].ending, alone.ending);
        traffic
    }
}

fn with_summary(model: &Model, method: Method, step: f64, probes: Vec<Probe>) -> Request {
    let last = |class| (class, model.class(class).variable_ids().last().unwrap());
    Request { summaries: model.class_ids().map(last).collect(), ..request(method, step, probes) }
}

/// Copies of a model in a chain: now and then a link's source is in the next copy.
fn chain(mut model: Model, copies: u32, rng: &mut Rng) -> Model {
    let sizes: Vec<u32> = model.classes.iter().map(|class| class.instances as u32).collect();
    for (class, &size) in model.classes.iter_mut().zip(&sizes) {
        class.instances *= u64::from(copies);
        for old in class.links.iter_mut().flat_map(|link| &mut link.feeds) {
            let mut list = |id: u32| {
                let shift =
                    |source| source + (id / size + u32::from(rng.u8(0..4) == 0)) % copies * sizes[old.class.index()];
                old.sources_of((id % size) as usize).iter().map(shift).collect()
            };
            *old = feed(old.class.0, old.variable, (0..size * copies).map(&mut list));
        }
    }
    model
}

fn method(rng: &mut Rng) -> Method {
    if rng.bool() { Method::Euler } else { Method::Rk4 }
}

#[test]
fn any_partition_of_a_random_network_gives_the_same_bits() {
    for seed in 0..120 {
        let (model, mut rng) = (network(seed), Rng::with_seed(seed));
        let mut team = Team::of(&model, rng.usize(2..=5));
        for (owners, class) in team.partition.classes.iter_mut().zip(&model.classes).filter(|_| seed % 4 > 0) {
            *owners = Owners::Listed((0..class.instances).map(|_| rng.u32(0..team.partition.ranks as u32)).collect());
        }
        (team.recompute, team.transfer) = (rng.u8(0..4) > 0, rng.choice(TRANSFERS).unwrap());
        (team.ahead, team.device) = (rng.u8(..), rng.choice(DEVICES).unwrap());
        let probes = if rng.bool() { everything(&model) } else { vec![] };
        team.agrees(
            &model,
            &with_summary(&model, method(&mut rng), 0.1, probes),
            &every_step(9),
            &format!("seed {seed}"),
        );
    }
}

#[test]
fn interiors_may_run_before_boundaries() {
    for seed in 0..30 {
        let mut rng = Rng::with_seed(seed);
        let model = chain(network(seed), 160, &mut rng);
        let mut team = Team { recompute: rng.bool(), ..Team::of(&model, 2) };
        if rng.bool() {
            team.partition = Partition::new(&model, 160, &[], 2);
        }
        (team.ahead, team.device) = (rng.u8(..) & rng.u8(..), rng.choice(DEVICES).unwrap());
        let request = with_summary(&model, method(&mut rng), 0.1, vec![]);
        team.agrees(&model, &request, &every_step(4), &format!("seed {seed}"));
    }
}

/// Diffusion whose strength differs between cells, with a delayed recovery and a reset.
fn tissue(shape: [u64; 3]) -> (Model, [VariableId; 2]) {
    let mut cell = Class { grid: Some(Grid { shape }), ..class(shape.iter().product()) };
    let wave = |scale: f64| Operator::Call(Function::Sin).of([Expr::Instance * scale]);
    let data = cell.column(&Vec::from_iter((0..cell.instances).map(|id| (id % 7) as f64 / 50.0)));
    let (v, w, strength) = (cell.state(wave(1.7)), cell.state(0.0), cell.constant(wave(0.3) * 0.1 + data + 0.2));
    let flux = |(axis, forward)| {
        let beside = |variable| Expr::Neighbour { variable, axis, forward };
        (beside(strength) + strength) * (beside(v) - v)
    };
    let sides = (0..3).flat_map(|axis| [(axis, false), (axis, true)]);
    let diffusion = cell.algebraic(Operator::Add.of(Vec::from_iter(sides.map(flux))));
    cell.rate(v, of(diffusion) - w);
    cell.rate(w, Expr::Delay { variable: v, lag: Box::new(number(0.2)) } - w);
    cell.variables[v.index()].max_delay = Some(0.3);
    (model([cell]), [v, diffusion])
}

#[test]
fn a_tissue_is_the_same_with_any_halo() {
    let mut rng = Rng::with_seed(1);
    for shape in [[200, 1, 1], [13, 31, 1], [5, 4, 23], [9, 2, 1], [1, 1, 3]] {
        for (ranks, halo_steps) in [(2, 1), (5, 1), (2, 3), (3, 2), (4, 7)] {
            let (model, recorded) = tissue(shape);
            let request = with_summary(&model, method(&mut rng), 0.1, probes(&model, &recorded));
            let schedule = Schedule { row_every: Some(4), ..every_step(17) };
            let (ahead, device) = (rng.u8(..), rng.choice(DEVICES).unwrap());
            let team = Team { halo_steps, ahead, device, ..Team::of(&model, ranks) };
            team.agrees(&model, &request, &schedule, &format!("{shape:?} on {ranks}, halo {halo_steps}"));
        }
    }
}

#[test]
fn every_back_end_exchanges_and_overlaps() {
    let mut devices: Vec<fn() -> Box<dyn Device>> =
        vec![|| Box::new(Cpu::new(Some(2)).unwrap()), || Box::new(Gpu::emulated(Estimate::Truncated).unwrap())];
    if Gpu::is_present() {
        devices.push(|| Box::new(Gpu::new(0).unwrap()));
    }
    for device in devices {
        for (model, halo_steps) in [(tissue([20, 30, 1]).0, 2), (ring(400, costly), 1)] {
            let team = Team { device, halo_steps, ahead: 0b010, ..Team::of(&model, 3) };
            team.agrees(&model, &with_summary(&model, Method::Euler, 0.05, vec![]), &every_step(5), "");
        }
    }
}

#[test]
fn ranks_that_differ_in_computing_ahead_agree_on_each_others_flags() {
    let mut cell = class(40);
    let (v, w) = (cell.state(Expr::Instance), cell.state(1.0));
    let [early, late] = [25.0, 15.0].map(|limit| Operator::Less.of([Expr::Instance, number(limit)]));
    let told = cell.algebraic(Expr::select(late, of(v), of(w)));
    let heard = cell.link(Reduction::Sum, vec![feed(0, told, (0..40).map(|k| vec![(k + 20) % 40]))]);
    cell.rate(v, heard - v);
    cell.rate(w, Expr::select(early, of(w) * 0.5, of(v)));
    let model = model([cell]);
    let team = Team { ahead: 0b01, partition: Partition::new(&model, 40, &[], 2), ..Team::of(&model, 2) };
    team.agrees(&model, &request(Method::Euler, 0.1, vec![]), &every_step(3), "");
}

#[test]
fn an_exchange_is_hidden_behind_a_whole_launch_of_what_needs_no_neighbour() {
    let model = tissue([10, 40, 1]).0;
    for (method, stages) in [(Method::Euler, 1), (Method::Rk4, 4)] {
        let mut model = model.clone();
        let state = model.classes[0].state(0.5);
        model.classes[0].rate(state, costly(of(state)));
        let plan = Team { ahead: 0b111, ..Team::of(&model, 3) }.plan(&model, &request(method, 0.1, vec![]), 1);
        let hides = |action: &&Action| {
            let Action::Exchange(exchange) = action else { return false };
            matches!(&exchange.then[..], [(call, early)] if *early == call.whole().1 && call.items > 100)
        };
        assert_eq!(plan.step.iter().filter(hides).count(), stages, "{plan}");
    }
}

fn costly(difference: Expr) -> Expr {
    (0..6).fold(difference, |x, _| Operator::Call(Function::Tanh).of([x]))
}

/// The most on any rank, in a step: phases, and values that cross to or from the device.
fn cost(team: &Team, model: &Model, method: Method) -> (f64, f64) {
    let traffic = team.agrees(model, &request(method, 0.01, vec![]), &every_step(12), "");
    let most = |part: fn(&Traffic) -> u64| traffic.iter().map(part).max().unwrap() as f64 / 12.0;
    (most(|traffic| traffic.phases), most(|traffic| traffic.transferred_bytes) / 8.0)
}

#[test]
fn each_improvement_moves_less_or_less_often() {
    let (cheap, dear) = (ring(400, |difference| difference * 0.5), ring(400, costly));
    let halves = Partition { ranks: 2, classes: vec![Owners::Listed((0..400).map(|id| id / 200).collect())] };
    let best = Team { partition: halves, ..Team::of(&cheap, 2) };
    let paper = |transfer| cost(&Team { recompute: false, transfer, ..best.clone() }, &cheap, Method::Euler);
    assert!(paper(Transfer::Everything).1 > 1000.0);
    assert_eq!([paper(Transfer::Communicated), paper(Transfer::Phase)], [(2.0, 16.0), (2.0, 4.0)]);
    assert_eq!([cost(&best, &cheap, Method::Euler), cost(&best, &cheap, Method::Rk4)], [(1.0, 4.0), (4.0, 16.0)]);
    assert_eq!(cost(&best, &dear, Method::Euler), (2.0, 4.0));

    let sheet = tissue([10, 40, 1]).0;
    assert_eq!(cost(&Team::of(&sheet, 3), &sheet, Method::Euler), (1.0, 40.0));
    assert_eq!(cost(&Team { halo_steps: 4, ..Team::of(&sheet, 3) }, &sheet, Method::Rk4).0, 0.25);
}

#[test]
fn a_ranks_memory_falls_with_their_number() {
    let mut model = tissue([1, 1, 1]).0;
    let cell = &mut model.classes[0];
    (cell.instances, cell.grid, cell.columns) = (1 << 36, Some(Grid { shape: [1 << 18, 1 << 18, 1] }), vec![]);
    cell.variables[2].value = Expr::Instance;
    let request = request(Method::Euler, 0.1, vec![]);
    let (whole, part) =
        (compile(&model, &request).unwrap().bytes(), Team::of(&model, 64).plan(&model, &request, 9).bytes());
    assert!((part as f64) < 1.01 * whole as f64 / 64.0, "{part} of {whole}");
}

#[test]
fn the_earliest_failure_of_any_rank_is_the_one_reported() {
    let mut cell = class(9);
    let ends = cell.column(&[9.0, 9.0, 0.7, 9.0, 9.0, 0.3, 9.0, 0.3, 9.0]);
    let x = cell.state(1.0);
    cell.rate(x, Operator::Sqrt.of([ends - Expr::Time]));
    let model = model([cell]);
    let request = with_summary(&model, Method::Euler, 0.125, probes(&model, &[x]));
    for survive_failures in [false, true] {
        let mut team = Team::of(&model, 3);
        team.partition.classes = vec![Owners::Listed(vec![0, 0, 0, 2, 2, 2, 1, 1, 1])];
        team.agrees(&model, &request, &Schedule { survive_failures, ..every_step(20) }, "");
    }
}
