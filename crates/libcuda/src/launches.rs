//! Launching kernels. A launch is not awaited, so whatever CUDA would refuse at once is refused here.

use std::cell::Cell;

use blastema_conduit::status::*;
use blastema_conduit::{Command, FunctionInfo, Launch};

use crate::abi::{self, Handle, Out, Result, require};
use crate::devices::{MAX_BLOCK, MAX_GRID, MAX_REGISTERS, MAX_THREADS, MULTIPROCESSORS};
use crate::gpu::{self, Gpu};
use crate::{lookup, modules, streams};

// Values of `CUfunction_attribute`.
const THREAD_LIMIT: usize = 0;
const REGISTERS: usize = 4;
const DYNAMIC_SHARED_LIMIT: usize = 8;
/// `<<<…>>>` may stand in the arguments of another launch.
const NESTING_LIMIT: usize = 16;

#[derive(Clone, Copy)]
#[repr(C)]
struct Dimensions([u32; 3]);

/// The start of `cudaLaunchConfig_t`, and of `CUlaunchConfig` but for the width of `shared_bytes`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Shape {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u64,
    stream: Handle,
}

/// A shape, and an array of attributes with its length.
#[derive(Clone, Copy)]
#[repr(C)]
struct Configuration(Shape, u64, u32);

/// `CUlaunchAttribute`: an id and a value.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
struct Attribute(u32, u32, [u32; 16]);

thread_local! {
    static SHAPES: [Cell<Option<Shape>>; NESTING_LIMIT] = const { [const { Cell::new(None) }; NESTING_LIMIT] };
}

fn attribute(info: &FunctionInfo, which: usize) -> i32 {
    info.attributes.get(which).copied().unwrap_or(0)
}

/// Copies the arguments from an array of pointers to them, or from the buffer that `extra` names.
fn pack(info: &FunctionInfo, pointers: u64, extra: u64) -> Result<Vec<u8>> {
    let mut packed = vec![0; info.parameter_bytes()];
    if pointers != 0 || packed.is_empty() {
        for (index, &[offset, size]) in info.parameters.iter().enumerate() {
            let argument = Some(abi::read(pointers, index)?).filter(|&address| address != 0).ok_or(INVALID_VALUE)?;
            packed[offset as usize..][..size as usize].copy_from_slice(abi::bytes(argument, size.into()));
        }
        return Ok(packed);
    }
    let (mut buffer, mut bytes) = (0, 0);
    for pair in 0.. {
        match abi::read::<u64>(extra, 2 * pair)? {
            0 => break,
            1 => buffer = abi::read(extra, 2 * pair + 1)?,
            2 => bytes = abi::read::<u64>(abi::read(extra, 2 * pair + 1)?, 0)?.min(packed.len() as u64),
            _ => return Err(INVALID_VALUE),
        }
    }
    require(buffer != 0, INVALID_VALUE)?;
    packed[..bytes as usize].copy_from_slice(abi::bytes(buffer, bytes));
    Ok(packed)
}

impl Gpu {
    fn occupancy(&mut self, function: u32, threads: i32, shared_bytes: u64) -> Result<i32> {
        self.function(function)?;
        let key = (function, threads, shared_bytes);
        let known = self.contents.occupancies.get(&key).copied();
        let blocks = known.map_or_else(|| self.ask(&Command::Occupancy { function, threads, shared_bytes }), Ok)?;
        self.contents.occupancies.insert(key, blocks);
        Ok(blocks)
    }

    fn check_shape(
        &mut self,
        function: u32,
        Shape { grid, block, shared_bytes, .. }: Shape,
        cooperative: bool,
    ) -> Result {
        let fits = |sizes: [u32; 3], first| {
            (first..).zip(sizes).all(|(limit, size)| (1..=self.attribute(limit) as u32).contains(&size))
        };
        require(fits(grid, MAX_GRID) && fits(block, MAX_BLOCK), INVALID_VALUE)?;
        let (threads, registers) = (block.iter().product::<u32>() as i32, self.attribute(MAX_REGISTERS));
        require(threads <= self.attribute(MAX_THREADS), INVALID_VALUE)?;
        let info = self.function(function)?;
        require(shared_bytes <= attribute(info, DYNAMIC_SHARED_LIMIT) as u64, INVALID_VALUE)?;
        // The limit comes from the registers, which are given out in eights, or else from the kernel's own bounds.
        let lacks_registers = threads * ((attribute(info, REGISTERS) + 7) / 8 * 8) > registers;
        require(
            threads <= attribute(info, THREAD_LIMIT),
            if lacks_registers { OUT_OF_RESOURCES } else { INVALID_VALUE },
        )?;
        if cooperative {
            let room = self.occupancy(function, threads, shared_bytes)? * self.attribute(MULTIPROCESSORS);
            require(grid.map(u64::from).iter().product::<u64>() <= room as u64, COOPERATIVE_LAUNCH_TOO_LARGE)?;
        }
        Ok(())
    }

    /// The least grid that fills the device, and the block size that does so best.
    fn best_block(&mut self, function: u32, shared_bytes: impl Fn(i32) -> u64, limit: i32) -> Result<(i32, i32)> {
        let own_limit = attribute(self.function(function)?, THREAD_LIMIT);
        let (limit, mut best) = (if limit > 0 { limit.min(own_limit) } else { own_limit }, (0, 0));
        for threads in (1..=(limit + 31) / 32).rev().map(|warps| (warps * 32).min(limit)) {
            let blocks = self.occupancy(function, threads, shared_bytes(threads))?;
            if blocks * threads > best.0 * best.1 {
                best = (blocks, threads);
            }
        }
        Ok((best.0 * self.attribute(MULTIPROCESSORS), best.1))
    }
}

fn launch(kernel: Handle, shape: Shape, cooperative: bool, pointers: u64, extra: u64) -> Result {
    let (function, mut gpu) = (modules::function(kernel)?, gpu::get(streams::gpu_of(shape.stream)?)?);
    gpu.check_shape(function, shape, cooperative)?;
    let mut arguments = pack(gpu.function(function)?, pointers, extra)?;
    // CUDA lets a kernel use the host's own pointer to pinned memory.
    for word in arguments.as_chunks_mut().0 {
        *word = gpu.shadow_of(u64::from_le_bytes(*word))?.map_or(*word, u64::to_le_bytes);
    }
    gpu.push_shadows();
    let Shape { grid, block, shared_bytes, .. } = shape;
    let launch = Launch { function, grid, block, shared_bytes: shared_bytes as u32, cooperative };
    gpu.queue(&Command::Launch { launch }, &arguments);
    Ok(())
}

fn launch_configured(
    kernel: Handle,
    Configuration(shape, attributes, count): Configuration,
    pointers: u64,
    extra: u64,
) -> Result {
    let mut cooperative = false;
    for index in 0..count as usize {
        match abi::read(attributes, index)? {
            Attribute(2, _, value) => cooperative = value[0] != 0,
            // Hints on caches, waiting, overlap and priority, which never change a result.
            Attribute(0 | 1 | 3 | 5 | 6 | 8..=10 | 14 | 16, ..) => {}
            Attribute(4, _, [0 | 1, 0 | 1, 0 | 1, ..]) => {}
            Attribute(id, ..) => return Err(lookup::refuse(&format!("launch attribute {id}"))),
        }
    }
    launch(kernel, shape, cooperative, pointers, extra)
}

fn get_attribute(value: Out<i32>, which: u32, kernel: Handle, ordinal: usize) -> Result {
    let function = modules::function(kernel)?;
    value.set(*gpu::get(ordinal)?.function(function)?.attributes.get(which as usize).ok_or(INVALID_VALUE)?)
}

#[unsafe(no_mangle)]
extern "C" fn __cudaPushCallConfiguration(
    grid: Dimensions,
    block: Dimensions,
    shared_bytes: u64,
    stream: Handle,
) -> u32 {
    let shape = Shape { grid: grid.0, block: block.0, shared_bytes, stream };
    SHAPES
        .with(|shapes| shapes.iter().find(|slot| slot.get().is_none()).map(|slot| slot.set(Some(shape))))
        .is_none()
        .into()
}

exports! {
    [__cudaPopCallConfiguration]
    (grid: Out<[u32; 3]>, block: Out<[u32; 3]>, shared_bytes: Out<u64>, stream: Out<Handle>) {
        let shape = SHAPES.with(|shapes| shapes.iter().rev().find_map(Cell::take)).ok_or(MISSING_CONFIGURATION)?;
        grid.set(shape.grid).and(block.set(shape.block))?;
        shared_bytes.set(shape.shared_bytes).and(stream.set(shape.stream))
    }
    [cudaLaunchKernel cudaLaunchKernel_ptsz __cudaLaunchKernel __cudaLaunchKernel_ptsz]
    (kernel: Handle, grid: Dimensions, block: Dimensions, arguments: u64, shared_bytes: u64, stream: Handle) {
        launch(kernel, Shape { grid: grid.0, block: block.0, shared_bytes, stream }, false, arguments, 0)
    }
    [cudaLaunchCooperativeKernel cudaLaunchCooperativeKernel_ptsz]
    (kernel: Handle, grid: Dimensions, block: Dimensions, arguments: u64, shared_bytes: u64, stream: Handle) {
        launch(kernel, Shape { grid: grid.0, block: block.0, shared_bytes, stream }, true, arguments, 0)
    }
    [cudaLaunchKernelExC cudaLaunchKernelExC_ptsz](configuration: u64, kernel: Handle, arguments: u64) {
        launch_configured(kernel, abi::read(configuration, 0)?, arguments, 0)
    }
    [cuLaunchKernel cuLaunchKernel_ptsz]
    (kernel: Handle, x: u32, y: u32, z: u32, i: u32, j: u32, k: u32, shared: u32, stream: Handle,
        arguments: u64, extra: u64) {
        let shape = Shape { grid: [x, y, z], block: [i, j, k], shared_bytes: shared.into(), stream };
        launch(kernel, shape, false, arguments, extra)
    }
    [cuLaunchCooperativeKernel cuLaunchCooperativeKernel_ptsz]
    (kernel: Handle, x: u32, y: u32, z: u32, i: u32, j: u32, k: u32, shared: u32, stream: Handle, arguments: u64) {
        let shape = Shape { grid: [x, y, z], block: [i, j, k], shared_bytes: shared.into(), stream };
        launch(kernel, shape, true, arguments, 0)
    }
    [cuLaunchKernelEx cuLaunchKernelEx_ptsz](configuration: u64, kernel: Handle, arguments: u64, extra: u64) {
        let mut configuration: Configuration = abi::read(configuration, 0)?;
        // The upper half is padding here.
        configuration.0.shared_bytes &= u64::from(u32::MAX);
        launch_configured(kernel, configuration, arguments, extra)
    }

    [cuFuncGetAttribute](value: Out<i32>, which: u32, kernel: Handle) {
        get_attribute(value, which, kernel, crate::contexts::current_gpu()?)
    }
    [cuKernelGetAttribute](value: Out<i32>, which: u32, kernel: Handle, device: i32) {
        get_attribute(value, which, kernel, gpu::ordinal(device)?)
    }
    [cudaFuncGetAttributes](to: u64, kernel: Handle) {
        let (function, mut gpu) = (modules::function(kernel)?, gpu::current()?);
        let info = gpu.function(function)?;
        let sizes = [1, 2, 3].into_iter().flat_map(|which| i64::from(attribute(info, which)).to_ne_bytes());
        let integers = [0, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 15, 14].map(|which| attribute(info, which).to_ne_bytes());
        abi::write(to, &sizes.chain(integers.into_iter().flatten()).collect::<Vec<_>>())
    }
    [cuFuncSetAttribute cudaFuncSetAttribute](kernel: Handle, which: i32, value: i32) {
        let function = modules::function(kernel)?;
        gpu::current()?.set_attribute(function, which, value)
    }
    [cuKernelSetAttribute](which: i32, value: i32, kernel: Handle, device: i32) {
        let function = modules::function(kernel)?;
        gpu::get(gpu::ordinal(device)?)?.set_attribute(function, which, value)
    }
    // These are hints, which never change a result.
    [cuFuncSetCacheConfig cuFuncSetSharedMemConfig cuKernelSetCacheConfig cudaFuncSetCacheConfig
        cudaFuncSetSharedMemConfig]
    (kernel: Handle) { modules::function(kernel).map(drop) }
    [cuFuncGetParamInfo cuKernelGetParamInfo cudaFuncGetParamInfo]
    (kernel: Handle, index: usize, offset: Out<u64>, size: Out<u64>) {
        let function = modules::function(kernel)?;
        let [start, bytes] = *gpu::current()?.function(function)?.parameters.get(index).ok_or(INVALID_VALUE)?;
        offset.set(start.into()).and(size.set_if_wanted(bytes.into()))
    }
    [cuOccupancyMaxActiveBlocksPerMultiprocessor cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
        cudaOccupancyMaxActiveBlocksPerMultiprocessor cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags]
    (blocks: Out<i32>, kernel: Handle, threads: i32, shared_bytes: u64) {
        let function = modules::function(kernel)?;
        blocks.set(gpu::current()?.occupancy(function, threads, shared_bytes)?)
    }
    [cuOccupancyMaxPotentialBlockSize cuOccupancyMaxPotentialBlockSizeWithFlags]
    (grid: Out<i32>, block: Out<i32>, kernel: Handle, per_block: Option<extern "C" fn(i32) -> u64>,
        shared_bytes: u64, limit: i32) {
        let function = modules::function(kernel)?;
        let shared_bytes = |threads| per_block.map_or(shared_bytes, |bytes| bytes(threads));
        let (blocks, threads) = gpu::current()?.best_block(function, shared_bytes, limit)?;
        grid.set(blocks).and(block.set(threads))
    }
}
