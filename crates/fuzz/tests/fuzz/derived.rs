//! Seeds in binary formats, which are made afresh so that they follow the writers.

use std::fs;
use std::io::{self, Cursor, Write};
use std::path::{Path, PathBuf};

use crate::seeds::{copy_folder, extension, files_in, own_folders};
use crate::trial::{call, resuming};

const RESULTS: [&str; 5] = ["csv", "isd", "parquet", "zarr", "pvd"];

/// Fills `folder`, unless an earlier worker has.
pub fn make(folder: &Path) -> io::Result<PathBuf> {
    if folder.exists() {
        return Ok(folder.into());
    }
    let [seeds, _] = own_folders();
    for (name, archive) in [("sedml", "all.omex"), ("phz", "all.phz")] {
        let members = files_in(&seeds.join(name))?.into_iter().map(|file| {
            let bytes = fs::read(seeds.join(name).join(&file))?;
            Ok((file.to_string_lossy().into_owned(), bytes))
        });
        fs::create_dir_all(folder)?;
        fs::write(folder.join(archive), zipped(&members.collect::<io::Result<Vec<_>>>()?))?;
    }
    crate::messages::write_seeds(folder)?;

    copy_folder(&seeds.join("runs"), &folder.join("runs"))?;
    std::env::set_current_dir(folder.join("runs"))?;
    write_arrays(&seeds)?;
    let mut commands = Vec::from(["tissue", "atoms"].map(resuming));
    for format in RESULTS {
        commands.push(format!("run tissue.toml --device interpreter -o tissue.{format}"));
        commands
            .push(format!("run population.toml --device interpreter -o cells.{format} --measures measures.{format}"));
    }
    match commands.iter().find(|command| !call(command.split(' '))) {
        Some(command) => Err(io::Error::other(format!("`{command}` failed"))),
        None => Ok(folder.into()),
    }
}

/// Each with an experiment that reads it.
fn write_arrays(seeds: &Path) -> io::Result<()> {
    let samples = seeds.join("../../experiment/src/array/samples");
    copy_folder(&samples, ".".as_ref())?;
    for (name, element, order, width) in [("c.npy", "<f8", "False", 8), ("fortran.npy", ">i2", "True", 2)] {
        let header = format!("{{'descr': '{element}', 'fortran_order': {order}, 'shape': (1, 2, 3), }}\n");
        fs::write(name, npy(header.as_bytes(), &vec![1; 6 * width]))?;
    }
    for file in files_in(&samples)?.into_iter().chain(["c.npy".into(), "fortran.npy".into()]) {
        let array = format!("{}{}", file.display(), if extension(&file) == "npy" { "" } else { ":wall" });
        let tissue = format!("shape = [3, 2]\nspacing = 1\nvoltage = 'c.v'\ndiffusivity = 1\nmask = '{array}'");
        fs::write(file.with_added_extension("toml"), format!("model = 'cell.cellml'\n[tissue]\n{tissue}\n"))?;
    }
    Ok(())
}

pub fn npy(header: &[u8], data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header, data].concat()
}

pub fn zipped(members: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        // A mutated name may repeat another, which the writer refuses.
        if zip.start_file(name, zip::write::SimpleFileOptions::DEFAULT).is_ok() {
            zip.write_all(bytes).expect("it is in memory");
        }
    }
    zip.finish().expect("it is in memory").into_inner()
}
