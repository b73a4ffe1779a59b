//! Compiles the libraries that a program is given, so that the `blastema` binary can carry them.
//!
//! Cargo cannot yet make one crate's shared library an input of another. These have no dependencies, so `rustc`
//! builds them by itself in a few seconds.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=../conduit/src");
    println!("cargo::rerun-if-changed=../libcuda/src");
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system != "linux") {
        return;
    }
    let folder = env::var("OUT_DIR").expect("Cargo sets it");
    let conduit = format!("{folder}/libblastema_conduit.rlib");
    let driver = format!("{folder}/libcuda.so.1");
    run(rustc("../conduit/src/lib.rs", "rlib", &conduit).args(["--crate-name", "blastema_conduit"]));
    run(library("../libcuda/src/lib.rs", &driver).args(["--extern", &format!("blastema_conduit={conduit}")]));
    for major in [12, 13] {
        // Programs ask for the library's name as each symbol's version, and only GNU ld will define that.
        let linking = "-Clink-args=-fuse-ld=bfd -Wl,--default-symver,--no-as-needed -l:libcuda.so.1";
        let mut command = library("../libcuda/src/versioned.rs", &format!("{folder}/libcudart.so.{major}"));
        run(command.env("CUDA_MAJOR", major.to_string()).arg(linking).args(["-L", &folder]));
    }
}

fn rustc(source: &str, kind: &str, output: &str) -> Command {
    let variable = |name| env::var(name).expect("Cargo sets it");
    let mut command = Command::new(variable("RUSTC"));
    command.args([source, "--edition=2024", "--crate-type", kind, "--target", &variable("TARGET"), "-o", output]);
    command.args(["-Cpanic=abort", "-Cstrip=symbols", &format!("-Copt-level={}", variable("OPT_LEVEL"))]);
    command.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    command
}

fn library(source: &str, output: &str) -> Command {
    let name = Path::new(output).file_name().expect("it names a file").display();
    let mut command = rustc(source, "cdylib", output);
    command.arg(format!("-Clink-arg=-Wl,-soname,{name},-Bsymbolic-functions"));
    command
}

fn run(command: &mut Command) {
    assert!(command.status().is_ok_and(|status| status.success()), "{command:?} failed");
}
