//! What a virtual GPU says of itself. It is what its first worker's card said, less what we do not offer.

use blastema_conduit::status::*;

use crate::abi::{self, Out, Result, require};
use crate::gpu::{self, Gpu, Locked};

/// The release of CUDA whose headers these libraries follow.
const CUDA_VERSION: i32 = 13000;

// Values of `CUdevice_attribute`.
pub const MAX_THREADS: usize = 1;
pub const MAX_BLOCK: usize = 2;
pub const MAX_GRID: usize = 5;
pub const MAX_REGISTERS: usize = 12;
pub const MULTIPROCESSORS: usize = 16;

impl Gpu {
    pub fn attribute(&self, which: usize) -> i32 {
        match which {
            // Concurrent kernels, and stream priorities.
            31 | 78 => 0,
            // Managed and pageable memory, and the host's own pointers and atomics.
            83 | 86 | 88 | 89 | 91 | 100 | 101 | 147 => 0,
            // Stream memory operations, and launches on several devices.
            92..=94 | 96 | 98 | 122 | 123 => 0,
            // Virtual memory, pools, arrays, clusters, and all sharing with other processes and devices.
            102..=105 | 107 | 110 | 112 | 114..=121 | 124 | 125 | 127..=129 | 132 | 135..=138 | 141..=146 => 0,
            _ => self.description.attributes.get(which).copied().unwrap_or(0),
        }
    }
}

fn described(device: i32) -> Result<Locked> {
    gpu::open(gpu::ordinal(device)?)
}

/// Virtual GPUs on one card still differ.
fn uuid(gpu: &Gpu) -> [u8; 16] {
    (u128::from_be_bytes(gpu.description.uuid) ^ gpu.ordinal as u128).to_be_bytes()
}

/// A run of fields in `cudaDeviceProp`, by the attributes that they hold.
enum Fields {
    Integers(&'static [usize]),
    Size(usize),
    /// An integer that CUDA 13 dropped.
    Before13(usize),
}

/// From `sharedMemPerBlock` on.
#[rustfmt::skip]
const PROPERTIES: &[Fields] = {
    use Fields::*;
    &[
        Size(8), Integers(&[12, 10]), Size(11), Integers(&[1, 2, 3, 4, 5, 6, 7]), Before13(13), Size(9),
        Integers(&[75, 76]), Size(14), Size(51), Before13(15), Integers(&[16]), Before13(17), Integers(&[18, 19]),
        Before13(20), Integers(&[21, 77]), Before13(69),
        Integers(&[22, 23, 73, 74, 70, 71, 72, 45, 46, 24, 25, 26, 47, 48, 49, 52, 42, 43, 27, 28, 29, 53, 54]),
        Integers(&[55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68]), Size(30),
        Integers(&[31, 32, 33, 34, 50, 35, 40, 41]), Before13(36), Integers(&[37, 38, 108, 39, 78, 79, 80]), Size(81),
        Integers(&[82, 83, 84, 85, 86]), Before13(87), Integers(&[88, 89, 90, 91, 95]), Before13(96), Size(97),
        Integers(&[100, 101, 106, 109]), Size(111),
        Integers(&[99, 112, 113, 114, 115, 116, 117, 118, 119, 121, 125, 120, 129]),
    ]
};

fn properties(gpu: &Gpu, major: u32) -> Vec<u8> {
    let mut bytes: Vec<u8> = gpu.description.name.bytes().take(255).collect();
    bytes.resize(256, 0);
    bytes.extend(uuid(gpu));
    bytes.resize(288, 0);
    bytes.extend(gpu.description.total_bytes.to_ne_bytes());
    let (added, size) = if major == 13 { (&[130, 131, 133, 134, 139, 140, 143][..], 1008) } else { (&[][..], 1032) };
    for fields in PROPERTIES.iter().chain([&Fields::Integers(added)]) {
        match *fields {
            Fields::Integers(which) => bytes.extend(which.iter().flat_map(|&which| gpu.attribute(which).to_ne_bytes())),
            Fields::Before13(which) if major < 13 => bytes.extend(gpu.attribute(which).to_ne_bytes()),
            Fields::Before13(_) => {}
            Fields::Size(which) => {
                bytes.resize(bytes.len().next_multiple_of(8), 0);
                bytes.extend(i64::from(gpu.attribute(which)).to_ne_bytes());
            }
        }
    }
    bytes.resize(size, 0);
    bytes
}

exports! {
    [cuInit](flags: u32) { require(flags == 0, INVALID_VALUE).and(require(gpu::count() > 0, NO_DEVICE)) }
    [cuDriverGetVersion cudaDriverGetVersion](version: Out<i32>) { version.set(CUDA_VERSION) }
    [cuDeviceGetCount cudaGetDeviceCount](count: Out<i32>) { count.set(gpu::count() as i32) }
    [cuDeviceGet](device: Out<i32>, ordinal: i32) { device.set(gpu::ordinal(ordinal)? as i32) }
    [cuDeviceGetName](name: u64, room: i32, device: i32) {
        abi::write_text(name, room, &described(device)?.description.name)
    }
    [cuDeviceGetUuid cuDeviceGetUuid_v2](to: Out<[u8; 16]>, device: i32) { to.set(uuid(&*described(device)?)) }
    [cuDeviceTotalMem_v2](bytes: Out<u64>, device: i32) { bytes.set(described(device)?.description.total_bytes) }
    [cuDeviceGetAttribute cudaDeviceGetAttribute](value: Out<i32>, which: u32, device: i32) {
        let (gpu, which) = (described(device)?, which as usize);
        require((1..gpu.description.attributes.len()).contains(&which), INVALID_VALUE)?;
        value.set(gpu.attribute(which))
    }
    [cuDeviceComputeCapability](major: Out<i32>, minor: Out<i32>, device: i32) {
        let gpu = described(device)?;
        major.set(gpu.attribute(75)).and(minor.set(gpu.attribute(76)))
    }
    [cuDeviceGetPCIBusId cudaDeviceGetPCIBusId](text: u64, room: i32, device: i32) {
        let gpu = described(device)?;
        let [domain, bus, slot] = [50, 33, 34].map(|which| gpu.attribute(which));
        abi::write_text(text, room, &format!("{domain:04X}:{bus:02X}:{slot:02X}.0"))
    }
    // CUDA 12's header gives the name a suffix, and CUDA 13's does not.
    [cudaGetDeviceProperties](to: u64, device: i32) { abi::write(to, &properties(&*described(device)?, 13)) }
    [cudaGetDeviceProperties_v2](to: u64, device: i32) { abi::write(to, &properties(&*described(device)?, 12)) }
}
