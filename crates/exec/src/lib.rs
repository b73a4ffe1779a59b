//! Runs CUDA programs on fault-tolerant virtual GPUs.
//!
//! ```text
//! program ─ libcuda ═ pipe ═ host ─ ForeignGroup ─ links ─ workers ─ card ─ NVIDIA's driver
//!                            └──── blastema exec ────┘
//! ```
//!
//! The log, the checkpoints and the keys stay out of the program's process, where a stray write could damage them.
//! The program gets only thin libraries, which are carried in this crate and unpacked for each run (`launcher`).

cfg_select! {
    target_os = "linux" => {
        mod addresses;
        mod card;
        mod host;
        mod images;
        mod launcher;
        mod system;

        pub use card::open_card;
        pub use launcher::run;
    }
    _ => {
        mod elsewhere;

        pub use elsewhere::{open_card, run};
    }
}

pub use blastema_conduit::MAX_GPUS;
use blastema_virtual::{Mode, Options};

/// What a program is given.
pub struct Plan {
    pub gpus: Vec<Options>,
    pub mode: Mode,
    /// Whether to name the workers as they start.
    pub verbose: bool,
}
