//! Contexts. All those of one GPU share its memory, which is dropped with the last of them.

use std::cell::Cell;
use std::sync::Mutex;

use blastema_conduit::status::*;
use blastema_conduit::{Command, MAX_GPUS};

use crate::abi::{Handle, Out, Result, Table, first_handle, lock, require};
use crate::gpu;

const FIRST_PRIMARY: Handle = first_handle(0);
const STACK_DEPTH: usize = 64;

#[derive(Clone, Copy)]
struct Primary {
    retains: u32,
    is_used_by_runtime: bool,
    flags: u32,
}

struct Contexts {
    primaries: [Primary; MAX_GPUS],
    /// The GPU and the flags of each.
    others: Table<(usize, u32)>,
}

static CONTEXTS: Mutex<Contexts> = Mutex::new(Contexts {
    primaries: [Primary { retains: 0, is_used_by_runtime: false, flags: 0 }; MAX_GPUS],
    others: Table::new(1),
});

// These have no destructors, so exit handlers can still use them.
thread_local! {
    static STACK: [Cell<Handle>; STACK_DEPTH] = const { [const { Cell::new(0) }; STACK_DEPTH] };
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

pub fn primary(ordinal: usize) -> Handle {
    FIRST_PRIMARY + ordinal
}

/// Zero if there is none.
pub fn current() -> Handle {
    DEPTH.get().checked_sub(1).map_or(0, |top| STACK.with(|stack| stack[top].get()))
}

/// Null stands for the current one.
pub fn gpu_of(context: Handle) -> Result<usize> {
    let context = if context == 0 { current() } else { context };
    match context.wrapping_sub(FIRST_PRIMARY) {
        ordinal if ordinal < gpu::count() => Ok(ordinal),
        _ => lock(&CONTEXTS).others.get(context).map(|other| other.0).or(Err(INVALID_CONTEXT)),
    }
}

pub fn current_gpu() -> Result<usize> {
    gpu_of(0)
}

fn push(context: Handle) -> Result {
    require(DEPTH.get() < STACK_DEPTH, OUT_OF_MEMORY)?;
    STACK.with(|stack| stack[DEPTH.replace(DEPTH.get() + 1)].set(context));
    Ok(())
}

fn pop() -> Handle {
    let top = current();
    DEPTH.set(DEPTH.get().saturating_sub(1));
    top
}

fn set_device(ordinal: usize) -> Result {
    lock(&CONTEXTS).primaries[ordinal].is_used_by_runtime = true;
    pop();
    push(primary(ordinal))
}

pub fn bind_for_runtime() {
    if DEPTH.get() == 0 {
        let _ = set_device(0);
    }
}

fn create(context: Out<Handle>, flags: u32, device: i32) -> Result {
    let ordinal = gpu::ordinal(device)?;
    let handle = lock(&CONTEXTS).others.insert((ordinal, flags));
    context.set(handle).and_then(|()| push(handle))
}

fn reset(ordinal: usize) -> Result {
    gpu::opened().filter(|gpu| gpu.ordinal == ordinal).try_for_each(|mut gpu| gpu.reset())
}

fn has_others(ordinal: usize) -> bool {
    lock(&CONTEXTS).others.values().any(|other| other.0 == ordinal)
}

fn is_active(ordinal: usize) -> bool {
    let primary = lock(&CONTEXTS).primaries[ordinal];
    primary.retains > 0 || primary.is_used_by_runtime
}

fn reset_if_unused(ordinal: usize) -> Result {
    if has_others(ordinal) || is_active(ordinal) { Ok(()) } else { reset(ordinal) }
}

fn reset_primary(ordinal: usize) -> Result {
    if has_others(ordinal) { Ok(()) } else { reset(ordinal) }
}

fn set_flags(ordinal: usize, flags: u32) -> Result {
    lock(&CONTEXTS).primaries[ordinal].flags = flags;
    Ok(())
}

exports! {
    [cuCtxCreate cuCtxCreate_v2](context: Out<Handle>, flags: u32, device: i32) { create(context, flags, device) }
    [cuCtxCreate_v3](context: Out<Handle>, _affinities: u64, _count: i32, flags: u32, device: i32) {
        create(context, flags, device)
    }
    [cuCtxCreate_v4](context: Out<Handle>, _parameters: u64, flags: u32, device: i32) { create(context, flags, device) }
    [cuCtxDestroy cuCtxDestroy_v2](context: Handle) {
        let (ordinal, _) = lock(&CONTEXTS).others.remove(context).or(Err(INVALID_CONTEXT))?;
        if current() == context {
            pop();
        }
        reset_if_unused(ordinal)
    }
    [cuCtxPushCurrent cuCtxPushCurrent_v2](context: Handle) {
        require(context != 0, INVALID_VALUE).and(gpu_of(context)).and_then(|_| push(context))
    }
    [cuCtxPopCurrent cuCtxPopCurrent_v2](context: Out<Handle>) {
        require(current() != 0, INVALID_CONTEXT).and_then(|()| context.set_if_wanted(pop()))
    }
    [cuCtxSetCurrent](context: Handle) {
        if context != 0 {
            gpu_of(context)?;
        }
        pop();
        if context == 0 { Ok(()) } else { push(context) }
    }
    [cuCtxGetCurrent](context: Out<Handle>) { context.set(current()) }
    [cuCtxGetDevice cudaGetDevice](device: Out<i32>) { device.set(current_gpu()? as i32) }
    [cuCtxGetDevice_v2](device: Out<i32>, context: Handle) { device.set(gpu_of(context)? as i32) }
    [cuCtxGetId](context: Handle, id: Out<Handle>) {
        gpu_of(context).and(id.set(if context == 0 { current() } else { context }))
    }
    [cuCtxGetApiVersion](context: Handle, version: Out<u32>) { gpu_of(context).and(version.set(3020)) }
    [cuCtxGetFlags cudaGetDeviceFlags](flags: Out<u32>) {
        let (ordinal, mut contexts) = (current_gpu()?, lock(&CONTEXTS));
        let primary = contexts.primaries[ordinal].flags;
        flags.set(contexts.others.get(current()).map_or(primary, |other| other.1))
    }
    [cuCtxSynchronize cudaDeviceSynchronize cudaThreadSynchronize]() { gpu::current()?.synchronize() }
    [cuCtxSynchronize_v2](context: Handle) { gpu::get(gpu_of(context)?)?.synchronize() }
    [cuCtxSetLimit cudaDeviceSetLimit](limit: i32, value: u64) {
        gpu::current()?.ask(&Command::SetLimit { limit, value })
    }
    [cuCtxGetLimit cudaDeviceGetLimit](value: Out<u64>, limit: i32) {
        value.set(gpu::current()?.ask(&Command::Limit { limit })?)
    }
    [cuCtxGetStreamPriorityRange cudaDeviceGetStreamPriorityRange](least: Out<i32>, greatest: Out<i32>) {
        least.set_if_wanted(0).and(greatest.set_if_wanted(0))
    }
    // These are hints, which never change a result.
    [cuCtxSetCacheConfig cuCtxSetSharedMemConfig cudaDeviceSetCacheConfig cudaDeviceSetSharedMemConfig](_hint: i32) {
        Ok(())
    }
    [cuCtxGetCacheConfig cuCtxGetSharedMemConfig cudaDeviceGetCacheConfig cudaDeviceGetSharedMemConfig]
    (hint: Out<i32>) {
        hint.set(0)
    }
    [cuProfilerStart cuProfilerStop cudaProfilerStart cudaProfilerStop]() { Ok(()) }

    [cuDevicePrimaryCtxRetain](context: Out<Handle>, device: i32) {
        let ordinal = gpu::ordinal(device)?;
        context.set(primary(ordinal)).map(|()| lock(&CONTEXTS).primaries[ordinal].retains += 1)
    }
    [cuDevicePrimaryCtxRelease cuDevicePrimaryCtxRelease_v2](device: i32) {
        let (ordinal, mut contexts) = (gpu::ordinal(device)?, lock(&CONTEXTS));
        let retains = &mut contexts.primaries[ordinal].retains;
        *retains = retains.checked_sub(1).ok_or(INVALID_CONTEXT)?;
        drop(contexts);
        reset_if_unused(ordinal)
    }
    [cuDevicePrimaryCtxReset cuDevicePrimaryCtxReset_v2](device: i32) { reset_primary(gpu::ordinal(device)?) }
    [cuDevicePrimaryCtxSetFlags cuDevicePrimaryCtxSetFlags_v2](device: i32, flags: u32) {
        set_flags(gpu::ordinal(device)?, flags)
    }
    [cuDevicePrimaryCtxGetState](device: i32, flags: Out<u32>, active: Out<i32>) {
        let ordinal = gpu::ordinal(device)?;
        active.set(is_active(ordinal).into())?;
        flags.set(lock(&CONTEXTS).primaries[ordinal].flags)
    }
    [cudaSetDevice](device: i32) { set_device(gpu::ordinal(device)?) }
    [cudaInitDevice](device: i32, _device_flags: u32, _flags: u32) { gpu::get(gpu::ordinal(device)?).map(drop) }
    [cudaSetDeviceFlags](flags: u32) { set_flags(current_gpu()?, flags) }
    [cudaDeviceReset cudaThreadExit]() { reset_primary(current_gpu()?).map(|()| crate::errors::remember(0)) }

    // Virtual GPUs may be on different machines, so only copies pass between them.
    [cuDeviceCanAccessPeer cudaDeviceCanAccessPeer](can: Out<i32>, device: i32, peer: i32) {
        gpu::ordinal(device).and(gpu::ordinal(peer)).and(can.set(0))
    }
    [cuCtxEnablePeerAccess cudaDeviceEnablePeerAccess]() { Err(PEER_ACCESS_UNSUPPORTED) }
    [cuCtxDisablePeerAccess cudaDeviceDisablePeerAccess]() { Err(PEER_ACCESS_NOT_ENABLED) }
}
