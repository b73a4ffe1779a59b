//! What a run may give up for speed.

/// Exact float64 by default. Every choice gives the same bits on every device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Arithmetic {
    /// Whether costly functions of one voltage or concentration are interpolated.
    pub tables: bool,
    pub precision: Precision,
}

/// The width in which rates are computed. Time and states are float64 in both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    #[default]
    Double,
    Single,
}

impl Precision {
    pub const ALL: [Self; 2] = [Self::Double, Self::Single];

    /// The spelling in options and experiment files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Double => "f64",
            Self::Single => "f32",
        }
    }
}
