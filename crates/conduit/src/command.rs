//! The commands. Most go from the program to `exec`, and from there unchanged to its workers and into its log.
//!
//! On a pipe, a command is a `u32` length, the command and its data. Those that give something are answered by a
//! [`Reply`]. A worker gives a `Result<T, i32>` wherever CUDA may refuse a call and carry on.

use crate::Region;
use crate::codec::{wire_enum, wire_structs};

wire_enum! {
    #[derive(Clone, Debug, PartialEq)]
    pub enum Command {
        /// For `exec` alone: starts a virtual GPU with addresses from `base` up. Gives its [`Description`].
        Open { version: u32, gpu: u32, base: u64 },
        /// For `exec` alone. Gives the address of so many zeros.
        Allocate { bytes: u64 },
        /// For `exec` alone.
        Free { address: u64 },
        /// For `exec` alone. Gives the bytes that are still to be had.
        FreeBytes,
        /// For `exec` alone. Gives the address and size of a module's variable.
        Global { module: u32, name: String },
        /// For `exec` alone: drops all memory and modules, and any error. Gives nothing, when it is done.
        Reset,

        /// For workers alone. Gives a [`Description`].
        Describe,
        /// For workers alone, who must be of this model. Gives nothing, or a refusal.
        Reserve { base: u64, bytes: u64, model: String },
        /// For workers alone. Gives a [`GlobalInfo`] or a refusal for each name.
        FindGlobals { module: u32, names: Vec<String> },
        /// For workers alone: `address` stands for this variable from now on.
        BindGlobal { module: u32, name: String, address: u64 },
        /// For workers alone. Gives and forgets what kernels have printed.
        Printed,

        /// The data is the next piece of a module's image.
        ImagePart { module: u32 },
        /// Loads the pieces so far. The variables named become part of the state. Gives nothing, or a refusal.
        Load { module: u32, globals: Vec<String> },
        Unload { module: u32 },
        /// Gives a number to a kernel, and its [`FunctionInfo`].
        Function { module: u32, function: u32, name: String },
        /// Gives the function's new [`FunctionInfo`].
        SetAttribute { module: u32, function: u32, attribute: i32, value: i32 },
        /// Gives how many blocks fit a multiprocessor.
        Occupancy { function: u32, threads: i32, shared_bytes: u64 },
        /// Gives nothing, or a refusal.
        SetLimit { limit: i32, value: u64 },
        /// Gives its value.
        Limit { limit: i32 },
        /// The data is the arguments, laid out as the kernel takes them.
        Launch { launch: Launch },
        /// The data is the rows, one after the other.
        Upload { to: Region },
        /// Waits for all work. `exec` gives a reply for each of the region's pieces. A worker is asked for one piece,
        /// and adds the number of bytes that [`Command::Printed`] would give, as a `u64`.
        Download { from: Region },
        Copy { from: Region, to: Region },
        /// `unit` is the size of the value: 1, 2 or 4.
        Fill { to: Region, unit: u8, value: u32 },
        Record { event: u32 },
        /// Gives milliseconds, which are never compared.
        Elapsed { start: u32, end: u32 },
    }
}

wire_structs! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Launch {
        pub function: u32,
        pub grid: [u32; 3],
        pub block: [u32; 3],
        pub shared_bytes: u32,
        pub cooperative: bool,
    }

    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct Description {
        pub name: String,
        pub uuid: [u8; 16],
        pub total_bytes: u64,
        /// By `CUdevice_attribute`.
        pub attributes: Vec<i32>,
    }

    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct FunctionInfo {
        /// The offset and size of each.
        pub parameters: Vec<[u32; 2]>,
        /// By `CUfunction_attribute`.
        pub attributes: Vec<i32>,
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct GlobalInfo {
        pub bytes: u64,
        /// Whether the loader put addresses into it, which differ from worker to worker.
        pub is_relocated: bool,
    }

    /// It is followed by `printed_bytes` for standard output, and then by `bytes` of answer.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Reply {
        pub status: i32,
        /// Whether every call from now on would fail so, as after an illegal address.
        pub is_sticky: bool,
        pub printed_bytes: u32,
        pub bytes: u32,
    }
}

impl Reply {
    pub const BYTES: usize = 13;
}

impl FunctionInfo {
    pub fn parameter_bytes(&self) -> usize {
        self.parameters.iter().map(|&[offset, size]| offset as usize + size as usize).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Wire;

    #[test]
    fn commands_survive_the_trip_and_no_prefix_passes_for_one() {
        let launch = Launch { function: 3, grid: [1, 2, 3], block: [4, 5, 6], shared_bytes: 7, cooperative: true };
        let globals = vec!["a".into(), "größe".into()];
        for command in [Command::Reset, Command::Launch { launch }, Command::Load { module: 9, globals }] {
            let bytes = command.encoded();
            assert_eq!(Command::decoded(&bytes), Some(command));
            assert!((0..bytes.len()).all(|end| Command::decoded(&bytes[..end]).is_none()));
        }
        assert_eq!(Reply::default().encoded().len(), Reply::BYTES);
        assert_eq!(Command::decoded(&[u8::MAX]), None);
        assert_eq!(Vec::<u64>::decoded(&[u8::MAX; 12]), None);
    }
}
