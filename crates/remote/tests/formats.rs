//! Frames and their limits, and the credentials folder. Tests that need workers are in `blastema-virtual`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use blastema_device::{BufferId, BufferRole, BufferSpec, KernelId, Launch};
use blastema_kernel::{Builder, Kernel, MAX_NESTING, Statement, Type, verify};
use blastema_remote::protocol::{ChunkId, Greeting, Request};
use blastema_remote::wire::{self, FRAME_LIMIT, Frame, WireError};
use blastema_remote::{ClientCredentials, CredentialsError, Fault, Moment, ServerCredentials, credentials};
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
