//! The printed C, cross-compiled for NEON and run under an emulator.

use std::collections::HashMap;
use std::io::Write;
use std::process::Command;
use std::sync::Arc;

use blastema_cpu::{REQUIRED_FLAGS, source};
use blastema_device::{
    Device, DeviceInfo, DeviceKind, HostBuffers, KernelId, Launch, Queue, Result, Signature, check_load,
};
use blastema_kernel::{Kernel, Scalar};
use tempfile::TempDir;

#[test]
#[ignore = "needs qemu-aarch64 and aarch64-linux-gnu-gcc"]
fn neon_agrees_with_the_interpreter() {
    crate::conformance::check(&mut Emulated::default());
}

#[derive(Default)]
struct Emulated {
    buffers: HostBuffers,
    /// Each kernel, the folder of its program, and its number there.
    kernels: HashMap<KernelId, (Kernel, Arc<TempDir>, u64)>,
}

fn output_of(command: &mut Command) -> Vec<u8> {
    let outcome = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(outcome.status.success(), "{command:?}: {}\n{}", outcome.status, String::from_utf8_lossy(&outcome.stderr));
    outcome.stdout
}

impl Device for Emulated {
    fn info(&self) -> DeviceInfo {
        DeviceInfo { kind: DeviceKind::Cpu, detail: "NEON, emulated".into(), free_bytes: None }
    }

    blastema_device::host_buffer_methods!(buffers);

    fn load(&mut self, first: KernelId, kernels: &[Kernel]) -> Result<()> {
        check_load(first, kernels)?;
        let folder = Arc::new(tempfile::tempdir().unwrap());
        let entries: String = (0..kernels.len()).map(|n| format!("{{kernel{n}, kernel{n}_scratch_bytes}},")).collect();
        let text = format!("{}#define ENTRIES {entries}\n{}", source(kernels), include_str!("driver.c"));
        std::fs::write(folder.path().join("program.c"), text).unwrap();
        let mut compiler = Command::new("aarch64-linux-gnu-gcc");
        output_of(compiler.current_dir(folder.path()).args(REQUIRED_FLAGS).args([
            "-O1",
            "-static",
            "program.c",
            "-lm",
        ]));
        for ((id, number), kernel) in (first.0..=u32::MAX).zip(0..).zip(kernels) {
            self.kernels.insert(KernelId(id), (kernel.clone(), Arc::clone(&folder), number));
        }
        Ok(())
    }

    fn launch(&mut self, _: Queue, launch: &Launch) -> Result<()> {
        let (kernel, folder, number) = self.kernels.get(&launch.kernel).ok_or_else(|| launch.kernel.unknown())?;
        launch.check(&Signature::of(kernel), |id| self.buffers.spec(id))?;
        let mut request = tempfile::NamedTempFile::new().unwrap();
        request.write_all(bytemuck::cast_slice(&[*number, launch.items, launch.buffers.len() as u64])).unwrap();
        let mut send =
            |bytes: &[u8]| request.write_all(&[&(bytes.len() as u64).to_le_bytes(), bytes].concat()).unwrap();
        let words = |scalars: &[Scalar]| scalars.iter().flat_map(|x| x.bits.to_le_bytes()).collect::<Vec<_>>();
        send(&words(&launch.arguments));
        send(&words(&kernel.parameters));
        for &id in &launch.buffers {
            send(self.buffers.get_mut(id)?.bytes_mut());
        }
        let reply =
            output_of(Command::new("qemu-aarch64").arg(folder.path().join("a.out")).stdin(request.reopen().unwrap()));
        let mut reply = reply.as_slice();
        for &id in &launch.buffers {
            let bytes = self.buffers.get_mut(id)?.bytes_mut();
            bytes.copy_from_slice(reply.split_off(..bytes.len()).unwrap());
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
