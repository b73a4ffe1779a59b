//! `blastema new`: a copy of an example, with all that it needs.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum, ValueHint};

use super::schema::Schema;
use crate::Problem;

/// An example's opening comment lists its commands, each after this.
const COMMAND_MARK: &str = "#   ";

#[derive(Args)]
pub struct Starting {
    /// What to start from
    #[arg(value_enum, default_value = "cell")]
    kind: Kind,
    /// The folder, which may exist already; no file is overwritten [default: the kind's name]
    #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
    folder: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// One beat of a heart cell
    Cell,
    /// A drug's effect on the action potentials of 100 heart cells
    Population,
    /// A spiral wave in a sheet of heart cells
    Tissue,
    /// A spike that goes round a ring of neurons
    Network,
    /// Replica-exchange molecular dynamics of argon
    Remd,
}

/// A path under `examples/`, and the text there.
type Embedded = (&'static str, &'static str);

macro_rules! embedded {
    ($path:literal) => {
        ($path, include_str!(concat!("../../../../examples/", $path)))
    };
}

const LUO_RUDY: Embedded = embedded!("models/luo_rudy_1991.cellml");
const HODGKIN_HUXLEY: Embedded = embedded!("models/hodgkin_huxley_1952.cellml");

impl Kind {
    /// The file to edit, its schema, and the files that it names.
    fn example(self) -> (Embedded, Schema, &'static [Embedded]) {
        match self {
            Self::Cell => (embedded!("action_potential.toml"), Schema::Experiment, &[LUO_RUDY]),
            Self::Population => (embedded!("drug_block.toml"), Schema::Experiment, &[LUO_RUDY]),
            Self::Tissue => (embedded!("spiral.toml"), Schema::Experiment, &[LUO_RUDY]),
            Self::Network => (embedded!("network.toml"), Schema::Experiment, &[HODGKIN_HUXLEY, embedded!("ring.csv")]),
            Self::Remd => (embedded!("remd/argon.toml"), Schema::Remd, &[]),
        }
    }
}

impl Starting {
    /// Writes the files, and returns what to tell the user.
    pub fn write(self) -> Result<String, Problem> {
        let kind_name = || self.kind.to_possible_value().expect("no kind is hidden").get_name().into();
        let folder = self.folder.unwrap_or_else(kind_name);
        let ((path, text), schema, named) = self.kind.example();
        let name = path.rsplit_once('/').map_or(path, |(_, name)| name);
        let text = format!("#:schema ./{}\n{}", schema.file_name(), text.replace(&format!("examples/{path}"), name));
        let mut files = named.to_vec();
        // Another release's schema is no reason to refuse.
        files.extend((!folder.join(schema.file_name()).is_file()).then_some((schema.file_name(), schema.text())));
        // The file to edit comes last, so that it never stands without the others.
        files.push((name, &text));
        write_all(&folder, &files)?;

        let enter = (folder.components().any(|part| part.as_os_str() != ".")).then(|| change_directory(&folder));
        let commands = enter.as_deref().into_iter().chain(text.lines().filter_map(|it| it.strip_prefix(COMMAND_MARK)));
        let commands: String = commands.map(|command| format!("    {command}\n")).collect();
        Ok(format!("Wrote {} and the files that it needs. Next:\n\n{commands}", folder.join(name).display()))
    }
}

fn change_directory(folder: &Path) -> String {
    let folder = folder.to_string_lossy();
    let is_plain = folder.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    let word = if is_plain { folder.to_string() } else { format!("'{}'", folder.replace('\'', r"'\''")) };
    format!("cd {}{word}", if folder.starts_with('-') { "./" } else { "" })
}

/// Writes all the files or none. One that is there already with the same text will do, so examples can share a folder.
fn write_all(folder: &Path, files: &[(&str, &str)]) -> Result<(), Problem> {
    let mut missing: Vec<_> = files.iter().map(|&(name, text)| (folder.join(name), text)).collect();
    missing.retain(|(path, text)| !holds(path, text));
    if let Some((path, _)) = missing.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        return Err(Problem::new(format!("`{}` exists already, so nothing was written", path.display()))
            .help("name another folder after the kind, as in `blastema new cell study`"));
    }
    let mut made = vec![];
    for (path, text) in &missing {
        let mut write = || -> io::Result<()> {
            fs::create_dir_all(path.parent().expect("it ends in a name"))?;
            let mut file = File::create_new(path)?;
            made.push(path);
            file.write_all(text.as_bytes())
        };
        if let Err(error) = write() {
            made.iter().for_each(|path| drop(fs::remove_file(path)));
            return Err(Problem::new(format!("cannot write `{}`: {error}", path.display())));
        }
    }
    Ok(())
}

fn holds(path: &Path, text: &str) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.len() == text.len() as u64)
        && fs::read(path).is_ok_and(|bytes| bytes == text.as_bytes())
}
