//! Modules, libraries and the fat binaries that nvcc registers. All are images here, which a GPU loads when it first
//! needs them. Likewise a function, a kernel and a host stub are all one thing.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;

use blastema_conduit::status::*;
use blastema_conduit::{Command, FunctionInfo, PIECE_BYTES};

use crate::abi::{self, Handle, Out, Result, first_handle, lock, require};
use crate::gpu::{self, Gpu};

const FIRST_HANDLE: Handle = first_handle(4);
const WRAPPER_MAGIC: u32 = 0x4662_43b1;
const FAT_MAGIC: u32 = 0xba55_ed50;
const ELF_MAGIC: u32 = u32::from_le_bytes(*b"\x7fELF");

struct Image {
    bytes: Cow<'static, [u8]>,
    /// The variables that nvcc has registered.
    variables: Vec<String>,
    functions: BTreeMap<String, u32>,
}

/// Images and functions are numbered together, and no number is used twice.
struct Registry {
    count: u32,
    images: BTreeMap<u32, Image>,
    /// The image and name of each.
    functions: BTreeMap<u32, (u32, String)>,
    /// By the addresses that stand for them in the program.
    stubs: BTreeMap<u64, u32>,
    symbols: BTreeMap<u64, (u32, String)>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    count: 0,
    images: BTreeMap::new(),
    functions: BTreeMap::new(),
    stubs: BTreeMap::new(),
    symbols: BTreeMap::new(),
});

fn handle(number: u32) -> Handle {
    FIRST_HANDLE + number as usize
}

fn number(handle: Handle) -> Result<u32> {
    u32::try_from(handle.wrapping_sub(FIRST_HANDLE)).or(Err(INVALID_HANDLE))
}

/// The number of a function, by its handle or its host stub.
pub fn function(function: Handle) -> Result<u32> {
    number(function).or_else(|_| lock(&REGISTRY).stubs.get(&(function as u64)).copied().ok_or(INVALID_DEVICE_FUNCTION))
}

/// A cubin, a fat binary or PTX, each of which says where it ends.
fn image_at(address: u64) -> Result<&'static [u8]> {
    let field = |offset: u64, bytes| {
        abi::bytes(address + offset, bytes).iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte))
    };
    let length = match abi::read(address, 0)? {
        WRAPPER_MAGIC => return image_at(field(8, 8)),
        FAT_MAGIC => field(6, 2) + field(8, 8),
        ELF_MAGIC => {
            const NO_BITS: u64 = 8;
            let (sections, size, count) = (field(0x28, 8), field(0x3a, 2), field(0x3c, 2));
            let stored = (0..count).map(|index| sections + index * size).filter(|at| field(at + 4, 4) != NO_BITS);
            // Sections of NVIDIA's own types may have a size and no bytes, so only their starts count.
            let ends =
                stored.map(|at| field(at + 0x18, 8) + if field(at + 4, 4) < NO_BITS { field(at + 0x20, 8) } else { 0 });
            ends.fold((sections + size * count).max(field(0x20, 8) + field(0x36, 2) * field(0x38, 2)), u64::max)
        }
        _ => return Ok(abi::text(address)?.to_bytes()),
    };
    Ok(abi::bytes(address, length))
}

fn file_at(path: u64) -> Result<Vec<u8>> {
    std::fs::read(OsStr::from_bytes(abi::text(path)?.to_bytes())).or(Err(FILE_NOT_FOUND))
}

impl Registry {
    fn add_image(&mut self, bytes: Cow<'static, [u8]>) -> u32 {
        self.count += 1;
        let image = Image { bytes, variables: vec![], functions: BTreeMap::new() };
        self.images.insert(self.count, image);
        self.count
    }

    fn image(&mut self, image: u32) -> Result<&mut Image> {
        self.images.get_mut(&image).ok_or(INVALID_HANDLE)
    }

    fn add_function(&mut self, image: u32, name: String) -> Result<u32> {
        self.count += 1;
        let unused = self.count;
        let function = *self.image(image)?.functions.entry(name.clone()).or_insert(unused);
        self.functions.insert(function, (image, name));
        Ok(function)
    }

    fn remove_image(&mut self, image: u32) -> Result<Image> {
        let removed = self.images.remove(&image).ok_or(INVALID_HANDLE)?;
        removed.functions.values().for_each(|function| drop(self.functions.remove(function)));
        self.stubs.retain(|_, function| self.functions.contains_key(function));
        self.symbols.retain(|_, symbol| symbol.0 != image);
        Ok(removed)
    }
}

impl Gpu {
    fn load(&mut self, module: u32) -> Result {
        if self.contents.modules.contains(&module) {
            return Ok(());
        }
        let mut registry = lock(&REGISTRY);
        let image = registry.image(module)?;
        require(!image.bytes.is_empty(), INVALID_IMAGE)?;
        for part in image.bytes.chunks(PIECE_BYTES as usize) {
            self.send_with(&Command::ImagePart { module }, part.len() as u64, [part]);
        }
        let globals = image.variables.clone();
        drop(registry);
        self.ask::<()>(&Command::Load { module, globals })?;
        self.contents.modules.insert(module);
        Ok(())
    }

    pub fn function(&mut self, function: u32) -> Result<&FunctionInfo> {
        if !self.contents.functions.contains_key(&function) {
            let (module, name) = lock(&REGISTRY).functions.get(&function).cloned().ok_or(INVALID_HANDLE)?;
            self.load(module)?;
            let info = self.ask(&Command::Function { module, function, name })?;
            self.contents.functions.insert(function, info);
        }
        Ok(&self.contents.functions[&function])
    }

    pub fn set_attribute(&mut self, function: u32, attribute: i32, value: i32) -> Result {
        // Programs set the same limit before every launch.
        if self.function(function)?.attributes.get(attribute as usize) != Some(&value) {
            let module = lock(&REGISTRY).functions.get(&function).ok_or(INVALID_HANDLE)?.0;
            let info = self.ask(&Command::SetAttribute { module, function, attribute, value })?;
            self.contents.functions.insert(function, info);
            self.contents.occupancies.retain(|key, _| key.0 != function);
        }
        Ok(())
    }

    /// Its address and size.
    fn variable(&mut self, key: (u32, String)) -> Result<[u64; 2]> {
        if let Some(&known) = self.contents.variables.get(&key) {
            return Ok(known);
        }
        self.load(key.0)?;
        let [address, bytes] = self.ask(&Command::Global { module: key.0, name: key.1.clone() })?;
        self.contents.variables.insert(key, [address, bytes]);
        self.contents.allocations.insert(address, bytes);
        Ok([address, bytes])
    }
}

/// The address and size of the variable that a host symbol stands for.
pub fn symbol(symbol: u64) -> Result<[u64; 2]> {
    let key = lock(&REGISTRY).symbols.get(&symbol).cloned().ok_or(INVALID_SYMBOL)?;
    gpu::current()?.variable(key)
}

fn load_library(library: Out<Handle>, bytes: Vec<u8>) -> Result {
    library.set(handle(lock(&REGISTRY).add_image(bytes.into())))
}

fn load_module(module: Out<Handle>, bytes: Vec<u8>) -> Result {
    let mut gpu = gpu::current()?;
    let image = lock(&REGISTRY).add_image(bytes.into());
    gpu.load(image).inspect_err(|_| drop(lock(&REGISTRY).remove_image(image)))?;
    module.set(handle(image))
}

fn unload(module: u32) -> Result {
    let image = lock(&REGISTRY).remove_image(module)?;
    for mut gpu in gpu::opened() {
        let contents = &mut gpu.contents;
        contents.functions.retain(|function, _| !image.functions.values().any(|other| other == function));
        contents
            .variables
            .retain(|key, variable| key.0 != module || contents.allocations.remove(&variable[0]).is_none());
        if contents.modules.remove(&module) {
            gpu.send(&Command::Unload { module });
        }
    }
    Ok(())
}

/// Compiler options are ignored, but a program may print the logs that it asked for.
fn empty_logs(count: u32, options: u64, values: u64) -> Result {
    const LOG_BUFFERS: [u32; 2] = [3, 5];
    for index in 0..count as usize {
        if LOG_BUFFERS.contains(&abi::read(options, index)?) {
            let _ = abi::write(abi::read(values, index)?, &[0]);
        }
    }
    Ok(())
}

exports! {
    [cuModuleLoad](module: Out<Handle>, path: u64) { load_module(module, file_at(path)?) }
    [cuModuleLoadData cuModuleLoadFatBinary](module: Out<Handle>, image: u64) {
        load_module(module, image_at(image)?.to_vec())
    }
    [cuModuleLoadDataEx](module: Out<Handle>, image: u64, count: u32, options: u64, values: u64) {
        empty_logs(count, options, values).and_then(|()| load_module(module, image_at(image)?.to_vec()))
    }
    [cuLibraryLoadData cudaLibraryLoadData](library: Out<Handle>, image: u64) {
        load_library(library, image_at(image)?.to_vec())
    }
    [cuLibraryLoadFromFile cudaLibraryLoadFromFile](library: Out<Handle>, path: u64) {
        load_library(library, file_at(path)?)
    }
    [cuModuleUnload cuLibraryUnload cudaLibraryUnload](module: Handle) { unload(number(module)?) }
    [cuModuleGetLoadingMode](mode: Out<i32>) { mode.set(2) }
    [cuLibraryGetModule](module: Out<Handle>, library: Handle) {
        gpu::current()?.load(number(library)?).and(module.set(library))
    }
    [cuModuleGetFunction cuLibraryGetKernel cudaLibraryGetKernel](found: Out<Handle>, module: Handle, name: u64) {
        let function = lock(&REGISTRY).add_function(number(module)?, abi::string(name)?)?;
        gpu::get(crate::contexts::current_gpu().unwrap_or(0))?.function(function)?;
        found.set(handle(function))
    }
    [cuKernelGetFunction cudaGetKernel cudaGetFuncBySymbol __cudaGetKernel](found: Out<Handle>, kernel: Handle) {
        found.set(handle(function(kernel)?))
    }
    [cuFuncGetModule cuKernelGetLibrary](module: Out<Handle>, kernel: Handle) {
        let kernel = function(kernel)?;
        module.set(handle(lock(&REGISTRY).functions.get(&kernel).ok_or(INVALID_HANDLE)?.0))
    }
    [cuModuleGetGlobal_v2 cuLibraryGetGlobal cudaLibraryGetGlobal]
    (address: Out<u64>, bytes: Out<u64>, module: Handle, name: u64) {
        let found = gpu::current()?.variable((number(module)?, abi::string(name)?))?;
        address.set_if_wanted(found[0]).and(bytes.set_if_wanted(found[1]))
    }
    [cudaGetSymbolAddress](address: Out<u64>, variable: u64) { address.set(symbol(variable)?[0]) }
    [cudaGetSymbolSize](bytes: Out<u64>, variable: u64) { bytes.set(symbol(variable)?[1]) }
}

// What nvcc's code calls before `main` and after it. None of this touches a GPU.

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinary(wrapper: u64) -> Handle {
    handle(lock(&REGISTRY).add_image(image_at(wrapper).unwrap_or_default().into()))
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinaryEnd(_image: Handle) {}

#[unsafe(no_mangle)]
extern "C" fn __cudaInitModule(_image: Handle) -> bool {
    true
}

#[unsafe(no_mangle)]
extern "C" fn __cudaUnregisterFatBinary(image: Handle) {
    let _ = number(image).and_then(|image| lock(&REGISTRY).remove_image(image));
}

fn register(image: Handle, name: u64, add: impl FnOnce(&mut Registry, u32, String) -> Result) {
    let _ = number(image).and_then(|image| add(&mut lock(&REGISTRY), image, abi::string(name)?));
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFunction(image: Handle, stub: u64, _device_function: u64, name: u64) {
    register(image, name, |registry, image, name| {
        let function = registry.add_function(image, name)?;
        registry.stubs.entry(stub).or_insert(function);
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterVar(image: Handle, symbol: u64, _device_address: u64, name: u64) {
    register(image, name, |registry, image, name| {
        registry.image(image)?.variables.push(name.clone());
        registry.symbols.entry(symbol).or_insert((image, name));
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterManagedVar(_image: Handle, _pointer: u64, _device_address: u64, name: u64) {
    // The host would use it without any call that could fail.
    abi::stop(format_args!("the __managed__ variable `{}` is not supported", abi::string(name).unwrap_or_default()))
}
