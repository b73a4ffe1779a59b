//! Zarr 2, which every reader knows, with xarray's names for dimensions and consolidated metadata.

use std::fs;
use std::io;

use serde_json::{Map, Value, json};

use super::chunks::MOST_DEPTH;
use super::{Spot, Store, replace};
use crate::notes::read_json;
use crate::{Cells, Heading, Layout};

pub(super) const DESCRIPTION: &str = ".zattrs";
const GROUP: &str = ".zgroup";
const CONSOLIDATED: &str = ".zmetadata";

/// Of a frame, slowest first.
pub(super) fn dimensions(layout: &Layout) -> &'static [&'static str] {
    match (layout.field(), &layout.cells) {
        (Some(grid), _) => &["z", "y", "x"][3 - grid.shape.len()..],
        (None, Cells::Single) => &[],
        (None, _) => &["cell"],
    }
}

/// Besides the arrays of the time and the variables.
pub(super) fn owns(layout: &Layout, name: &str) -> bool {
    [DESCRIPTION, GROUP, CONSOLIDATED].contains(&name) || dimensions(layout).contains(&name)
}

pub(super) fn spot(store: &Store, variable: usize, row: u64, chunk: usize) -> Spot {
    let chunks = &store.chunks;
    let key = store.has_axis().then_some(row / chunks.depth).into_iter().chain(chunks.position(chunk));
    let key: Vec<String> = key.map(|number| number.to_string()).collect();
    // A chunk at the edge has the full size too.
    let row_bytes = 8 * chunks.sizes.iter().product::<u64>();
    Spot {
        path: store.root.join(&store.names[1 + variable]).join(key.join(".")),
        offset: row % chunks.depth * row_bytes,
        file_bytes: chunks.depth * row_bytes,
    }
}

struct Array {
    name: String,
    structure: Value,
    attributes: Value,
}

fn structure(shape: &[u64], chunks: &[u64], is_integer: bool) -> Value {
    let (dtype, fill) = if is_integer { ("<i8", Value::Null) } else { ("<f8", "NaN".into()) };
    json!({
        "zarr_format": 2, "shape": shape, "chunks": chunks, "dtype": dtype, "fill_value": fill, "order": "C",
        "compressor": null, "filters": null,
    })
}

/// Those that have rows.
fn growing(store: &Store, rows: u64) -> Vec<Array> {
    let array = |name: &String, Heading { name: title, unit }: &Heading, dimensions: &[&str], structure| {
        let mut attributes = json!({ "_ARRAY_DIMENSIONS": dimensions, "long_name": title });
        if !unit.is_empty() {
            attributes["units"] = unit.as_str().into();
        }
        if let Some(texts) = store.notes.texts.get(title) {
            attributes["texts"] = json!(texts);
        }
        Array { name: name.clone(), structure, attributes }
    };
    let (axis, chunks, skip) = (store.names[0].as_str(), &store.chunks, usize::from(!store.has_axis()));
    let dimensions = [&[axis], dimensions(&store.layout)].concat();
    let (shape, sizes) = ([&[rows], &chunks.shape[..]].concat(), [&[chunks.depth], &chunks.sizes[..]].concat());
    let time = array(&store.names[0], &store.layout.time, &[axis], structure(&[rows], &[MOST_DEPTH], false));
    let variables = store.names[1..].iter().zip(&store.layout.variables).map(|(name, heading)| {
        array(name, heading, &dimensions[skip..], structure(&shape[skip..], &sizes[skip..], false))
    });
    std::iter::once(time).skip(skip).chain(variables).collect()
}

fn coordinates(store: &Store) -> impl Iterator<Item = Array> {
    let is_field = store.layout.field().is_some();
    dimensions(&store.layout).iter().zip(&store.chunks.shape).map(move |(&name, &size)| {
        let mut attributes = json!({ "_ARRAY_DIMENSIONS": [name] });
        if is_field {
            attributes["units"] = "mm".into();
        }
        Array { name: name.into(), structure: structure(&[size], &[size], !is_field), attributes }
    })
}

pub(super) fn create(store: &Store) -> io::Result<()> {
    store.names[1..].iter().try_for_each(|name| fs::create_dir_all(store.root.join(name)))?;
    for (name, &size) in dimensions(&store.layout).iter().zip(&store.chunks.shape) {
        let coordinate = |position: u64| match store.layout.field() {
            Some(grid) => ((position as f64 + 0.5) * grid.spacing).to_le_bytes(),
            None => store.layout.cells.id(position as usize).to_le_bytes(),
        };
        fs::create_dir_all(store.root.join(name))?;
        fs::write(store.root.join(name).join("0"), (0..size).flat_map(coordinate).collect::<Vec<u8>>())?;
    }
    Ok(())
}

pub(super) fn describe(store: &Store, rows: u64) -> io::Result<()> {
    let mut all = Map::from_iter([(GROUP.to_owned(), json!({ "zarr_format": 2 }))]);
    for Array { name, structure, attributes } in growing(store, rows).into_iter().chain(coordinates(store)) {
        all.extend([(format!("{name}/.zarray"), structure), (format!("{name}/.zattrs"), attributes)]);
    }
    all.iter().try_for_each(|(path, json)| replace(&store.root.join(path), &format!("{json}\n")))?;
    all.insert(DESCRIPTION.into(), store.description(rows));
    replace(&store.root.join(CONSOLIDATED), &format!("{}\n", json!({ "zarr_consolidated_format": 1, "metadata": all })))
}

/// Whether the arrays lie as the description implies. A running writer may have added rows since.
pub(super) fn is_as_written(store: &Store, rows: u64) -> bool {
    growing(store, rows).iter().all(|Array { name, structure, .. }| {
        let found = read_json(&store.root.join(name).join(".zarray"));
        let has_rows = found["shape"][0].as_u64() >= structure["shape"][0].as_u64();
        has_rows && ["chunks", "dtype", "order", "compressor", "filters"].iter().all(|key| found[key] == structure[key])
    })
}
