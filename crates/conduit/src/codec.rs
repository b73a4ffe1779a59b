//! A plain little-endian encoding. Decoding never reads past the end, nor allocates more than it has read.

pub trait Wire: Sized {
    fn put(&self, to: &mut Vec<u8>);

    /// Reads a value from the front of `from`, and leaves the rest there.
    fn take(from: &mut &[u8]) -> Option<Self>;

    fn encoded(&self) -> Vec<u8> {
        let mut bytes = vec![];
        self.put(&mut bytes);
        bytes
    }

    fn decoded(mut bytes: &[u8]) -> Option<Self> {
        Self::take(&mut bytes).filter(|_| bytes.is_empty())
    }
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl Wire for $number {
            fn put(&self, to: &mut Vec<u8>) {
                to.extend(self.to_le_bytes());
            }

            fn take(from: &mut &[u8]) -> Option<Self> {
                let (bytes, rest) = from.split_first_chunk()?;
                *from = rest;
                Some(Self::from_le_bytes(*bytes))
            }
        }
    )*};
}

numbers!(u8 u32 u64 i32 f32);

impl Wire for () {
    fn put(&self, _: &mut Vec<u8>) {}

    fn take(_: &mut &[u8]) -> Option<Self> {
        Some(())
    }
}

impl Wire for bool {
    fn put(&self, to: &mut Vec<u8>) {
        to.push(u8::from(*self));
    }

    fn take(from: &mut &[u8]) -> Option<Self> {
        u8::take(from).map(|byte| byte != 0)
    }
}

impl<T: Wire + Copy + Default, const N: usize> Wire for [T; N] {
    fn put(&self, to: &mut Vec<u8>) {
        self.iter().for_each(|item| item.put(to));
    }

    fn take(from: &mut &[u8]) -> Option<Self> {
        let mut items = [T::default(); N];
        items.iter_mut().try_for_each(|item| T::take(from).map(|value| *item = value))?;
        Some(items)
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, to: &mut Vec<u8>) {
        (self.len() as u32).put(to);
        self.iter().for_each(|item| item.put(to));
    }

    fn take(from: &mut &[u8]) -> Option<Self> {
        (0..u32::take(from)?).map(|_| T::take(from)).collect()
    }
}

impl Wire for String {
    fn put(&self, to: &mut Vec<u8>) {
        self.as_bytes().to_vec().put(to);
    }

    fn take(from: &mut &[u8]) -> Option<Self> {
        Self::from_utf8(Vec::take(from)?).ok()
    }
}

/// A value, or CUDA's code for why there is none.
impl<T: Wire> Wire for Result<T, i32> {
    fn put(&self, to: &mut Vec<u8>) {
        self.as_ref().err().unwrap_or(&0).put(to);
        self.iter().for_each(|value| value.put(to));
    }

    fn take(from: &mut &[u8]) -> Option<Self> {
        match i32::take(from)? {
            0 => T::take(from).map(Ok),
            code => Some(Err(code)),
        }
    }
}

macro_rules! wire_structs {
    ($($(#[$meta:meta])* pub struct $name:ident { $($(#[$note:meta])* pub $field:ident: $ty:ty,)* })*) => {$(
        $(#[$meta])*
        pub struct $name { $($(#[$note])* pub $field: $ty,)* }

        impl $crate::Wire for $name {
            fn put(&self, to: &mut Vec<u8>) {
                $(self.$field.put(to);)*
            }

            fn take(from: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: $crate::Wire::take(from)?,)* })
            }
        }
    )*};
}

macro_rules! wire_enum {
    ($(#[$meta:meta])* pub enum $name:ident {
        $($(#[$note:meta])* $variant:ident $({ $($field:ident: $ty:ty),* })?,)*
    }) => {
        $(#[$meta])*
        pub enum $name { $($(#[$note])* $variant $({ $($field: $ty),* })?,)* }

        enum Tag { $($variant,)* }

        impl $crate::Wire for $name {
            fn put(&self, to: &mut Vec<u8>) {
                match self {$(
                    Self::$variant $({ $($field),* })? => {
                        to.push(Tag::$variant as u8);
                        $($($field.put(to);)*)?
                    }
                )*}
            }

            fn take(from: &mut &[u8]) -> Option<Self> {
                let tag = u8::take(from)?;
                $(if tag == Tag::$variant as u8 {
                    return Some(Self::$variant $({ $($field: $crate::Wire::take(from)?),* })?);
                })*
                None
            }
        }
    };
}

pub(crate) use {wire_enum, wire_structs};
