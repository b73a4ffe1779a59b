//! Numbers as files store them.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Unsigned,
    Signed,
    Float,
}

#[derive(Clone, Copy)]
pub(super) struct Element {
    pub kind: Kind,
    /// In bytes: 1, 2, 4 or 8, and for a float 4 or 8.
    pub width: usize,
    pub big_endian: bool,
}

impl Element {
    /// `bytes` are those of one element.
    pub fn bits(self, bytes: &[u8]) -> u64 {
        let append = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        if self.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) }
    }

    pub fn number(self, bytes: &[u8]) -> f64 {
        let (bits, spare) = (self.bits(bytes), 64 - 8 * self.width);
        match self.kind {
            Kind::Float if spare == 0 => f64::from_bits(bits),
            Kind::Float => f32::from_bits(bits as u32).into(),
            Kind::Signed => ((bits << spare).cast_signed() >> spare) as f64,
            Kind::Unsigned => bits as f64,
        }
    }

    pub fn numbers(self, bytes: &[u8]) -> Vec<f64> {
        bytes.chunks_exact(self.width).map(|bytes| self.number(bytes)).collect()
    }

    /// A number in text, rounded as its binary form would be.
    pub fn parse(self, word: &str) -> Option<f64> {
        if self.kind == Kind::Float && self.width == 4 {
            word.parse::<f32>().ok().map(f64::from)
        } else {
            word.parse().ok()
        }
    }
}
