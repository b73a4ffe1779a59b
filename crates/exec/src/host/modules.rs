//! Modules, whose variables become buffers so that they are compared and saved like all other memory.

use std::collections::BTreeMap;

use blastema_conduit::{Command, GlobalInfo, Wire, status};

use super::{Host, Result, Stop, outcome};
use crate::images;

#[derive(Default)]
pub struct Module {
    /// Until it is loaded.
    pub image: Vec<u8>,
    /// The address and size of each.
    variables: BTreeMap<String, [u64; 2]>,
}

impl Host {
    pub(super) fn load(&mut self, module: u32, mut names: Vec<String>) -> Result<()> {
        names.extend(images::variables(&std::mem::take(&mut self.modules.entry(module).or_default().image)));
        names.sort_unstable();
        names.dedup();
        let load = Command::Load { module, globals: vec![] }.encoded();
        let loaded = outcome::<()>(self.group.ask(Some(module), load)?).and_then(|()| self.adopt(module, names));
        loaded.inspect_err(|_| self.unload(module))
    }

    /// Passes over names that the module does not have.
    fn adopt(&mut self, module: u32, names: Vec<String>) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        let find = Command::FindGlobals { module, names: names.clone() }.encoded();
        let found: Vec<std::result::Result<GlobalInfo, i32>> = outcome(self.group.ask(None, find)?)?;
        for (name, info) in names.into_iter().zip(found) {
            let Ok(info) = info else { continue };
            let address = self.memory.add_variable(&mut self.group, module, &name, info)?;
            self.modules.entry(module).or_default().variables.insert(name, [address, info.bytes]);
        }
        Ok(())
    }

    pub(super) fn global(&mut self, module: u32, name: String) -> Result<[u64; 2]> {
        let known = |host: &Self| host.modules.get(&module).and_then(|module| module.variables.get(&name)).copied();
        if known(self).is_none() {
            self.adopt(module, vec![name.clone()])?;
        }
        known(self).ok_or(Stop::Refused(status::NOT_FOUND))
    }

    pub(super) fn unload(&mut self, module: u32) {
        for [address, _] in self.modules.remove(&module).unwrap_or_default().variables.into_values() {
            self.memory.free(&mut self.group, address);
        }
        self.group.forget(module);
        self.group.tell(Command::Unload { module }.encoded());
    }
}
