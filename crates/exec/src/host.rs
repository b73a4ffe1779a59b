//! Serving one virtual GPU to one process of the program.

mod conversation;
mod memory;
mod modules;

use std::collections::BTreeMap;
use std::io;

use blastema_conduit::{ARENA_BYTES, Command, Description, Region, Wire, status};
use blastema_device::DeviceError;
use blastema_remote::foreign::Content;
use blastema_virtual::{ForeignGroup, Options};

use self::conversation::Caller;
pub use self::conversation::serve;
use self::memory::Memory;
use self::modules::Module;
use crate::Plan;

/// The owner of what belongs to no module.
const DEVICE: u32 = u32::MAX;

/// Why a command gave nothing.
enum Stop {
    /// CUDA refused it, and carries on.
    Refused(i32),
    /// An error of the program's that ends its use of the GPU.
    Faulted(DeviceError),
    /// The GPU cannot go on.
    Lost(DeviceError),
    /// The program is gone.
    Closed,
}

impl From<DeviceError> for Stop {
    fn from(error: DeviceError) -> Self {
        Self::Lost(error)
    }
}

impl From<io::Error> for Stop {
    fn from(_: io::Error) -> Self {
        Self::Closed
    }
}

type Result<T> = std::result::Result<T, Stop>;

fn garbled() -> Stop {
    Stop::Lost(DeviceError::Invalid("a message cannot be read".into()))
}

/// Reads a worker's answer to something that CUDA may refuse.
fn outcome<T: Wire>(answer: blastema_remote::Answer) -> Result<T> {
    let decoded = std::result::Result::<T, i32>::decoded(&answer.map_err(Stop::Faulted)?);
    decoded.ok_or_else(garbled)?.map_err(Stop::Refused)
}

struct Host {
    group: ForeignGroup,
    description: Description,
    memory: Memory,
    modules: BTreeMap<u32, Module>,
}

impl Host {
    fn open(options: &Options, plan: &Plan, base: u64) -> Result<Self> {
        let mut group = ForeignGroup::open(options, plan.mode)?;
        if plan.verbose {
            group.introduce();
        }
        let description: Description = outcome(group.consult(Command::Describe.encoded())?)?;
        let bytes = (description.total_bytes / 2 * 3).next_power_of_two().min(ARENA_BYTES);
        let reserve = Command::Reserve { base, bytes, model: group.info().detail.clone() }.encoded();
        group.warm(reserve.clone());
        outcome::<()>(group.ask(Some(DEVICE), reserve)?)?;

        // Workers at one place share its card.
        let sharing = options.workers.iter().chain(&options.spares).filter(|&other| *other == options.workers[0]);
        let capacity = group.info().free_bytes.unwrap_or(description.total_bytes) / sharing.count() as u64;
        Ok(Self { group, description, memory: Memory::new(base, bytes, capacity), modules: BTreeMap::new() })
    }

    fn handle(
        &mut self,
        command: Command,
        data_start: usize,
        message: Vec<u8>,
        caller: &mut Caller,
    ) -> Result<Vec<u8>> {
        match command {
            Command::Launch { .. } => {
                let targets = |message: &[u8]| self.memory.targets(&message[data_start..]);
                self.group.launch(message, targets)?.map_err(Stop::Faulted)?;
                self.mark(false, caller)?;
            }
            Command::Upload { .. } | Command::Copy { .. } | Command::Fill { .. } | Command::Record { .. } => {
                self.group.tell(message);
                self.mark(false, caller)?;
            }
            Command::Download { from } => {
                self.mark(from.bytes() > 0, caller)?;
                return self.download(from, caller);
            }
            Command::Allocate { bytes } => return Ok(self.memory.allocate(&mut self.group, bytes)?.encoded()),
            Command::Free { address } => self.memory.free(&mut self.group, address),
            Command::FreeBytes => return Ok(self.memory.free_bytes(&self.group).encoded()),
            Command::ImagePart { module } => {
                self.modules.entry(module).or_default().image.extend(&message[data_start..]);
                self.group.prepare(module, message);
            }
            Command::Load { module, globals } => self.load(module, globals)?,
            Command::Global { module, name } => return Ok(self.global(module, name)?.encoded()),
            Command::Unload { module } => self.unload(module),
            Command::Function { module, .. } | Command::SetAttribute { module, .. } => {
                return self.relay(Some(module), message);
            }
            Command::SetLimit { .. } => return self.relay(Some(DEVICE), message),
            Command::Limit { .. } | Command::Occupancy { .. } => return self.relay(None, message),
            Command::Elapsed { .. } => return Ok(outcome::<f32>(self.group.consult(message)?)?.encoded()),
            Command::Reset => {
                Vec::from_iter(self.modules.keys().copied()).into_iter().for_each(|module| self.unload(module));
                self.memory.free_all(&mut self.group);
            }
            _ => return Err(garbled()),
        }
        Ok(vec![])
    }

    /// Passes on a worker's answer as it is.
    fn relay(&mut self, owner: Option<u32>, message: Vec<u8>) -> Result<Vec<u8>> {
        let answer = self.group.ask(owner, message)?.map_err(Stop::Faulted)?;
        let mut value = &answer[..];
        match i32::take(&mut value).ok_or_else(garbled)? {
            0 => Ok(value.to_vec()),
            code => Err(Stop::Refused(code)),
        }
    }

    fn mark(&mut self, before_delivery: bool, caller: &mut Caller) -> Result<()> {
        if self.group.wants_checkpoint(before_delivery)? {
            // A checkpoint does not hold what has been printed.
            self.download(Region::default(), caller)?;
            self.group.checkpoint()?.map_err(Stop::Faulted)?;
        }
        Ok(())
    }

    /// Replies with each piece but the last, which it gives.
    fn download(&mut self, from: Region, caller: &mut Caller) -> Result<Vec<u8>> {
        let (mut left, mut last) = (from.pieces().count(), vec![]);
        let commands = from.pieces().map(|from| Command::Download { from }.encoded());
        let subject = self.memory.name(from.address).unwrap_or_else(|| "the outcome of its kernels".into());
        let deliver = |piece: Vec<u8>| {
            left -= 1;
            match piece.split_last_chunk::<8>() {
                Some((bytes, _)) if left > 0 => drop(caller.reply(0, false, bytes)),
                _ => last = piece,
            }
        };
        self.group.fetch(commands, (Content::Bytes, &subject), deliver)?.map_err(Stop::Faulted)?;
        let has_printed = *last.last_chunk::<8>().ok_or_else(garbled)? != [0; 8];
        last.truncate(last.len() - 8);
        if has_printed {
            let (command, subject) =
                ([Command::Printed.encoded()].into_iter(), (Content::Lines, "what kernels printed"));
            self.group.fetch(command, subject, |text| caller.printed.extend(text))?.map_err(Stop::Faulted)?;
        }
        Ok(last)
    }

    /// Says where a program that is not deterministic shows it, and what to do.
    fn explain(&mut self, error: DeviceError) -> DeviceError {
        let Some(chunk) = self.group.erratic_chunk() else { return error };
        let differs = |from: &Region| self.group.differs(Command::Download { from: *from }.encoded());
        let place = self.memory.parts_in(chunk).find(differs).and_then(|part| self.memory.name(part.address));
        DeviceError::Unavailable(format!(
            "{error}. They differ in {}. No device is to blame: floating-point atomics or a race can do this. Use \
             --mode outputs if the program does not read that memory back, and --mode failover if it does",
            place.as_deref().unwrap_or("memory that is not allocated")
        ))
    }
}

const NO_ROOM: Stop = Stop::Refused(status::OUT_OF_MEMORY);
