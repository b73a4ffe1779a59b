//! The JSON Schemas of the files that people write. `tests/manual/test_schemas.py` holds them to the readers.

use clap::ValueEnum;

#[derive(Clone, Copy, ValueEnum)]
pub enum Schema {
    /// The files of `blastema run`
    Experiment,
    /// The files of `blastema remd`
    Remd,
}

impl Schema {
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Experiment => "experiment.schema.json",
            Self::Remd => "remd.schema.json",
        }
    }

    pub fn text(self) -> &'static str {
        match self {
            Self::Experiment => include_str!("../../schemas/experiment.schema.json"),
            Self::Remd => include_str!("../../schemas/remd.schema.json"),
        }
    }
}
