//! The exchange of commands and replies with a process of the program.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use blastema_conduit::{Command, PIECE_BYTES, Pipe, Reply, VERSION, Wire};
use blastema_virtual::Options;

use super::{Host, Result, Stop, garbled};
use crate::Plan;
use crate::card::code_of;

/// Programs mostly call again sooner than this.
const PATIENCE: Duration = Duration::from_micros(200);
const COMMAND_LIMIT: usize = 8 * PIECE_BYTES as usize;

/// The program's end.
pub(super) struct Caller {
    pipe: Pipe,
    /// What its kernels have printed since the last reply.
    pub printed: Vec<u8>,
}

impl Caller {
    fn receive(&mut self) -> Result<(Command, usize, Vec<u8>)> {
        let mut length = [0; 4];
        self.pipe.read_exact(&mut length)?;
        let length = Some(u32::from_le_bytes(length) as usize).filter(|&length| length <= COMMAND_LIMIT);
        let mut message = vec![0; length.ok_or_else(garbled)?];
        self.pipe.read_exact(&mut message)?;
        let mut data = &message[..];
        let command = Command::take(&mut data).ok_or_else(garbled)?;
        Ok((command, message.len() - data.len(), message))
    }

    pub fn reply(&mut self, status: i32, is_sticky: bool, answer: &[u8]) -> io::Result<()> {
        let printed = std::mem::take(&mut self.printed);
        let reply = Reply { status, is_sticky, printed_bytes: printed.len() as u32, bytes: answer.len() as u32 };
        self.pipe.write_all(&[reply.encoded(), printed].concat())?;
        self.pipe.write_all(answer)
    }
}

/// Returns when the process hangs up or the GPU is lost. The process then finds the pipe closed, and ends.
pub fn serve(socket: UnixStream, plan: &Plan, failed: &AtomicBool) {
    let Ok(pipe) = Pipe::offer(socket, PATIENCE) else { return };
    let mut caller = Caller { pipe, printed: vec![] };
    if let Err(Stop::Lost(error) | Stop::Faulted(error)) = converse(&mut caller, plan) {
        failed.store(true, Ordering::SeqCst);
        let _ = writeln!(io::stderr(), "error: {error}");
    }
}

fn converse(caller: &mut Caller, plan: &Plan) -> Result<()> {
    let (mut host, options, base) = loop {
        let Command::Open { version: VERSION, gpu, base } = caller.receive()?.0 else { return Err(garbled()) };
        let options = plan.gpus.get(gpu as usize).ok_or_else(garbled)?;
        match Host::open(options, plan, base) {
            // The program will propose other addresses.
            Err(Stop::Refused(code)) => caller.reply(code, false, &[])?,
            opened => break (opened?, options, base),
        }
    };
    caller.reply(0, false, &host.description.encoded())?;
    let mut fault = None;
    loop {
        let (command, data_start, message) = caller.receive()?;
        let is_answered = is_answered(&command);
        if command == Command::Reset && fault.take().is_some() {
            // A driver does not recover from a fault within its process.
            drop(host);
            host = Host::open(&Options { injections: vec![], ..options.clone() }, plan, base)?;
        }
        match if fault.is_none() { host.handle(command, data_start, message, caller) } else { Ok(vec![]) } {
            Ok(answer) if is_answered && fault.is_none() => caller.reply(0, false, &answer)?,
            Ok(_) => {}
            Err(Stop::Refused(code)) => caller.reply(code, false, &[])?,
            Err(Stop::Faulted(error)) => fault = Some(code_of(&error).ok_or(error)?),
            Err(Stop::Lost(error)) => return Err(host.explain(error).into()),
            Err(Stop::Closed) => return Ok(()),
        }
        if let Some(code) = fault.filter(|_| is_answered) {
            caller.reply(code, true, &[])?;
        }
    }
}

fn is_answered(command: &Command) -> bool {
    use Command::*;
    !matches!(
        command,
        Free { .. }
            | ImagePart { .. }
            | Unload { .. }
            | Launch { .. }
            | Upload { .. }
            | Copy { .. }
            | Fill { .. }
            | Record { .. }
    )
}

