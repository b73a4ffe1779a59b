//! Nothing but the run file decides a result.

use blastema_cuda::{Estimate, Gpu};
use blastema_device::{DeviceKind, Queue};
use blastema_interpreter::Interpreter;

use super::disguise::AsGpu;
use super::*;

/// On chip, with a wall and quenches; all pairs; and lists, in a tilted box.
fn setups(folder: &Path) -> Vec<Setup> {
    let ladders = File {
        dynamics: "step = 0.005, equilibration = 7, steps = 30, seed = 5",
        exchange: "temperatures = [3, 3.02], every = 10, ladders = 2",
        ..ARGON
    };
    let cluster = File {
        system: "lattice = 'random', sphere = 1.6",
        potential: "kind = 'morse', alpha = 4, truncation = 'none'",
        rest: "minimise = { every = 20, iterations = 40 }\n\
               species = [{ name = 'A', atoms = 6, mass = 2 }, { name = 'B', atoms = 7, r0 = 0.9 }]",
        ..ladders
    };
    let all_pairs = File { system: "lattice = 'bcc', atoms = 259, density = 0.7", ..ladders };
    [ladders, cluster, all_pairs, File { system: &tilted_system(folder, 9), ..ladders }].map(|file| file.setup()).into()
}

#[test]
fn devices_threads_and_batches() {
    let folder = tempfile::tempdir().unwrap();
    for mut setup in setups(folder.path()) {
        // The interpreter and the emulated GPU are slow.
        if setup.atoms() > 100 {
            (setup.exchange.ladders, setup.dynamics.steps) = (1, 1);
            setup.exchange.temperatures.truncate(if setup.atoms() > 300 { 1 } else { 2 });
        }
        let expected = run_on(&setup, &mut Interpreter::with_threads(1), u64::MAX);
        assert_eq!(run_on(&setup, &mut cpu(), 2), expected);
        assert_eq!(run_on(&setup, &mut Cpu::new(Some(3)).unwrap(), 13), expected);
        assert_eq!(run_on(&setup, &mut Gpu::emulated(Estimate::Truncated).unwrap(), 25), expected);
    }
}

#[test]
fn replicas_that_share_a_group_on_a_gpu() {
    let exchange = "temperatures = [1.0], every = 2, ladders = 513";
    let system = "lattice = 'random', atoms = 7, sphere = 1.3";
    let setup = File { system, dynamics: "step = 0.003, steps = 2", exchange, ..ARGON }.setup();
    let expected = run_on(&setup, &mut cpu(), 9);
    assert_eq!(run_on(&setup, &mut Gpu::emulated(Estimate::Truncated).unwrap(), 9), expected);
}

/// The interpreter checks every index. The liquid is hot enough to rebuild its lists, and the wall crushes the mixture
/// until it outgrows them.
#[test]
fn a_list_for_each_atom_on_a_gpu() {
    let liquid = File {
        system: "lattice = 'fcc', atoms = 1372, density = 0.7",
        dynamics: "step = 0.004, steps = 12",
        exchange: "temperatures = [12], every = 12",
        ..ARGON
    };
    let crushed = File {
        system: "lattice = 'random', density = 0.02, sphere = 5, wall_stiffness = 0.8",
        dynamics: "step = 0.004, steps = 300",
        exchange: "temperatures = [3, 3.1], every = 50",
        rest: "species = [{ name = 'A', atoms = 600 }, { name = 'B', atoms = 300, epsilon = 0.5 }]",
        ..ARGON
    };
    let (strict, quick) = (&mut AsGpu(Interpreter::with_threads(1)), &mut AsGpu(cpu()));
    for (setup, device) in [(liquid.setup(), strict as &mut dyn Device), (crushed.setup(), quick)] {
        assert!(blastema_remd::kernels(&setup, DeviceKind::Gpu).unwrap().iter().any(|kernel| kernel.name == "List"));
        assert_eq!(run_on(&setup, device, 99), run_on(&setup, &mut cpu(), 99));
    }
}

#[test]
fn any_number_of_ranks() {
    let folder = tempfile::tempdir().unwrap();
    let crushed = File {
        system: "lattice = 'random', atoms = 900, density = 0.02, sphere = 5, wall_stiffness = 0.8",
        dynamics: "step = 0.004, steps = 300",
        exchange: "temperatures = [3, 3.1], every = 50",
        rest: FRAMES,
        ..ARGON
    };
    for setup in setups(folder.path()).into_iter().chain([crushed.setup()]) {
        let expected = run_on(&setup, &mut cpu(), 99);
        let as_rank = |ranks: Communicator| {
            let mut device = cpu();
            let mut simulation = Simulation::new(&setup, &mut device, ranks).unwrap();
            simulation.start().unwrap();
            finish(simulation, 21)
        };
        // Whole ladders, split ones, and more ranks than walkers.
        for size in [2, 3, 5] {
            std::thread::scope(|scope| {
                let ranks = Communicator::for_threads(size).into_iter();
                let mut threads: Vec<_> = ranks.map(|ranks| scope.spawn(|| as_rank(ranks))).collect();
                assert_eq!(threads.remove(0).join().unwrap(), expected);
            });
        }
    }
}

#[test]
fn a_run_goes_on_from_its_state_alone() {
    let folder = tempfile::tempdir().unwrap();
    for setup in setups(folder.path()) {
        let (mut old_device, mut new_device) = (cpu(), cpu());
        let mut old = Simulation::new(&setup, &mut old_device, Communicator::default()).unwrap();
        old.start().unwrap();
        old.advance(21).unwrap();
        let mut new = Simulation::new(&setup, &mut new_device, Communicator::default()).unwrap();
        let ((from, spans), (to, _)) = (old.state(), new.state());
        for span in spans {
            let mut bytes = vec![0; span.length as usize * span.element.bytes()];
            from.read(Queue::MAIN, span.from, &mut bytes).unwrap();
            to.write(Queue::MAIN, span.from, &bytes).unwrap();
        }
        new.skip_to(21).unwrap();
        assert_eq!(finish(new, 5), finish(old, 99));
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_every_kernel() {
    let folder = tempfile::tempdir().unwrap();
    for setup in setups(folder.path()) {
        let kernels = blastema_remd::kernels(&setup, DeviceKind::Gpu).unwrap();
        assert!(blastema_cuda::compile(&kernels, 90).unwrap().starts_with(b"\x7fELF"));
    }
}
