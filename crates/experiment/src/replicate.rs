//! Turns the classes of one cell into those of many: instance `i` of cell `c` gets the id `c * per_cell + i`.

use blastema_diagnostics::Problem;
use blastema_model::{Class, Feed};

/// Ids must be exact as floating-point numbers, and sizes in bytes must not overflow.
const MOST_INSTANCES: u64 = 1 << 44;

/// A class without columns or links takes no time or memory, however many cells there are.
pub(crate) fn replicate(classes: &mut [Class], cells: u64, free_bytes: Option<u64>) -> Result<(), Problem> {
    if cells == 1 {
        return Ok(());
    }
    check_size(classes, cells, free_bytes)?;
    let per_cell: Vec<u64> = classes.iter().map(|class| class.instances).collect();
    for class in classes {
        let own = class.instances as usize;
        class.instances *= cells;
        class
            .columns
            .iter_mut()
            .filter(|column| column.len() == own)
            .for_each(|column| *column = column.repeat(cells as usize));
        for feed in class.links.iter_mut().flat_map(|link| &mut link.feeds).filter(|feed| feed.starts.len() == own + 1)
        {
            let shifted = |values: &[u32], stride: u32| -> Vec<u32> {
                (0..cells as u32).flat_map(|cell| values.iter().map(move |value| value + cell * stride)).collect()
            };
            let ends = shifted(&feed.starts[1..], feed.sources.len() as u32);
            feed.starts = std::iter::once(0).chain(ends).collect();
            feed.sources = shifted(&feed.sources, per_cell[feed.class.index()] as u32);
        }
    }
    Ok(())
}

/// Those that are to be repeated.
fn feeds(class: &Class) -> impl Iterator<Item = &Feed> {
    class.links.iter().flat_map(|link| &link.feeds).filter(|feed| feed.starts.len() as u64 == class.instances + 1)
}

fn check_size(classes: &[Class], cells: u64, free_bytes: Option<u64>) -> Result<(), Problem> {
    let (mut most, mut table_bytes, mut state_bytes) = (MOST_INSTANCES, 0, 0);
    for class in classes {
        most = most.min(MOST_INSTANCES / class.instances);
        state_bytes += 8 * class.instances * class.states().count() as u64;
        table_bytes += 8 * class.instances * class.columns.len() as u64;
        for feed in feeds(class) {
            let largest = class.instances.max(classes[feed.class.index()].instances).max(feed.sources.len() as u64);
            most = most.min(u64::from(u32::MAX) / largest);
            table_bytes += 4 * (class.instances + feed.sources.len() as u64);
        }
    }
    // The tables are held by the model and again by its plan. States may live on a device, which is checked later.
    let room = |bytes_per_cell: u64| free_bytes.and_then(|free| free.checked_div(bytes_per_cell)).unwrap_or(u64::MAX);
    if cells <= most.min(room(2 * table_bytes)) {
        return Ok(());
    }
    Err(too_many(most.min(room(3 * table_bytes + state_bytes))))
}

pub(crate) fn too_many(fitting: u64) -> Problem {
    Problem::new("there are too many cells for this machine's memory")
        .help(format!("at most about {fitting} cells of this model would fit"))
}
