//! `blastema exec`. Real CUDA programs run through the real libraries and workers, on a stand-in for NVIDIA's driver.
//!
//! The ignored tests need g++, and in `CUDA_HOME` a toolkit such as the `nvidia/cu13` folder of NVIDIA's PyPI packages.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::sync::LazyLock;
use std::{env, fs};

use crate::{Folder, Outcome, example};

fn shell(options: &str, script: &str) -> Outcome {
    Outcome::of(Folder::new().command(&format!("exec {options} -- sh -c")).arg(script))
}

#[test]
fn output_and_status_pass_through() {
    let outcome = shell("--redundancy 2", "echo out; echo err >&2; exit 42");
    assert_eq!((outcome.status, &*outcome.stdout, &*outcome.stderr), (Some(42), "out\n", "err\n"));
    assert_eq!(shell("", "kill -KILL $$").status, Some(128 + 9));
    assert_eq!(
        shell("", "trap 'exit 5' TERM; sleep 0.2; kill -TERM $PPID; while :; do sleep 0.1; done").status,
        Some(5)
    );
}

#[test]
fn a_program_gets_our_libraries_and_no_real_card() {
    let outcome = shell("", "echo \"[$CUDA_VISIBLE_DEVICES]\"; grep -o '/.*libcuda.*' /proc/$$/maps | uniq");
    let (devices, libraries) = outcome.stdout.split_once('\n').unwrap();
    let mut names: Vec<_> = libraries.lines().map(|path| path.rsplit('/').next().unwrap()).collect();
    names.sort_unstable();
    assert_eq!((devices, names), ("[]", vec!["libcuda.so.1", "libcudart.so.12", "libcudart.so.13"]));
    assert!(libraries.lines().all(|path| !Path::new(path).exists()));
}

#[test]
fn a_program_that_could_have_escaped_is_reported() {
    Folder::new().call("exec -- env -i true").exits(0).says("used no virtual GPU");
}

#[test]
fn wrong_calls_are_refused() {
    for (words, status, message) in [
        ("exec", 2, "<PROGRAM>"),
        ("exec --mode lax -- true", 2, "strict, outputs, failover"),
        ("exec --checkpoint here -- true", 2, "--checkpoint is not for exec"),
        ("exec --mode failover --redundancy 2 -- true", 1, "compares nothing"),
        ("exec --servers local/cpu -- true", 1, "local/cpu is not a GPU"),
        ("exec -- ./absent", 1, "cannot run ./absent"),
    ] {
        let outcome = Folder::new().call(words);
        assert!(outcome.status == Some(status) && outcome.stderr.contains(message), "{words}: {}", outcome.stderr);
    }
    let outcome = Outcome::of(Folder::new().command("exec -- true").env("DSCUDA_SERVER_SPARE", "a:x"));
    assert!(outcome.stderr.contains("DSCUDA_SERVER_SPARE: `a:x` has no valid port"), "{}", outcome.stderr);
}

fn toolkit() -> PathBuf {
    env::var_os("CUDA_HOME").expect("CUDA_HOME must name a CUDA toolkit").into()
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

fn host_library(source: &Path, library: &Path) -> Command {
    let (mut command, driver) = (Command::new("g++"), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/driver"));
    command.args("-std=c++17 -O1 -fpermissive -w -shared -fPIC -include kernels.h".split(' ')).current_dir(driver);
    command.arg("-I").arg(toolkit().join("include")).arg("-I").arg(example("cuda")).arg(source).arg("-o").arg(library);
    command
}

/// The folder with the stand-in driver.
static DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("driver");
    fs::create_dir_all(&folder).unwrap();
    // Another test process may be loading the library, so it is replaced in one step.
    let built = folder.join(process::id().to_string());
    succeed(host_library("driver.cpp".as_ref(), &built).arg("-Wl,-soname,libcuda.so.1"));
    fs::rename(built, folder.join("libcuda.so.1")).unwrap();
    folder
});

struct Program(Folder);

impl Program {
    fn build(name: &str) -> Self {
        Self::linked(name, "shared")
    }

    fn linked(name: &str, runtime: &str) -> Self {
        let (program, source) = (Self::compiled(name, runtime), example(&format!("cuda/{name}.cu")));
        let text = fs::read_to_string(source).unwrap();
        let without_launch = |part| str::split_once(part, ">>>").map_or(part, |(_, rest)| rest);
        program.0.write("kernels.cpp", text.split("<<<").map(without_launch).collect::<String>());
        let mut command = host_library(&program.0.path("kernels.cpp"), &program.0.path("kernels.so"));
        succeed(command.arg(DRIVER.join("libcuda.so.1")));
        program
    }

    /// Without kernels that the stand-in could run.
    fn compiled(name: &str, runtime: &str) -> Self {
        let (folder, libraries) = (Folder::new(), toolkit().join("lib"));
        // The PyPI package lacks this name, which the linker looks for.
        symlink(libraries.join("libcudart.so.13"), folder.path("libcudart.so")).unwrap();
        let mut nvcc = Command::new(toolkit().join("bin/nvcc"));
        nvcc.args(["-cudart", runtime, "-L", ".", "-o", "program", "-L"]).arg(libraries);
        succeed(nvcc.arg(example(&format!("cuda/{name}.cu"))).current_dir(folder.path("")));
        Self(folder)
    }

    /// `words` are options, and may end in `-- ./program` with its arguments.
    fn command(&self, words: &str) -> Command {
        let program = if words.contains("./program") { "" } else { "-- ./program" };
        self.with_driver(&format!("exec {words} {program}"))
    }

    fn with_driver(&self, words: &str) -> Command {
        let mut command = self.0.command(words);
        command.env("LD_LIBRARY_PATH", &*DRIVER).env("TEST_KERNELS", self.0.path("kernels.so"));
        command
    }

    fn run(&self, words: &str) -> Outcome {
        Outcome::of(&mut self.command(words))
    }

    /// Kills the first worker when the program is halfway.
    fn run_and_kill(&self, words: &str) -> Outcome {
        let mut command = self.command(&format!("--verbose {words}"));
        command.env("PAUSE_HALFWAY", "1").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (mut errors, mut stderr) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        while !stderr.ends_with("halfway\n") {
            assert_ne!(errors.read_line(&mut stderr).unwrap(), 0, "{stderr}");
        }
        let process = stderr.split("worker 1 (gpu, process ").nth(1).unwrap().split(')').next().unwrap();
        succeed(Command::new("sh").args(["-c", &format!("kill -KILL {process}")]));
        let output = child.wait_with_output().unwrap();
        errors.read_to_string(&mut stderr).unwrap();
        Outcome { status: output.status.code(), stdout: String::from_utf8(output.stdout).unwrap(), stderr }
    }

    /// The output of an undisturbed run, in which the program's own checks hold.
    fn expected(&self) -> String {
        let Outcome { status, stdout, stderr } = self.run("");
        assert!(status == Some(0) && stderr.is_empty() && !stdout.contains("WRONG"), "{stdout}{stderr}");
        stdout
    }
}

#[track_caller]
fn gives(outcome: Outcome, expected: &str, message: &str) {
    assert_eq!((outcome.status, &*outcome.stdout), (Some(0), expected), "{}", outcome.stderr);
    assert!(outcome.stderr.contains(message), "{}", outcome.stderr);
}

#[track_caller]
fn stops(outcome: Outcome, expected: &str, message: &str) {
    assert!(outcome.status == Some(1) && outcome.stderr.contains(message), "{}", outcome.stderr);
    assert!(expected.starts_with(&outcome.stdout), "{}", outcome.stdout);
}

#[test]
#[ignore = "needs nvcc and g++"]
fn programs_survive_every_kind_of_fault() {
    for (name, step) in [("argon", 55), ("matrix", 3), ("list", 41), ("stencil", 21)] {
        let program = Program::build(name);
        let expected = program.expected();
        assert_ne!(program.run(&format!("--inject flip@{step}")).stdout, expected);
        for checkpoints in ["", "--checkpoint-every 2", "--checkpoint-every 1000 --mode outputs"] {
            let run = |options: &str| program.run(&format!("{checkpoints} {options}@{step}"));
            gives(run("--redundancy 2 --inject flip"), &expected, "the workers disagree");
            gives(run("--redundancy 3 --inject flip"), &expected, "was outvoted");
            gives(run("--redundancy 2 --spares 1 --inject stuck"), &expected, "takes over from worker 1");
            stops(run("--redundancy 2 --inject stuck"), &expected, "no spare");
            stops(run("--inject kill"), &expected, "no spare");
        }
        for mode in ["strict", "outputs --redundancy 2", "failover"] {
            let outcome = program.run_and_kill(&format!("--spares 1 --checkpoint-every 2 --mode {mode}"));
            gives(outcome, &expected, "takes over from worker 1");
        }
    }
}

#[test]
#[ignore = "needs nvcc and g++"]
fn corruption_in_an_unverified_checkpoint_does_not_spread() {
    let program = Program::build("argon");
    let (expected, options) = (program.expected(), "--mode outputs --redundancy 2 --checkpoint-every 56");
    for spares in 0..4 {
        stops(program.run(&format!("{options} --spares {spares} --inject flip@55")), &expected, "checkpoints differ");
    }
}

#[test]
#[ignore = "needs nvcc and g++"]
fn the_runtimes_services_work_on_several_gpus_and_after_a_takeover() {
    let program = Program::build("tour");
    let expected = program.expected();
    assert_eq!((expected.matches(": right").count(), expected.matches("kernel 1 says hello").count()), (8, 1));
    let mut command = program.command("--verbose");
    gives(Outcome::of(command.env("DSCUDA_SERVER", "local,local local")), &expected, "GPU 1: ");
    for every in [1, 3, 1000] {
        let outcome = program.run_and_kill(&format!("--redundancy 2 --spares 1 --checkpoint-every {every}"));
        gives(outcome, &expected, "takes over");
    }
    gives(Outcome::of(program.command("--redundancy 2").env("TEST_TAKEN_ADDRESS", "0x100000000000")), &expected, "");
    stops(program.run("--servers local:0,local:1"), "", "needs them alike");
}

#[test]
#[ignore = "needs nvcc and g++"]
fn the_drivers_own_forms_work() {
    let expected = "plane: 9 10 13 14\nvolume: 12 13 20 21\nfills: 7 7 65537 3 7 7 6 7\n\
                    launches: 308 209 110 11\nstart: right\n";
    gives(Program::build("driver_calls").run_and_kill("--spares 1"), expected, "takes over");
}

#[test]
#[ignore = "needs nvcc and g++"]
fn a_client_without_a_driver_uses_a_server() {
    let program = Program::build("list");
    assert_eq!(program.0.call("credentials keys").status, Some(0));
    let mut serve = program.with_driver("serve --listen 127.0.0.1:0 --credentials keys --allow-injection");
    let mut server = serve.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(server.stderr.take().unwrap()).lines();
    let address = lines.next().unwrap().unwrap().replace("listening on ", "");
    let mut client = program.0.command("exec --credentials keys --checkpoint-every 9 --inject kill@50 -- ./program");
    let outcome = Outcome::of(client.env("DSCUDA_SERVER", &address).env("DSCUDA_SERVER_SPARE", &address));
    server.kill().and_then(|()| server.wait()).unwrap();
    gives(outcome, &program.expected(), "takes over");
}

#[test]
#[ignore = "needs nvcc and g++"]
fn a_program_that_is_not_deterministic_is_told_so_and_has_modes_that_fit() {
    let program = Program::build("atomics");
    let expected = program.expected();
    for workers in ["--redundancy 2", "--redundancy 2 --spares 1", "--redundancy 3"] {
        let outcome = program.run(&format!("{workers} --checkpoint-every 4"));
        assert!(outcome.stderr.contains("They differ in allocation 2 (256 bytes"), "{}", outcome.stderr);
        assert!(!outcome.stderr.contains("takes over"), "{}", outcome.stderr);
        stops(outcome, &expected, "the program is not deterministic");
    }
    let outputs = "--redundancy 2 --spares 1 --checkpoint-every 4 --mode outputs";
    gives(program.run_and_kill(outputs), &expected, "takes over");
    let expected = program.run("-- ./program print").stdout;
    let outcome = program.run(&format!("{outputs} -- ./program print"));
    assert!(!outcome.stderr.contains("takes over"), "{}", outcome.stderr);
    stops(outcome, &expected, "the program is not deterministic");
    gives(program.run_and_kill("--spares 1 --mode failover -- ./program print"), &expected, "takes over");
}

#[test]
#[ignore = "needs nvcc and g++"]
fn a_programs_own_errors_reach_it() {
    let program = Program::build("mistakes");
    let expected = "MemoryAllocation MemoryAllocation cudaSuccess InvalidDevice InvalidValue InvalidValue \
                    InvalidSymbol InvalidValue InvalidValue InvalidValue NotSupported cudaSuccess \
                    encountered IllegalAddress IllegalAddress cudaSuccess cudaSuccess";
    for workers in ["", "--spares 1", "--redundancy 2 --spares 1"] {
        let Outcome { status, stdout, stderr } = program.run(&format!("{workers} -- ./program managed"));
        let last_words = stdout.lines().map(|line| line.rsplit(' ').next().unwrap().trim_start_matches("cudaError"));
        assert_eq!((status, last_words.collect::<Vec<_>>().join(" ")), (Some(7), expected.into()), "{stderr}");
        assert!(stderr.contains("cudaMallocManaged is not supported") && !stderr.contains("takes over"), "{stderr}");
    }
}

#[test]
#[ignore = "needs nvcc and g++"]
fn a_static_runtime_is_told_how_to_relink() {
    let outcome = Program::linked("matrix", "static").run("");
    assert!(outcome.status == Some(2) && outcome.stderr.contains("nvcc -cudart shared"), "{}", outcome.stderr);
}

#[test]
#[ignore = "needs nvcc and g++"]
fn thrust_finds_every_symbol_that_it_needs() {
    let program = Program::compiled("sort", "shared");
    let outcome = Outcome::of(program.command("--servers local:9").env("LD_BIND_NOW", "1"));
    stops(outcome, "", "GPU 9 cannot be used");
}
