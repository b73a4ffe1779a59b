//! Who is in the group: calling in a spare, and retiring a worker.

use std::fmt::Display;

use blastema_device::{DeviceError, Result};

use super::Group;
use crate::member::Progress;

impl Group {
    /// Calls in a spare for its opinion, if there is one.
    pub(super) fn invite(&mut self) -> bool {
        let Some(mut guest) = self.pool.take(&self.events) else { return false };
        self.events.note(format_args!("asking the spare {guest} for its opinion"));
        (guest.guest, guest.lineage) = (true, self.members[0].lineage);
        self.members.push(guest);
        true
    }

    pub(super) fn has_replacement(&mut self) -> bool {
        self.members.iter().any(|member| member.guest) || self.pool.has_spare(&self.events)
    }

    /// Reports a fault that leaves a worker useless, and retires it.
    pub fn dismiss(&mut self, index: usize, why: impl Display) -> Result<()> {
        self.events.detected(format_args!("{} {why}", self.members[index]));
        self.retire(index, why)
    }

    pub(super) fn retire(&mut self, index: usize, why: impl Display) -> Result<()> {
        let member = self.members.remove(index);
        let (name, was_guest, lineage) = (member.to_string(), member.guest, member.lineage);
        self.pool.retire(member);
        if was_guest {
            self.events.note(format_args!("the spare {name} is retired"));
            return Ok(());
        }
        let guest = self.members.iter().position(|member| member.guest).map(|guest| self.members.remove(guest));
        match guest.or_else(|| self.pool.take(&self.events)) {
            Some(mut spare) => {
                self.events.migration(format_args!("{spare} takes over from {name}"));
                // Two workers from one unverified checkpoint would agree on its corruption.
                if spare.lineage != lineage && !self.history.unverified.is_empty() {
                    spare.progress = Progress::Stale;
                    spare.attempts.clear();
                }
                (spare.guest, spare.lineage) = (false, lineage);
                self.members.insert(index, spare);
            }
            None if self.allow_degraded && !self.members.is_empty() => {
                let left = self.members.len();
                self.events.note(format_args!("{name} is retired with no spare left; the redundancy is now {left}"));
                // Its memory has not been compared since the checkpoint, and never will be now.
                if let [last] = &mut self.members[..] {
                    last.progress = Progress::Stale;
                }
            }
            None => return Err(DeviceError::Failed(format!("{name} {why}, and there is no spare to replace it"))),
        }
        Ok(())
    }
}
