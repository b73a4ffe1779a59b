//! What this machine has of the things that a GPU run needs.

use blastema_device::Result;
use cudarc::driver::result as cuda;

use crate::card;
use crate::nvrtc::Nvrtc;

/// Every NVRTC that is new enough compiles for it.
const COMMON_ARCHITECTURE: u32 = 80;

/// Each error says how to get what is missing.
pub struct Inventory {
    /// The newest CUDA that the driver runs, as major and minor.
    pub driver: Result<(i32, i32)>,
    /// By CUDA's number, whether or not they can be used.
    pub card_names: Vec<String>,
    /// Its version and its file.
    pub nvrtc: Result<String>,
}

impl Inventory {
    /// It makes no context.
    pub fn take() -> Self {
        let count = card::count();
        let name = |ordinal| cuda::device::get(ordinal as i32).and_then(cuda::device::get_name);
        let names = (0..*count.as_ref().unwrap_or(&0)).map(|ordinal| name(ordinal).unwrap_or("unnamed".into()));
        let card_names = names.collect();
        let driver = count.and_then(|_| card::driver_version());
        let nvrtc = Nvrtc::find(COMMON_ARCHITECTURE, driver.as_ref().ok().map(|(major, _)| *major));
        Self { driver, card_names, nvrtc: nvrtc.map(|nvrtc| nvrtc.to_string()) }
    }
}
