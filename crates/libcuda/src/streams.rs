//! Streams and events. Work runs in the order of the calls, which satisfies every dependency between streams.

use std::sync::Mutex;
use std::time::Instant;

use blastema_conduit::Command;
use blastema_conduit::status::*;

use crate::abi::{Handle, Out, Result, Table, lock, require};
use crate::{contexts, gpu};

/// Null, the legacy stream and the per-thread one.
const LAST_DEFAULT: Handle = 2;
const DISABLE_TIMING: u32 = 2;

#[derive(Clone, Copy)]
struct Stream {
    context: Handle,
    flags: u32,
}

#[derive(Clone, Copy)]
struct Event {
    is_timed: bool,
    record: Option<Record>,
}

#[derive(Clone, Copy)]
struct Record {
    ordinal: usize,
    /// How much work had been queued.
    queued: u64,
    time: Instant,
}

static STREAMS: Mutex<Table<Stream>> = Mutex::new(Table::new(2));
static EVENTS: Mutex<Table<Event>> = Mutex::new(Table::new(3));

fn find(stream: Handle) -> Result<Stream> {
    if stream > LAST_DEFAULT {
        return lock(&STREAMS).get(stream).copied();
    }
    require(contexts::current() != 0, INVALID_CONTEXT).map(|()| Stream { context: contexts::current(), flags: 0 })
}

pub fn gpu_of(stream: Handle) -> Result<usize> {
    contexts::gpu_of(find(stream)?.context)
}

fn create_stream(stream: Out<Handle>, flags: u32) -> Result {
    contexts::current_gpu()?;
    stream.set(lock(&STREAMS).insert(Stream { context: contexts::current(), flags }))
}

fn synchronize(stream: Handle) -> Result {
    gpu::get(gpu_of(stream)?)?.synchronize()
}

fn create_event(event: Out<Handle>, flags: u32) -> Result {
    event.set(lock(&EVENTS).insert(Event { is_timed: flags & DISABLE_TIMING == 0, record: None }))
}

/// With the number that workers know it by.
fn find_event(event: Handle) -> Result<(Event, u32)> {
    let mut events = lock(&EVENTS);
    Ok((*events.get(event)?, events.index(event) as u32))
}

fn record(event: Handle, stream: Handle) -> Result {
    let ((found, number), mut gpu) = (find_event(event)?, gpu::get(gpu_of(stream)?)?);
    if found.is_timed {
        gpu.send(&Command::Record { event: number });
    }
    lock(&EVENTS).get(event)?.record = Some(Record { ordinal: gpu.ordinal, queued: gpu.queued, time: Instant::now() });
    Ok(())
}

fn await_event(event: Handle) -> Result {
    let Some(record) = find_event(event)?.0.record else { return Ok(()) };
    let mut gpu = gpu::get(record.ordinal)?;
    if gpu.done < record.queued { gpu.synchronize() } else { Ok(()) }
}

fn elapsed(start: Handle, end: Handle) -> Result<f32> {
    let timed = |event| {
        let (event, number) = find_event(event)?;
        event.record.filter(|_| event.is_timed).map(|record| (record, number)).ok_or(INVALID_HANDLE)
    };
    let ((first, start), (second, end)) = (timed(start)?, timed(end)?);
    require(first.ordinal == second.ordinal, INVALID_HANDLE)?;
    match gpu::get(first.ordinal)?.ask(&Command::Elapsed { start, end }) {
        // The worker was restored from a checkpoint since, so all that is left is when the calls were made.
        Err(NOT_FOUND) => Ok((second.time - first.time).as_secs_f32() * 1e3),
        time => time,
    }
}

type Callback = Option<extern "C" fn(Handle, i32, u64)>;
type HostFunction = Option<extern "C" fn(u64)>;

exports! {
    [cudaStreamCreate](stream: Out<Handle>) { create_stream(stream, 0) }
    [cuStreamCreate cuStreamCreateWithPriority cudaStreamCreateWithFlags cudaStreamCreateWithPriority]
    (stream: Out<Handle>, flags: u32) { create_stream(stream, flags) }
    [cuStreamDestroy cuStreamDestroy_v2 cudaStreamDestroy](stream: Handle) { lock(&STREAMS).remove(stream).map(drop) }
    // A query waits too, since "ready" is an answer that the workers must agree on.
    [cuStreamSynchronize cuStreamSynchronize_ptsz cudaStreamSynchronize cudaStreamSynchronize_ptsz
        cuStreamQuery cuStreamQuery_ptsz cudaStreamQuery cudaStreamQuery_ptsz]
    (stream: Handle) { synchronize(stream) }
    [cuStreamWaitEvent cuStreamWaitEvent_ptsz cudaStreamWaitEvent cudaStreamWaitEvent_ptsz]
    (stream: Handle, event: Handle) {
        let (ordinal, record) = (gpu_of(stream)?, find_event(event)?.0.record);
        if record.is_some_and(|record| record.ordinal != ordinal) { await_event(event) } else { Ok(()) }
    }
    [cuStreamGetFlags cuStreamGetFlags_ptsz cudaStreamGetFlags cudaStreamGetFlags_ptsz]
    (stream: Handle, flags: Out<u32>) {
        flags.set(find(stream)?.flags)
    }
    // Neither is there a priority, nor a capture.
    [cuStreamGetPriority cuStreamGetPriority_ptsz cudaStreamGetPriority cudaStreamGetPriority_ptsz
        cuStreamIsCapturing cuStreamIsCapturing_ptsz cudaStreamIsCapturing cudaStreamIsCapturing_ptsz
        cuStreamGetCaptureInfo_v2 cuStreamGetCaptureInfo_v2_ptsz cuStreamGetCaptureInfo_v3
        cuStreamGetCaptureInfo_v3_ptsz]
    (stream: Handle, value: Out<i32>) { find(stream).and(value.set(0)) }
    [cuThreadExchangeStreamCaptureMode cudaThreadExchangeStreamCaptureMode](mode: Out<i32>) { mode.set(0) }
    [cuStreamGetId cuStreamGetId_ptsz cudaStreamGetId cudaStreamGetId_ptsz](stream: Handle, id: Out<Handle>) {
        find(stream).and(id.set(stream))
    }
    [cuStreamGetDevice cuStreamGetDevice_ptsz cudaStreamGetDevice cudaStreamGetDevice_ptsz]
    (stream: Handle, device: Out<i32>) {
        device.set(gpu_of(stream)? as i32)
    }
    [cuStreamGetCtx cuStreamGetCtx_ptsz](stream: Handle, context: Out<Handle>) { context.set(find(stream)?.context) }
    [cuStreamGetCtx_v2 cuStreamGetCtx_v2_ptsz](stream: Handle, context: Out<Handle>, green: Out<Handle>) {
        context.set(find(stream)?.context).and(green.set_if_wanted(0))
    }
    // Host functions run at once on the calling thread, so a replay never repeats them.
    [cuStreamAddCallback cuStreamAddCallback_ptsz cudaStreamAddCallback cudaStreamAddCallback_ptsz]
    (stream: Handle, callback: Callback, data: u64) {
        find(stream)?;
        callback.map(|callback| callback(stream, synchronize(stream).err().unwrap_or(0), data)).ok_or(INVALID_VALUE)
    }
    [cuLaunchHostFunc cuLaunchHostFunc_ptsz cudaLaunchHostFunc cudaLaunchHostFunc_ptsz]
    (stream: Handle, function: HostFunction, data: u64) {
        synchronize(stream)?;
        function.map(|function| function(data)).ok_or(INVALID_VALUE)
    }

    [cudaEventCreate](event: Out<Handle>) { create_event(event, 0) }
    [cuEventCreate cudaEventCreateWithFlags](event: Out<Handle>, flags: u32) { create_event(event, flags) }
    [cuEventDestroy cuEventDestroy_v2 cudaEventDestroy](event: Handle) { lock(&EVENTS).remove(event).map(drop) }
    [cuEventRecord cuEventRecord_ptsz cuEventRecordWithFlags cuEventRecordWithFlags_ptsz
        cudaEventRecord cudaEventRecord_ptsz cudaEventRecordWithFlags cudaEventRecordWithFlags_ptsz]
    (event: Handle, stream: Handle) { record(event, stream) }
    [cuEventSynchronize cuEventQuery cudaEventSynchronize cudaEventQuery](event: Handle) { await_event(event) }
    [cuEventElapsedTime cuEventElapsedTime_v2 cudaEventElapsedTime cudaEventElapsedTime_v2]
    (milliseconds: Out<f32>, start: Handle, end: Handle) { milliseconds.set(elapsed(start, end)?) }
}
