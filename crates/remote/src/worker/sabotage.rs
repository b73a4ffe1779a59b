//! Making injected faults happen for real.

use std::collections::BTreeMap;
use std::thread;

use blastema_device::{BufferId, BufferSpec, Place, Queue};
use blastema_kernel::Type;
use rustix::process::{Signal, getpid, kill_process};

use super::end_process;
use super::outbox::Outbox;
use crate::foreign::Hardware;
use crate::{Fault, Moment};

#[derive(Default)]
pub struct Saboteur {
    waiting: Vec<(Moment, Fault)>,
    /// Elements with a stuck bit, and its value. Like broken hardware, they outlast a reset.
    stuck: Vec<(Place, bool)>,
}

/// What a fault can damage.
pub struct Victim<'a> {
    pub device: &'a mut Hardware,
    pub buffers: &'a BTreeMap<BufferId, BufferSpec>,
    pub outbox: &'a Outbox,
}

impl Saboteur {
    pub fn arm(&mut self, fault: Fault, moment: Moment) {
        self.waiting.push((moment, fault));
    }

    /// Sets off the faults that wait for `moment`.
    pub fn strike(&mut self, moment: Moment, mut victim: Victim) {
        for (_, fault) in self.waiting.extract_if(.., |(awaited, _)| *awaited == moment) {
            match fault {
                Fault::Flip(places) => {
                    for place in places {
                        victim.change_bit(place, |bit| !bit);
                    }
                }
                Fault::Stuck(places) => self.stuck.extend(
                    places.into_iter().filter_map(|place| Some((place, victim.change_bit(place, |bit| !bit)?))),
                ),
                Fault::Kill => end_process(),
                Fault::Stall => drop(kill_process(getpid(), Signal::STOP)),
                Fault::Hang => hang(),
                Fault::Truncate => {
                    victim.outbox.truncate();
                    hang();
                }
            }
        }
    }

    pub fn after_step(&self, mut victim: Victim) {
        for &(place, value) in &self.stuck {
            victim.change_bit(place, |_| value);
        }
    }
}

fn hang() -> ! {
    loop {
        thread::park();
    }
}

impl Victim<'_> {
    /// Gives the bit's new value, or `None` if there is no such element at the moment.
    fn change_bit(&mut self, place: Place, change: impl FnOnce(bool) -> bool) -> Option<bool> {
        let element = self.buffers.get(&place.buffer)?.element;
        let bit = match element {
            Type::F64 => f64::MANTISSA_DIGITS - 2,
            Type::I64 if matches!(self.device, Hardware::Foreign(_)) => f64::MANTISSA_DIGITS - 2,
            Type::F32 => f32::MANTISSA_DIGITS - 2,
            Type::Bool | Type::I32 | Type::I64 => 0,
        };
        let mut bytes = [0; 8];
        self.device.read(Queue::MAIN, place, &mut bytes[..element.bytes()]).ok()?;
        let word = u64::from_le_bytes(bytes);
        let value = change(word >> bit & 1 == 1);
        let bytes = (word & !(1 << bit) | u64::from(value) << bit).to_le_bytes();
        self.device.write(Queue::MAIN, place, &bytes[..element.bytes()]).ok().map(|()| value)
    }
}
