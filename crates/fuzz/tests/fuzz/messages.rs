//! What passes between processes: the frames of the wire protocol, and the commands of `blastema exec`.

use std::fs;
use std::io;
use std::path::Path;

use blastema_conduit::{Command, Description, FunctionInfo, Region, Wire};
use blastema_device::{BufferId, BufferRole, BufferSpec, Device, DeviceError, KernelId, Launch};
use blastema_interpreter::Interpreter;
use blastema_kernel::{Builder, Kernel, Type};
use blastema_remote::protocol::{Admission, ChunkId, Greeting, Hello, Reply, Request, Setup, WorkerRequest};
use blastema_remote::wire::{self, FRAME_LIMIT, Frame};
use blastema_remote::{Fault, Moment};

pub fn write_seeds(folder: &Path) -> io::Result<()> {
    for (number, frame) in frames().iter().enumerate() {
        frame.write(&mut fs::File::create(folder.join(format!("{number}.frame")))?)?;
    }
    (0..).zip(commands()).try_for_each(|(number, bytes)| fs::write(folder.join(format!("{number}.command")), bytes))
}

fn frames() -> Vec<Frame> {
    let (id, place) = (BufferId(3), BufferId(3).at(1 << 40));
    let launch = Launch { kernel: KernelId(1), items: 9, buffers: vec![id], arguments: vec![1.5.into()], steps: 4..5 };
    let requests = [
        Request::Allocate { id, spec: BufferSpec { element: Type::F32, length: 77, role: BufferRole::State } },
        Request::Copy { from: place, to: place, elements: u64::MAX },
        Request::Launch(launch),
        Request::Snapshot { snapshot: 2, chunks: vec![ChunkId { buffer: id, index: 5 }] },
        Request::Inject { fault: Fault::Stuck(vec![place]), moment: Moment::Drain },
    ];
    let request = WorkerRequest { device: "gpu:1".into(), threads: Some(2), injection: false, foreign: false };
    let others = [
        Frame::new(&Greeting::ours()),
        Frame::new(&Hello { token: "secret".into(), request }),
        Frame::new(&Reply::Answer(Err(DeviceError::Failed("broken".into())))),
    ];
    let kernels = [1, 2, 32, 64].map(|group| Frame::new(&vec![kernel(group)]));
    let with_payload = |request| Frame::with_payload(&request, Some(vec![7; 9].into()));
    requests.map(with_payload).into_iter().chain(others).chain(kernels).collect()
}

fn kernel(group: u32) -> Kernel {
    let b = Builder::with_groups("sample", group);
    let (data, count) = (b.buffer(Type::F64), b.argument(Type::I64));
    b.count(0, count, |index| b.when(index.lt(5), || b.store(data, index, b.lookup(&[1.0, 2.0], index) * 3.0)));
    b.barrier();
    b.finish()
}

fn commands() -> [Vec<u8>; 5] {
    let region = Region { address: 1 << 40, width: 8, rows: 3, pitch: 16 };
    [
        Command::Load { module: 9, globals: vec!["a".into(), "größe".into()] }.encoded(),
        Command::Copy { from: region, to: region }.encoded(),
        Command::Reserve { base: 1 << 40, bytes: 64, model: "H100".into() }.encoded(),
        Description { name: "H100".into(), uuid: [7; 16], total_bytes: 1 << 36, attributes: vec![1, -1] }.encoded(),
        Ok::<_, i32>(FunctionInfo { parameters: vec![[0, 8], [8, 4]], attributes: vec![1024] }).encoded(),
    ]
}

/// As every kind of message. Whatever is accepted must survive another trip.
pub fn decode_frame(bytes: &[u8]) -> bool {
    fn attempt<T: serde::Serialize + serde::de::DeserializeOwned>(mut bytes: &[u8]) -> Option<T> {
        let (message, _) = wire::receive::<T>(&mut bytes, FRAME_LIMIT).ok()?;
        let encoded = wire::encode(&message);
        assert_eq!(wire::encode(&wire::decode::<T>(&encoded).unwrap()), encoded);
        Some(message)
    }
    let loads = |kernels: Vec<Kernel>| Interpreter::new().load(KernelId(0), &kernels).is_ok();
    attempt::<Greeting>(bytes).is_some()
        | attempt::<Hello>(bytes).is_some()
        | attempt::<Admission>(bytes).is_some()
        | attempt::<Setup>(bytes).is_some()
        | attempt::<Request>(bytes).is_some()
        | attempt::<Reply>(bytes).is_some()
        | attempt(bytes).is_some_and(loads)
}

pub fn decode_command(bytes: &[u8]) -> bool {
    fn attempt<T: Wire + PartialEq>(bytes: &[u8]) -> Option<T> {
        T::decoded(bytes).inspect(|message| assert!(T::decoded(&message.encoded()).as_ref() == Some(message)))
    }
    let command = attempt::<Command>(bytes);
    if let Some(Command::Copy { from, .. }) =
        command.as_ref().filter(|it| matches!(it, Command::Copy { from, .. } if from.end().is_some()))
    {
        assert!(from.pieces().take(100).all(|piece| piece.end() <= from.end()));
    }
    command.is_some()
        | attempt::<Description>(bytes).is_some()
        | attempt::<Result<FunctionInfo, i32>>(bytes).is_some_and(|info| info.is_ok_and(|it| it.parameter_bytes() > 0))
}
