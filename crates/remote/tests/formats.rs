//! The decoder against hostile bytes, and the credentials folder. Tests that need workers are in `blastema-virtual`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use blastema_device::{BufferId, BufferRole, BufferSpec, DeviceError, KernelId, Launch};
use blastema_kernel::{Builder, Kernel, MAX_NESTING, Statement, Type, verify};
use blastema_remote::protocol::{Admission, ChunkId, Greeting, Hello, Reply, Request, Setup, WorkerRequest};
use blastema_remote::wire::{self, FRAME_LIMIT, Frame, HANDSHAKE_LIMIT, WireError};
use blastema_remote::{ClientCredentials, CredentialsError, Fault, Moment, ServerCredentials, credentials};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

fn bytes_of(frame: Frame) -> Vec<u8> {
    let mut bytes = vec![];
    frame.write(&mut bytes).unwrap();
    bytes
}

fn requests() -> Vec<Request> {
    let (id, place) = (BufferId(3), BufferId(3).at(1 << 40));
    let (buffers, arguments) = (vec![id, BufferId(u32::MAX)], vec![1.5.into(), (-1_i32).into()]);
    vec![
        Request::Allocate { id, spec: BufferSpec { element: Type::F32, length: 77, role: BufferRole::State } },
        Request::Write(place),
        Request::Copy { from: place, to: place, elements: u64::MAX },
        Request::Launch(Launch { kernel: KernelId(1), items: 9, buffers, arguments, steps: 4..5 }),
        Request::Read { from: place, bytes: 8, digest_only: true },
        Request::Snapshot { snapshot: 2, chunks: vec![ChunkId { buffer: id, index: 5 }] },
        Request::Inject { fault: Fault::Stuck(vec![place]), moment: Moment::Drain },
        Request::Hash,
    ]
}

fn kernel() -> Kernel {
    let b = Builder::with_groups("sample", 32);
    let (data, count) = (b.buffer(Type::F64), b.argument(Type::I64));
    b.count(0, count, |index| b.when(index.lt(5), || b.store(data, index, b.lookup(&[1.0, 2.0], index) * 3.0)));
    b.barrier();
    b.finish()
}

fn samples() -> Vec<Vec<u8>> {
    let request = WorkerRequest { device: "gpu:1".into(), threads: Some(2), injection: false, foreign: false };
    let others = [
        Frame::new(&Greeting::ours()),
        Frame::new(&Hello { token: "secret".into(), request }),
        Frame::new(&Reply::Answer(Err(DeviceError::Failed("broken".into())))),
        Frame::new(&vec![kernel()]),
    ];
    let with_payload = |request: &Request| Frame::with_payload(request, Some(vec![7; 9].into()));
    requests().iter().map(with_payload).chain(others).map(bytes_of).collect()
}

/// Decodes `bytes` as every kind of message. Whatever is accepted must survive another trip.
fn decode_as_anything(bytes: &[u8]) {
    fn attempt<T: serde::Serialize + serde::de::DeserializeOwned>(mut bytes: &[u8]) -> Option<T> {
        let (message, _) = wire::receive::<T>(&mut bytes, HANDSHAKE_LIMIT).ok()?;
        let encoded = wire::encode(&message);
        assert_eq!(wire::encode(&wire::decode::<T>(&encoded).unwrap()), encoded);
        Some(message)
    }
    attempt::<Greeting>(bytes);
    attempt::<Hello>(bytes);
    attempt::<Admission>(bytes);
    attempt::<Setup>(bytes);
    attempt::<Request>(bytes);
    attempt::<Reply>(bytes);
    attempt::<Vec<Kernel>>(bytes).iter().flatten().for_each(|kernel| drop(verify(kernel)));
}

fn framed(head: &[u8]) -> Vec<u8> {
    [&(head.len() as u32).to_le_bytes()[..], &[0; 4], head].concat()
}

proptest! {
    // PROPTEST_CASES raises the count for a longer search.
    #![proptest_config(ProptestConfig { cases: ProptestConfig::default().cases.max(5000), ..Default::default() })]

    #[test]
    fn random_bytes_do_no_harm(head in vec(any::<u8>(), 0..64)) {
        decode_as_anything(&head);
        decode_as_anything(&framed(&head));
    }

    #[test]
    fn damaged_messages_do_no_harm(mut bytes in select(samples()), edits in vec(any::<(Index, u8)>(), 1..4)) {
        edits.into_iter().for_each(|(index, byte)| *index.get_mut(&mut bytes) = byte);
        decode_as_anything(&bytes);
    }
}

#[test]
fn messages_arrive_as_they_were_sent_and_no_prefix_passes_for_one() {
    for request in requests() {
        let bytes = bytes_of(Frame::with_payload(&request, Some(vec![1, 2, 3].into())));
        assert_eq!(wire::receive(&mut &bytes[..], FRAME_LIMIT).unwrap(), (request, vec![1, 2, 3]));
        for end in 0..bytes.len() {
            assert!(matches!(wire::receive::<Request>(&mut &bytes[..end], FRAME_LIMIT), Err(WireError::Closed)));
        }
    }
}

#[test]
fn the_greeting_keeps_its_form() {
    let greeting = Greeting { protocol: 1, release: "0.1.0".into() };
    assert_eq!(bytes_of(Frame::new(&greeting)), b"\x08\0\0\0\0\0\0\0\x92\x01\xa50.1.0");
}

#[test]
fn lengths_are_checked_before_anything_is_read() {
    for lengths in [[u32::MAX, u32::MAX], [0, FRAME_LIMIT as u32 + 1], [FRAME_LIMIT as u32, 1]] {
        let bytes = lengths.map(u32::to_le_bytes).concat();
        assert!(matches!(wire::receive::<Request>(&mut &bytes[..], FRAME_LIMIT), Err(WireError::TooLarge { .. })));
    }
    // An array that claims four billion kernels.
    assert!(wire::decode::<Vec<Kernel>>(b"\xdd\xff\xff\xff\xff").is_err());
}

#[test]
fn nesting_is_limited_but_every_valid_kernel_fits() {
    let opening = wire::encode(&vec![Statement::Attempt(vec![])]);
    let (opening, innermost) = opening.split_at(opening.len() - 1);
    let endless = [opening.repeat(1_000_000), innermost.to_vec()].concat();
    assert!(wire::decode::<Vec<Statement>>(&endless).unwrap_err().to_string().contains("depth"));

    fn nest(b: &Builder, depth: usize) {
        if depth > 0 {
            b.when(b.item().lt(5), || nest(b, depth - 1));
        }
    }
    let b = Builder::new("deep");
    nest(&b, MAX_NESTING);
    let deep = vec![b.finish()];
    verify(&deep[0]).unwrap();
    assert!(wire::decode::<Vec<Kernel>>(&wire::encode(&deep)).unwrap() == deep);
}

#[test]
fn credentials_are_private_and_never_overwritten() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("keys");
    assert!(matches!(ClientCredentials::load(&folder), Err(CredentialsError::Missing(_))));
    credentials::create(&folder).unwrap();
    for path in fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).chain([folder.clone()]) {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    let token = fs::read(folder.join("token")).unwrap();
    assert!(matches!(credentials::create(&folder), Err(CredentialsError::Exists(_))));
    assert_eq!(fs::read(folder.join("token")).unwrap(), token);

    // Each side does without the other's key.
    fs::write(folder.join("server.pem"), "damaged").unwrap();
    assert!(matches!(ServerCredentials::load(&folder), Err(CredentialsError::Unusable { .. })));
    assert!(ClientCredentials::load(&folder).is_ok());

    fs::set_permissions(folder.join("client.pem"), fs::Permissions::from_mode(0o644)).unwrap();
    assert!(matches!(ClientCredentials::load(&folder), Err(CredentialsError::Exposed { .. })));
    fs::write(folder.join("token"), "\n").unwrap();
    assert!(matches!(ClientCredentials::load(&folder), Err(CredentialsError::Unusable { .. })));
}
