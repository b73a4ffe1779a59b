//! The rules of the interface, checked in one place so that every device refuses the same calls.

use std::ops::Range;

use blastema_kernel::{BufferSlot, Kernel, Type, verify};

use crate::{BufferId, BufferSpec, DeviceError, KernelId, Launch, Place, Result};

fn invalid<T>(message: String) -> Result<T> {
    Err(DeviceError::Invalid(message))
}

impl BufferId {
    /// The error for using this id while no buffer has it.
    pub fn unknown(self) -> DeviceError {
        DeviceError::Invalid(format!("buffer {} is not allocated", self.0))
    }

    /// The error for allocating under this id while a buffer has it.
    pub fn in_use(self) -> DeviceError {
        DeviceError::Invalid(format!("buffer {} is already allocated", self.0))
    }
}

impl KernelId {
    /// The error for using this id while no kernel has it.
    pub fn unknown(self) -> DeviceError {
        DeviceError::Invalid(format!("kernel {} is not loaded", self.0))
    }
}

impl BufferSpec {
    /// Checks an allocation.
    pub fn check(&self) -> Result<()> {
        if self.element == Type::Bool { invalid("a buffer cannot hold bool".into()) } else { Ok(()) }
    }

    /// Checks a read or write of `bytes` bytes at `place` in this buffer, and gives the bytes that it touches.
    pub fn check_transfer(&self, place: Place, bytes: usize) -> Result<Range<usize>> {
        if !bytes.is_multiple_of(self.element.bytes()) {
            return invalid(format!("{bytes} bytes are not whole {} elements", self.element));
        }
        self.check_range(place, (bytes / self.element.bytes()) as u64)
    }

    /// Checks that this buffer has `elements` elements at `place`, and gives their bytes.
    pub fn check_range(&self, place: Place, elements: u64) -> Result<Range<usize>> {
        let offset = |element: u64| usize::try_from(element).ok()?.checked_mul(self.element.bytes());
        let end = place.element.checked_add(elements).filter(|&end| end <= self.length);
        match (offset(place.element), end.and_then(offset)) {
            (Some(start), Some(end)) => Ok(start..end),
            _ => invalid(format!(
                "{elements} elements from {} on do not lie in buffer {}, which has {}",
                place.element, place.buffer.0, self.length
            )),
        }
    }
}

/// Checks a copy, and gives the bytes of its source and of its destination.
pub fn check_copy(
    from: Place,
    to: Place,
    elements: u64,
    spec_of: impl Fn(BufferId) -> Option<BufferSpec>,
) -> Result<(Range<usize>, Range<usize>)> {
    let source = spec_of(from.buffer).ok_or_else(|| from.buffer.unknown())?;
    let target = spec_of(to.buffer).ok_or_else(|| to.buffer.unknown())?;
    if from.buffer == to.buffer {
        return invalid(format!("a copy from buffer {} to itself", from.buffer.0));
    }
    if source.element != target.element {
        return invalid(format!("a copy from {} to {} elements", source.element, target.element));
    }
    Ok((source.check_range(from, elements)?, target.check_range(to, elements)?))
}

/// Checks a load: the kernels verify, and there are enough ids from `first` up.
pub fn check_load(first: KernelId, kernels: &[Kernel]) -> Result<()> {
    if kernels.len() as u64 > (1 << 32) - u64::from(first.0) {
        return invalid(format!("there are not {} kernel ids from {} up", kernels.len(), first.0));
    }
    kernels.iter().try_for_each(verify).or_else(|error| invalid(error.to_string()))
}

/// What a device must keep of a kernel to check its launches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub name: String,
    pub buffers: Vec<BufferSlot>,
    pub arguments: Vec<Type>,
    pub group_size: Option<u32>,
}

impl Signature {
    pub fn of(kernel: &Kernel) -> Self {
        Self {
            name: kernel.name.clone(),
            buffers: kernel.buffers.clone(),
            arguments: kernel.arguments.clone(),
            group_size: kernel.group.as_ref().map(|group| group.size),
        }
    }
}

impl Launch {
    /// Checks the counts and types of buffers and arguments, that a written buffer is bound once, and that groups
    /// are whole.
    pub fn check(&self, kernel: &Signature, spec_of: impl Fn(BufferId) -> Option<BufferSpec>) -> Result<()> {
        let refuse = |problem: String| invalid(format!("launch of kernel `{}`: {problem}", kernel.name));
        if self.buffers.len() != kernel.buffers.len() {
            return refuse(format!("{} buffers for {} slots", self.buffers.len(), kernel.buffers.len()));
        }
        for (index, (&id, slot)) in self.buffers.iter().zip(&kernel.buffers).enumerate() {
            let element = spec_of(id).ok_or_else(|| id.unknown())?.element;
            if element != slot.element {
                return refuse(format!("slot {index} takes {}, but buffer {} holds {element}", slot.element, id.0));
            }
            if slot.written && self.buffers.iter().filter(|&&other| other == id).count() > 1 {
                return refuse(format!("buffer {} is written and bound more than once", id.0));
            }
        }
        if self.arguments.len() != kernel.arguments.len() {
            return refuse(format!("{} arguments instead of {}", self.arguments.len(), kernel.arguments.len()));
        }
        for (index, (argument, &ty)) in self.arguments.iter().zip(&kernel.arguments).enumerate() {
            if argument.ty != ty || !argument.is_well_formed() {
                return refuse(format!("argument {index} is not a value of type {ty}"));
            }
        }
        if i64::try_from(self.items).is_err() {
            return refuse(format!("{} items cannot be numbered", self.items));
        }
        match kernel.group_size {
            Some(size) if !self.items.is_multiple_of(size.into()) => {
                refuse(format!("{} items are not whole groups of {size}", self.items))
            }
            _ => Ok(()),
        }
    }
}
