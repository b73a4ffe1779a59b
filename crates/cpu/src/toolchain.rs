//! Finding and running the C compiler.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use blastema_codegen::cache::{Cache, Key};
use blastema_device::{DeviceError, Result};

use crate::InstructionSet;
use crate::c::PRELUDE;
use crate::library::Library;

const USUAL_COMPILERS: [&str; 3] = ["cc", "gcc", "clang"];

/// What the printed code needs from any compiler in order to give the right bits.
pub const REQUIRED_FLAGS: [&str; 5] =
    ["-std=gnu11", "-fno-fast-math", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"];

const LIBRARY_FLAGS: [&str; 5] = ["-shared", "-fPIC", "-pipe", "-w", "-fno-stack-protector"];

/// The code comes optimised and in order, so `-O2` only takes longer, and the compiler should keep that order. Older
/// GCCs clear the upper halves of registers on return only among their expensive optimisations.
const GCC_FLAGS: &[&str] = &["-O1", "-fno-tree-ter", "-fno-tree-reassoc", "-fexpensive-optimizations"];
/// Left alone, Clang spills vectors across cache lines.
const CLANG_FLAGS: &[&str] = if cfg!(target_arch = "x86_64") { &["-O1", "-mstackrealign"] } else { &["-O1"] };

const PROBE: &str = "#ifdef __clang__\nconst u64 is_clang = 1;\n#else\nconst u64 is_clang = 0;\n#endif\n";
const REPORTED_LINES: usize = 12;

const HOW_TO_INSTALL: &str = if cfg!(target_os = "macos") {
    "Run `xcode-select --install`"
} else {
    "Install GCC or Clang (`apt install gcc`, `dnf install gcc` or `module load gcc`)"
};

pub struct Toolchain {
    pub instruction_set: InstructionSet,
    /// The program and its own arguments.
    command: Vec<String>,
    identity: String,
    flags: Vec<&'static str>,
    cache: Cache,
}

impl Toolchain {
    /// Takes the given command, or else the first of the usual compilers that works.
    pub fn find(command: Option<&str>, instruction_set: InstructionSet, cache: &Cache) -> Result<Self> {
        let candidates = command.map_or(USUAL_COMPILERS.to_vec(), |command| vec![command]);
        let mut problems = Vec::new();
        for candidate in candidates {
            match Self::probe(candidate, instruction_set, cache) {
                Ok(toolchain) => return Ok(toolchain),
                Err(problem) => problems.push(format!("`{candidate}`: {problem}")),
            }
        }
        Err(DeviceError::Unavailable(format!(
            "the CPU device needs a working C compiler ({}). {HOW_TO_INSTALL}, name one in CC, or use the \
             interpreter, which needs none",
            problems.join("; ")
        )))
    }

    /// Compiles and loads a trial library. That is cached like any other, so a later start runs no program.
    fn probe(command: &str, instruction_set: InstructionSet, cache: &Cache) -> std::result::Result<Self, String> {
        let command: Vec<String> = match Path::new(command).is_file() {
            true => vec![command.into()],
            false => command.split_whitespace().map(String::from).collect(),
        };
        command.first().and_then(|program| locate(program)).ok_or("not found")?;
        let identity = command.iter().map(|word| format!("{word} {:?}\n", fingerprint(word))).collect();
        let flags = [&REQUIRED_FLAGS, &LIBRARY_FLAGS, instruction_set.flags(), prefetch_flags()].concat();
        let mut toolchain = Self { instruction_set, command, identity, flags, cache: cache.clone() };
        let is_clang = Library::load(&toolchain.compile(&format!("{PRELUDE}{PROBE}"))?)?.number("is_clang")? != 0;
        toolchain.flags.extend(if is_clang { CLANG_FLAGS } else { GCC_FLAGS });
        Ok(toolchain)
    }

    /// With the program's whole path.
    pub fn command_line(&self) -> String {
        let program = locate(&self.command[0]).map_or(self.command[0].clone(), |path| path.display().to_string());
        [&[program], &self.command[1..]].concat().join(" ")
    }

    pub fn is_cached(&self, source: &str) -> bool {
        self.cache.contains(&self.key(source))
    }

    /// The bytes of a shared library.
    pub fn compile(&self, source: &str) -> std::result::Result<Vec<u8>, String> {
        self.cache.get_or_build(&self.key(source), || self.run(source).map_err(|error| error.to_string()))
    }

    fn key(&self, source: &str) -> Key {
        let target = format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS);
        Key::new(source, &self.identity, &target, &self.flags)
    }

    fn run(&self, source: &str) -> io::Result<Vec<u8>> {
        let folder = tempfile::Builder::new().prefix("blastema-").tempdir()?;
        let (input, output) = (folder.path().join("kernels.c"), folder.path().join("kernels.so"));
        fs::write(&input, source)?;
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).args(&self.flags).arg(&input).arg("-o").arg(&output).arg("-lm");
        let outcome = command.stdin(Stdio::null()).output()?;
        if !outcome.status.success() {
            let messages = String::from_utf8_lossy(&outcome.stderr);
            let messages: String = messages.lines().take(REPORTED_LINES).flat_map(|line| ["\n", line]).collect();
            return Err(io::Error::other(format!("the compiler ended with {}{messages}", outcome.status)));
        }
        fs::read(output).map_err(|error| io::Error::other(format!("the compiler wrote no library: {error}")))
    }
}

/// An EPYC steps a tissue of dozens of states up to half as fast again if they are prefetched only into its second
/// cache.
fn prefetch_flags() -> &'static [&'static str] {
    // Only AMD's processors have this extension.
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("sse4a") {
        return &["-DPREFETCH_LOCALITY=2"];
    }
    &[]
}

fn locate(program: &str) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| fs::metadata(path).is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
    if program.contains('/') {
        return Some(program.into()).filter(is_program);
    }
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(program)).find(is_program)
}

/// Changes when a program is replaced, and takes no time to get.
fn fingerprint(program: &str) -> Option<(PathBuf, u64, i64)> {
    let path = locate(program)?.canonicalize().ok()?;
    let file = fs::metadata(&path).ok()?;
    Some((path, file.len(), file.mtime()))
}
