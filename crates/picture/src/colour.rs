//! Colours that can be told apart with the common kinds of colour blindness.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Colour {
    pub rgb: [u8; 3],
    pub opacity: f32,
}

/// Okabe and Ito's, without the yellow, which is faint on white.
const SERIES: [u32; 8] = [0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x000000, 0x8c8c8c];

impl Colour {
    pub const INK: Self = Self::hex(0x222222);
    pub const WHITE: Self = Self::hex(0xffffff);
    /// Where a field has no value.
    pub(crate) const ABSENT: Self = Self::hex(0xd4d4d4);
    pub(crate) const GRID: Self = Self::hex(0xebebeb);

    const fn hex(value: u32) -> Self {
        Self { rgb: [(value >> 16) as u8, (value >> 8) as u8, value as u8], opacity: 1.0 }
    }

    /// For one of `count` series.
    pub fn of_series(index: usize, count: usize) -> Self {
        match SERIES.get(index).filter(|_| count <= SERIES.len()) {
            Some(&colour) => Self::hex(colour),
            None => Gradient::Viridis.at(0.9 * index as f64 / (count.max(2) - 1) as f64),
        }
    }

    pub fn faded(self, opacity: f32) -> Self {
        Self { opacity, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gradient {
    Viridis,
    Magma,
}

impl Gradient {
    /// Few enough to leave a GIF's palette room for the greys of text.
    pub(crate) const LEVELS: usize = 208;

    pub(crate) fn levels(self) -> impl DoubleEndedIterator<Item = [u8; 3]> {
        (0..Self::LEVELS).map(move |level| self.at(level as f64 / (Self::LEVELS - 1) as f64).rgb)
    }

    fn at(self, share: f64) -> Colour {
        let gradient = if self == Self::Viridis { colorous::VIRIDIS } else { colorous::MAGMA };
        Colour { rgb: gradient.eval_continuous(share).into_array(), opacity: 1.0 }
    }
}
