use std::fs;
use std::path::{Path, PathBuf};

use blastema_checkpoint::{Error, Identity, Start, Store};
use blastema_device::{BufferId, BufferRole, BufferSpec, Device, Queue, Span};
use blastema_interpreter::Interpreter;
use blastema_kernel::Type;

const SPANS: [Span; 1] =
    [Span { from: blastema_device::Place { buffer: BufferId(0), element: 1 }, element: Type::I64, length: 2 }];

fn device() -> Interpreter {
    let mut device = Interpreter::new();
    device.allocate(BufferId(0), BufferSpec { element: Type::I64, length: 4, role: BufferRole::State }).unwrap();
    device
}

fn identity(step: f64) -> Identity {
    let mut identity = Identity::default();
    identity.set("the step", step);
    identity
}

/// Each step outputs its number and leaves it in the state. One more record follows the last snapshot.
fn saved(steps: u8, finished: bool) -> tempfile::TempDir {
    let (folder, mut device) = (tempfile::tempdir().unwrap(), device());
    let mut store = Store::open(folder.path(), identity(0.1), Start::Afresh).unwrap();
    store.begin(&mut device, &SPANS).unwrap();
    for step in 1..=steps {
        device.write(Queue::MAIN, SPANS[0].from, &[step; 16]).unwrap();
        store.record(&[step]).unwrap();
        store.save(step.into(), finished && step == steps, &mut device, &SPANS).unwrap();
    }
    store.record(&[99]).unwrap();
    folder
}

/// The step, a byte of the state, the records, and how many snapshots were passed over.
fn resume(folder: &Path) -> (Option<u64>, u8, Vec<u8>, usize) {
    let (mut store, mut device) = (Store::open(folder, identity(0.1), Start::Resume).unwrap(), device());
    let step = store.begin(&mut device, &SPANS).unwrap();
    let (mut state, mut records) = ([0; 16], Vec::new());
    device.read(Queue::MAIN, SPANS[0].from, &mut state).unwrap();
    store.replay(|record| std::io::Write::write_all(&mut records, record)).unwrap().unwrap();
    (step, state[15], records, store.damaged().len())
}

fn snapshot(folder: &Path, step: u64) -> PathBuf {
    folder.join(format!("step-{step:012}.checkpoint"))
}

#[test]
fn resumes_from_the_newest_and_keeps_two() {
    let folder = saved(3, false);
    assert_eq!(resume(folder.path()), (Some(3), 3, vec![1, 2, 3], 0));
    assert_eq!([1, 2, 3].map(|step| snapshot(folder.path(), step).exists()), [false, true, true]);
}

#[test]
fn any_damaged_byte_or_cut_falls_back_on_the_one_before() {
    let length = fs::read(snapshot(saved(3, false).path(), 3)).unwrap().len();
    for position in (0..length).step_by(11).chain([8, length - 1]) {
        for cut in [false, true] {
            let folder = saved(3, false);
            let mut bytes = fs::read(snapshot(folder.path(), 3)).unwrap();
            if cut {
                bytes.truncate(position)
            } else {
                bytes[position] ^= 4
            }
            fs::write(snapshot(folder.path(), 3), bytes).unwrap();
            assert_eq!(resume(folder.path()), (Some(2), 2, vec![1, 2], 1), "byte {position}");
        }
    }
}

#[test]
fn a_damaged_journal_falls_back_or_is_refused_without_loss() {
    let [late, early] = [26, 8].map(|position| {
        let folder = saved(3, false);
        let path = folder.path().join("blastema.journal");
        let mut bytes = fs::read(&path).unwrap();
        bytes[position] ^= 1;
        fs::write(path, bytes).unwrap();
        folder
    });
    assert_eq!(resume(late.path()), (Some(2), 2, vec![1, 2], 1));
    assert!(matches!(Store::open(early.path(), identity(0.1), Start::Resume), Err(Error::Journal(_))));
    assert!(snapshot(early.path(), 3).exists());
}

#[test]
fn other_settings_are_refused_by_name_and_nothing_is_lost() {
    let folder = saved(2, false);
    let refusal = Store::open(folder.path(), identity(0.2), Start::Resume).err().unwrap();
    assert!(refusal.to_string().ends_with("differs in the step (then 0.1, now 0.2)"), "{refusal}");
    assert!(matches!(Store::open(folder.path(), identity(0.1), Start::Afresh), Err(Error::Unfinished { step: 2, .. })));
    assert_eq!(resume(folder.path()).0, Some(2));
}

#[test]
fn a_finished_run_may_be_replaced() {
    let folder = saved(2, true);
    let mut store = Store::open(folder.path(), identity(0.2), Start::Afresh).unwrap();
    assert_eq!(store.begin(&mut device(), &SPANS).unwrap(), None);
    assert!(!snapshot(folder.path(), 2).exists());
}

#[test]
fn two_runs_cannot_share_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    let _first = Store::open(folder.path(), identity(0.1), Start::Resume).unwrap();
    assert!(matches!(Store::open(folder.path(), identity(0.1), Start::Resume), Err(Error::InUse(_))));
}

#[test]
fn a_newer_format_is_refused_and_not_taken_for_damage() {
    let folder = saved(1, false);
    let mut bytes = fs::read(snapshot(folder.path(), 1)).unwrap();
    bytes.truncate(bytes.len() - 16);
    bytes[8] = 3;
    bytes.extend(xxhash_rust::xxh3::xxh3_128(&bytes).to_le_bytes());
    fs::write(snapshot(folder.path(), 1), bytes).unwrap();
    assert!(matches!(Store::open(folder.path(), identity(0.1), Start::Resume), Err(Error::TooNew { format: 3, .. })));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_leaves_the_last_checkpoint_whole() {
    let (folder, mut device) = (saved(2, false), device());
    let mut store = Store::open(folder.path(), identity(0.1), Start::Resume).unwrap();
    store.begin(&mut device, &SPANS).unwrap();
    std::os::unix::fs::symlink("/dev/full", folder.path().join("blastema.saving")).unwrap();
    let error = store.save(3, false, &mut device, &SPANS).unwrap_err();
    assert!(matches!(error, Error::File { source, .. } if source.kind() == std::io::ErrorKind::StorageFull));
    drop(store);
    assert_eq!(resume(folder.path()), (Some(2), 2, vec![1, 2], 0));
}
