//! A card's modules, with their variables and kernels.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;

use blastema_conduit::{FunctionInfo, GlobalInfo, Launch, status};
use blastema_device::{Device, Result};
use blastema_remote::protocol::MODULE_LIMIT;

use super::driver::{Handle, cuda, failure};
use super::{Card, MAIN, OBJECT_LIMIT, Outcome, invalid};

/// Those of CUDA 12 and 13.
const FUNCTION_ATTRIBUTES: i32 = 16;
/// Longer variables are taken to hold no addresses.
const RELOCATED_LIMIT: u64 = 16 << 20;

#[derive(Default)]
pub struct Module {
    image: Vec<u8>,
    handle: Option<Handle>,
}

pub struct Function {
    module: u32,
    handle: Handle,
    info: FunctionInfo,
}

fn c_string(name: &str) -> Outcome<CString> {
    CString::new(name).map_err(|_| status::INVALID_VALUE)
}

impl Card {
    pub(super) fn add_to_image(&mut self, module: u32, part: &[u8]) -> Result<()> {
        let count = self.modules.len();
        let image = &mut self.modules.entry(module).or_default().image;
        if count > OBJECT_LIMIT || image.len() + part.len() > MODULE_LIMIT {
            return invalid(&format!("a worker holds at most {OBJECT_LIMIT} modules of {MODULE_LIMIT} bytes"));
        }
        image.extend(part);
        Ok(())
    }

    fn instance(&self, module: u32) -> Outcome<Handle> {
        let (image, mut handle) = (&self.modules.get(&module).ok_or(status::INVALID_IMAGE)?.image, null_mut());
        cuda!(self.driver, cuModuleLoadData(&mut handle, image.as_ptr().cast())).outcome().map(|()| handle)
    }

    pub(super) fn load_module(&mut self, module: u32) -> Outcome<()> {
        // PTX is a C string.
        self.modules.entry(module).and_modify(|module| module.image.push(0));
        let handle = self.instance(module)?;
        self.modules.entry(module).or_default().handle = Some(handle);
        Ok(())
    }

    pub(super) fn unload(&mut self, module: u32) -> Result<()> {
        self.functions.retain(|_, function| function.module != module);
        let Some(handle) = self.modules.remove(&module).and_then(|module| module.handle) else { return Ok(()) };
        self.finish()?;
        cuda!(self.driver, cuModuleUnload(handle)).check()
    }

    fn module(&self, module: u32) -> Outcome<Handle> {
        self.modules.get(&module).and_then(|module| module.handle).ok_or(status::INVALID_HANDLE)
    }

    /// Its address and size.
    fn variable(&self, module: Handle, name: &str) -> Outcome<(u64, u64)> {
        let (name, mut address, mut bytes) = (c_string(name)?, 0, 0);
        cuda!(self.driver, cuModuleGetGlobal_v2(&mut address, &mut bytes, module, name.as_ptr())).outcome()?;
        if bytes == 0 { Err(status::NOT_FOUND) } else { Ok((address, bytes)) }
    }

    /// Of a variable that could hold an address.
    fn contents(&self, module: Handle, name: &str) -> Option<Vec<u8>> {
        let (address, bytes) = self.variable(module, name).ok()?;
        let mut contents = (8..=RELOCATED_LIMIT).contains(&bytes).then(|| vec![0; bytes as usize])?;
        self.read_at(MAIN, address, &mut contents).ok().map(|()| contents)
    }

    /// A variable holds addresses if it begins differently in two fresh instances of its module.
    pub(super) fn find_variables(&mut self, module: u32, names: &[String]) -> Outcome<Vec<Outcome<GlobalInfo>>> {
        let handle = self.module(module)?;
        let is_set =
            |name: &String| self.contents(handle, name).is_some_and(|bytes| bytes.iter().any(|&byte| byte != 0));
        let fresh =
            if names.iter().any(is_set) { vec![self.instance(module)?, self.instance(module)?] } else { vec![] };
        let describe = |name: &String| {
            let is_relocated =
                matches!(fresh[..], [one, other] if self.contents(one, name) != self.contents(other, name));
            self.variable(handle, name).map(|(_, bytes)| GlobalInfo { bytes, is_relocated })
        };
        let found = names.iter().map(describe).collect();
        fresh.into_iter().try_for_each(|instance| cuda!(self.driver, cuModuleUnload(instance)).outcome())?;
        Ok(found)
    }

    pub(super) fn bind(&mut self, module: u32, name: &str, address: u64) -> Result<()> {
        let place = self.module(module).and_then(|module| self.variable(module, name)).map_err(failure)?;
        self.variables.insert(address, place);
        Ok(())
    }

    pub(super) fn find_function(&mut self, module: u32, function: u32, name: &str) -> Outcome<FunctionInfo> {
        if self.functions.len() == OBJECT_LIMIT {
            return Err(status::OUT_OF_MEMORY);
        }
        let (name, within, mut handle) = (c_string(name)?, self.module(module)?, null_mut());
        cuda!(self.driver, cuModuleGetFunction(&mut handle, within, name.as_ptr())).outcome()?;
        let (mut parameters, mut offset, mut size) = (vec![], 0, 0);
        loop {
            match cuda!(self.driver, cuFuncGetParamInfo(handle, parameters.len() as u64, &mut offset, &mut size)).0 {
                0 => parameters.push([offset as u32, size as u32]),
                status::INVALID_VALUE => break,
                code => return Err(code),
            }
        }
        let info = FunctionInfo { parameters, attributes: self.attributes(handle) };
        self.functions.insert(function, Function { module, handle, info: info.clone() });
        Ok(info)
    }

    fn attributes(&self, function: Handle) -> Vec<i32> {
        let attribute = |which| {
            let mut value = 0;
            cuda!(self.driver, cuFuncGetAttribute(&mut value, which, function)).outcome().map_or(0, |()| value)
        };
        (0..FUNCTION_ATTRIBUTES).map(attribute).collect()
    }

    fn function(&self, function: u32) -> Outcome<&Function> {
        self.functions.get(&function).ok_or(status::INVALID_HANDLE)
    }

    pub(super) fn set_attribute(&mut self, function: u32, attribute: i32, value: i32) -> Outcome<FunctionInfo> {
        let Function { handle, info, .. } = self.function(function)?;
        cuda!(self.driver, cuFuncSetAttribute(*handle, attribute, value)).outcome()?;
        Ok(FunctionInfo { attributes: self.attributes(*handle), ..info.clone() })
    }

    pub(super) fn occupancy(&mut self, function: u32, threads: i32, shared_bytes: u64) -> Outcome<i32> {
        let (handle, mut blocks) = (self.function(function)?.handle, 0);
        cuda!(self.driver, cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut blocks, handle, threads, shared_bytes))
            .outcome()
            .map(|()| blocks)
    }

    /// An argument that points to a module's variable is made to point to where that lies on this card.
    fn translate(&self, word: u64) -> u64 {
        match self.arena.contains(&word).then(|| self.variables.range(..=word).next_back()).flatten() {
            Some((address, &(start, bytes))) if word - address <= bytes => start + (word - address),
            _ => word,
        }
    }

    pub(super) fn launch_kernel(&mut self, launch: Launch, arguments: &[u8]) -> Result<()> {
        let Function { handle, info, .. } = self.function(launch.function).map_err(failure)?;
        if arguments.len() != info.parameter_bytes() {
            return invalid("a launch's arguments do not fit its kernel");
        }
        let mut arguments = arguments.to_vec();
        for word in arguments.as_chunks_mut().0 {
            *word = self.translate(u64::from_le_bytes(*word)).to_le_bytes();
        }
        let start = arguments.as_mut_ptr();
        let pointer = |&[offset, _]: &[u32; 2]| start.wrapping_add(offset as usize).cast::<c_void>();
        let mut operands: Vec<_> = info.parameters.iter().map(pointer).collect();
        let (Launch { grid: [x, y, z], block: [i, j, k], shared_bytes, .. }, operands) =
            (launch, operands.as_mut_ptr());
        let code = if launch.cooperative {
            cuda!(self.driver, cuLaunchCooperativeKernel(*handle, x, y, z, i, j, k, shared_bytes, MAIN, operands))
        } else {
            cuda!(self.driver, cuLaunchKernel(*handle, x, y, z, i, j, k, shared_bytes, MAIN, operands, null_mut()))
        };
        code.check()
    }
}
