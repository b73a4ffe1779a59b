//! The vector instructions that kernels are compiled for.

use blastema_device::{DeviceError, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionSet {
    Avx512,
    /// With FMA.
    Avx2,
    Neon,
    /// The C compiler's generic vectors, and the C library's `fma`.
    Portable,
}

impl InstructionSet {
    const FASTEST_FIRST: [Self; 4] = [Self::Avx512, Self::Avx2, Self::Neon, Self::Portable];

    /// The sets that this processor runs, fastest first.
    pub fn available() -> Vec<Self> {
        Self::FASTEST_FIRST.into_iter().filter(|set| set.is_available()).collect()
    }

    /// The set that `BLASTEMA_VECTORS` names, or else the fastest.
    pub fn from_environment() -> Result<Self> {
        let available = Self::available();
        let Some(wanted) = std::env::var_os("BLASTEMA_VECTORS").filter(|name| !name.is_empty()) else {
            return Ok(available[0]);
        };
        available.iter().copied().find(|set| wanted.eq_ignore_ascii_case(set.keyword())).ok_or_else(|| {
            let choices = available.iter().map(|set| set.keyword()).collect::<Vec<_>>().join(", ");
            DeviceError::Unavailable(format!("BLASTEMA_VECTORS is {wanted:?}, but this processor offers {choices}"))
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Avx512 => "AVX-512",
            Self::Avx2 => "AVX2",
            Self::Neon => "NEON",
            Self::Portable => "portable",
        }
    }

    fn keyword(self) -> String {
        self.name().replace('-', "").to_lowercase()
    }

    pub(crate) fn is_available(self) -> bool {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => {
                is_x86_feature_detected!("avx512f")
                    && is_x86_feature_detected!("avx512dq")
                    && is_x86_feature_detected!("avx512vl")
                    && is_x86_feature_detected!("avx512bw")
            }
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => true,
            _ => self == Self::Portable,
        }
    }

    /// How eagerly to interleave chains of operations. More hides more latency, until the registers run out.
    pub(crate) fn issue_width(self) -> usize {
        match self {
            Self::Avx512 | Self::Neon => 3,
            Self::Avx2 | Self::Portable => 1,
        }
    }

    /// Never `-march=native`: unlike machines may share a cache.
    pub(crate) fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Avx512 => &[
                "-mavx512f",
                "-mavx512dq",
                "-mavx512vl",
                "-mavx512bw",
                "-mfma",
                "-mtune=skylake-avx512",
                "-mprefer-vector-width=512",
            ],
            Self::Avx2 => &["-mavx2", "-mfma", "-mtune=skylake"],
            Self::Neon => &[],
            Self::Portable => &["-DPORTABLE"],
        }
    }
}
