//! Digests of buffers, computed where the data is.
//!
//! Each element is mixed with a key, which says where in the whole state it belongs, into 128 bits. A digest is the
//! sum of those, so the order of elements and their division among chunks, buffers or machines cannot show: the
//! digests of disjoint parts add up to that of the whole. For one key, each half of the mix depends on all the
//! element's bits and the first half is one-to-one, so a change of a single element always shows. This guards against
//! faults, not against an adversary.

use std::ops::{Add, BitXor, Mul, Shr};

use blastema_kernel::{AtomicOp, Builder, Kernel, Scalar, Term, Type};
use serde::{Deserialize, Serialize};

use crate::{BufferId, BufferRole, BufferSpec, Device, DeviceError, KernelId, Launch, Place, Queue, Result};

/// Buffer and kernel ids from here up are left to [`Hasher::reserved`]. Devices must therefore accept sparse ids.
pub const FIRST_RESERVED_ID: u32 = 0xffff_0000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(pub [u64; 2]);

impl Digest {
    /// The digest of one element.
    pub fn of(key: u64, value: Scalar) -> Self {
        let bits = if value.ty.is_float() && value.to_f64().is_nan() { canonical_nan(value.ty) } else { value.bits };
        Self(mix(Word(key), Word(bits)).map(|word| word.0))
    }

    /// The digest of little-endian elements whose keys count up from `first_key`: what a [`Hasher`] gives for them.
    /// Bytes after the last whole element are ignored.
    pub fn of_bytes(element: Type, first_key: u64, bytes: &[u8]) -> Self {
        fn sum<const WIDTH: usize>(ty: Type, first_key: u64, bytes: &[u8]) -> Digest {
            let digest = |(position, element): (usize, &[u8; WIDTH])| {
                let mut word = [0; 8];
                word[..WIDTH].copy_from_slice(element);
                Digest::of(first_key.wrapping_add(position as u64), Scalar { ty, bits: u64::from_le_bytes(word) })
            };
            bytes.as_chunks().0.iter().enumerate().map(digest).sum()
        }
        match element {
            Type::Bool => sum::<1>(element, first_key, bytes),
            Type::I32 | Type::F32 => sum::<4>(element, first_key, bytes),
            Type::I64 | Type::F64 => sum::<8>(element, first_key, bytes),
        }
    }
}

impl Add for Digest {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self([self.0[0].wrapping_add(other.0[0]), self.0[1].wrapping_add(other.0[1])])
    }
}

impl std::ops::AddAssign for Digest {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl std::iter::Sum for Digest {
    fn sum<I: Iterator<Item = Self>>(digests: I) -> Self {
        digests.fold(Self::default(), Add::add)
    }
}

impl std::fmt::Display for Digest {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:016x}{:016x}", self.0[0], self.0[1])
    }
}

/// [`Digest::of`] inside a kernel, as two `I64`s, for data whose keys do not simply count up.
pub fn digest_terms<'b>(key: Term<'b>, value: Term<'b>) -> [Term<'b>; 2] {
    let mut bits = value;
    if value.ty.is_float() {
        let raw = value.bitcast(if value.ty == Type::F32 { Type::I32 } else { Type::I64 });
        bits = value.equals(value).select(raw, canonical_nan(value.ty) as i64);
    }
    mix(key, if bits.ty == Type::I64 { bits } else { bits.convert(Type::I64) & 0xffff_ffff })
}

fn canonical_nan(ty: Type) -> u64 {
    if ty == Type::F32 { 0x7fc0_0000 } else { 0x7ff8 << 48 }
}

/// Written once for host words and kernel terms. The shifts are by 32, which costs a GPU nothing.
fn mix<W>(key: W, bits: W) -> [W; 2]
where
    W: Copy + Add<Output = W> + BitXor<Output = W> + Add<i64, Output = W> + Mul<i64, Output = W> + Shr<i64, Output = W>,
{
    // The fractions of the golden ratio and of the roots of 2, 3, 5 and 7, made odd.
    const ODD: [u64; 5] = [
        0x9e37_79b9_7f4a_7c15,
        0x6a09_e667_f3bc_c909,
        0xbb67_ae85_84ca_a73b,
        0x3c6e_f372_fe94_f82b,
        0xa54f_f53a_5f1d_36f1,
    ];
    let fold = |word: W| word ^ (word >> 32);
    let salt = key * ODD[0] as i64 + ODD[1] as i64;
    let first = fold(fold(fold(bits ^ salt) * ODD[2] as i64) * ODD[3] as i64);
    [first, fold(fold(first + salt) * ODD[4] as i64)]
}

/// A host integer with the kernel language's operators.
#[derive(Clone, Copy)]
struct Word(u64);

macro_rules! word_operators {
    ($($trait:ident $method:ident $right:ty, |$a:ident, $b:ident| $result:expr;)*) => {$(
        impl $trait<$right> for Word {
            type Output = Self;

            fn $method(self, $b: $right) -> Self {
                let $a = self.0;
                Self($result)
            }
        }
    )*};
}

word_operators! {
    Add add Word, |a, b| a.wrapping_add(b.0);
    BitXor bitxor Word, |a, b| a ^ b.0;
    Add add i64, |a, b| a.wrapping_add(b as u64);
    Mul mul i64, |a, b| a.wrapping_mul(b as u64);
    Shr shr i64, |a, b| a >> b;
}

/// Consecutive elements of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HashRange {
    pub from: Place,
    /// The buffer's own specification, which the range is checked against.
    pub spec: BufferSpec,
    pub length: u64,
    /// The key of the first element. The others count up from it.
    pub first_key: u64,
    /// Every so many elements get a digest of their own. `u64::MAX` gives one for all.
    pub chunk_length: u64,
}

impl HashRange {
    /// A whole buffer as one chunk.
    pub fn whole(buffer: BufferId, spec: BufferSpec, first_key: u64) -> Self {
        Self { from: buffer.at(0), spec, length: spec.length, first_key, chunk_length: u64::MAX }
    }

    fn chunks(&self) -> u64 {
        self.length.div_ceil(self.chunk_length)
    }
}

/// Hashes on one device, where it loads kernels and keeps a scratch buffer as it needs them.
#[derive(Clone, Debug)]
pub struct Hasher {
    first_kernel: KernelId,
    loaded: [bool; Type::ALL.len()],
    sums: BufferId,
    /// How many digests `sums` holds; zero while it is not allocated.
    capacity: u64,
}

const GROUP_SIZE: i64 = 64;
/// Loads that each item has in flight at once.
const UNROLL: i64 = 4;
/// Enough groups to fill a large GPU.
const WANTED_GROUPS: u64 = 4096;

impl Hasher {
    /// How many kernel ids a hasher takes.
    pub const KERNELS: u32 = Type::ALL.len() as u32;

    pub fn new(first_kernel: KernelId, scratch: BufferId) -> Self {
        Self { first_kernel, loaded: Default::default(), sums: scratch, capacity: 0 }
    }

    /// A hasher with ids from [`FIRST_RESERVED_ID`] up. Hashers that share a device need different layers: the
    /// device's client takes 0, and whatever passes that client's calls on takes a higher one.
    pub fn reserved(layer: u8) -> Self {
        let first = FIRST_RESERVED_ID + u32::from(layer) * Self::KERNELS;
        Self::new(KernelId(first), BufferId(first))
    }

    /// The digests of each range's chunks, all read back at once. An empty range has none.
    pub fn hash(&mut self, device: &mut dyn Device, queue: Queue, ranges: &[HashRange]) -> Result<Vec<Vec<Digest>>> {
        let mut count = 0_u64;
        for range in ranges {
            range.spec.check()?;
            range.spec.check_range(range.from, range.length)?;
            if range.chunk_length == 0 {
                return Err(DeviceError::Invalid("a chunk to hash has no length".into()));
            }
            count = count.saturating_add(range.chunks());
        }
        if count == 0 {
            return Ok(vec![vec![]; ranges.len()]);
        }
        if count > self.capacity {
            self.release(device)?;
            let spec = BufferSpec { element: Type::I64, length: count.saturating_mul(2), role: BufferRole::Scratch };
            device.allocate(self.sums, spec)?;
            self.capacity = count;
        }
        let mut sums = vec![[0_u64; 2]; count as usize];
        device.write(queue, self.sums.at(0), bytemuck::cast_slice(&sums))?;
        let mut first_digest = 0;
        for range in ranges.iter().filter(|range| range.length > 0) {
            self.launch(device, queue, range, first_digest)?;
            first_digest += range.chunks();
        }
        device.read(queue, self.sums.at(0), bytemuck::cast_slice_mut(&mut sums))?;
        let mut digests = sums.into_iter().map(|sum| Digest(sum.map(u64::from_le)));
        Ok(ranges.iter().map(|range| digests.by_ref().take(range.chunks() as usize).collect()).collect())
    }

    /// The digest of all the ranges together.
    pub fn total(&mut self, device: &mut dyn Device, queue: Queue, ranges: &[HashRange]) -> Result<Digest> {
        Ok(self.hash(device, queue, ranges)?.into_iter().flatten().sum())
    }

    /// Frees the scratch buffer. The hasher stays usable.
    pub fn release(&mut self, device: &mut dyn Device) -> Result<()> {
        if std::mem::take(&mut self.capacity) > 0 { device.free(self.sums) } else { Ok(()) }
    }

    fn launch(&mut self, device: &mut dyn Device, queue: Queue, range: &HashRange, first_digest: u64) -> Result<()> {
        let element = range.spec.element;
        let kernel = KernelId(self.first_kernel.0.wrapping_add(element as u32));
        if !self.loaded[element as usize] {
            device.load(kernel, &[hash_kernel(element)])?;
            self.loaded[element as usize] = true;
        }
        let round = (GROUP_SIZE * UNROLL) as u64;
        let tile = round * (range.length / (WANTED_GROUPS * round)).clamp(8, 64);
        let chunk = range.chunk_length.min(range.length);
        let tiles_per_chunk = chunk.div_ceil(tile);
        let (start, end) = (range.from.element, range.from.element + range.length);
        let arguments = [start, end, range.first_key.wrapping_sub(start), chunk, tile, tiles_per_chunk, first_digest];
        let launch = Launch {
            kernel,
            items: range.chunks() * tiles_per_chunk * GROUP_SIZE as u64,
            buffers: vec![range.from.buffer, self.sums],
            arguments: arguments.map(|argument| Scalar::from(argument as i64)).into(),
            steps: 0..0,
        };
        device.launch(queue, &launch)
    }
}

/// Each group sums one tile of a chunk, with neighbouring items on neighbouring elements, and ends with two atomics.
fn hash_kernel(element: Type) -> Kernel {
    let b = Builder::with_groups(format!("hash {element}"), GROUP_SIZE as u32);
    let (data, sums) = (b.buffer(element), b.buffer(Type::I64));
    let [start, end, key_offset, chunk_length, tile_length, tiles_per_chunk, first_digest] =
        std::array::from_fn(|_| b.argument(Type::I64));
    let (lane, chunk) = (b.index_in_group(), b.group_index() / tiles_per_chunk);
    let chunk_start = start + chunk * chunk_length;
    let tile_start = chunk_start + (b.group_index() - chunk * tiles_per_chunk) * tile_length;
    let tile_end = (tile_start + tile_length).min(chunk_start + chunk_length).min(end);

    let totals = [b.local(Type::I64), b.local(Type::I64)];
    let add = |indices: &[Term]| {
        let values: Vec<_> = indices.iter().map(|&index| b.load(data, index)).collect();
        for (&index, value) in indices.iter().zip(values) {
            for (total, half) in totals.into_iter().zip(digest_terms(index + key_offset, value)) {
                b.set(total, b.get(total) + half);
            }
        }
    };
    let rounds = (tile_end - tile_start).max(0) / (GROUP_SIZE * UNROLL);
    let first_of = |round| tile_start + lane + b.constant(GROUP_SIZE * UNROLL) * round;
    b.count(0, rounds, |round| add(&Vec::from_iter((0..UNROLL).map(|row| first_of(round) + row * GROUP_SIZE))));
    b.count(0, UNROLL, |row| {
        let index = first_of(rounds) + row * GROUP_SIZE;
        b.when(index.lt(tile_end), || add(&[index]));
    });

    let shared = totals.map(|total| {
        let array = b.group_array(Type::I64, GROUP_SIZE as u32);
        b.store(array, lane, b.get(total));
        array
    });
    b.barrier();
    b.when(lane.equals(0), || {
        b.count(1, GROUP_SIZE, |other| {
            totals.into_iter().zip(shared).for_each(|(total, array)| b.set(total, b.get(total) + b.load(array, other)));
        });
        for (total, half) in totals.into_iter().zip(0_i64..) {
            b.atomic(AtomicOp::Add, sums, (first_digest + chunk) * 2 + half, b.get(total));
        }
    });
    b.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_input_bit_flips_every_output_bit_about_half_the_time() {
        const TRIALS: u64 = 2000;
        for input_bit in 0..128 {
            let flip = 1_u128 << input_bit;
            let mut flips = [0; 128];
            // Real states are as regular as this: small keys, and values that hardly differ.
            for key in 0..TRIALS {
                let bits = (-85.0 + key as f64 / 64.0).to_bits();
                let before = mix(Word(key), Word(bits));
                let after = mix(Word(key ^ (flip >> 64) as u64), Word(bits ^ flip as u64));
                for (bit, count) in flips.iter_mut().enumerate() {
                    *count += (before[bit / 64].0 ^ after[bit / 64].0) >> (bit % 64) & 1;
                }
            }
            assert!(flips.iter().all(|count| count.abs_diff(TRIALS / 2) < TRIALS / 10), "bit {input_bit}: {flips:?}");
        }
    }

    #[test]
    fn position_matters_and_a_nans_payload_does_not() {
        let digest = |values: &[f64]| Digest::of_bytes(Type::F64, 0, bytemuck::cast_slice(values));
        assert_ne!(digest(&[1.0, 2.0]), digest(&[2.0, 1.0]));
        assert_ne!(digest(&[0.0]), digest(&[-0.0]));
        assert_ne!(digest(&[0.0]), digest(&[]));
        assert_eq!(digest(&[f64::NAN]), digest(&[f64::from_bits(u64::MAX)]));
        assert_eq!(digest(&[1.0, 2.0]), digest(&[1.0]) + Digest::of(1, 2.0.into()));
        assert_eq!(Digest([1, 0xab]).to_string(), "000000000000000100000000000000ab");
    }
}
