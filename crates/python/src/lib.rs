//! `blastema._native`: a thin shell over the `blastema` crate. What users call is in `python/blastema`.

#![cfg(feature = "extension")]

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use blastema::cli::Launcher;
    use pyo3::prelude::*;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn command(py: Python, arguments: Vec<OsString>, launcher: (PathBuf, Vec<OsString>)) -> u8 {
        py.detach(|| blastema::cli::main(arguments, &Launcher { program: launcher.0, arguments: launcher.1 }))
    }
}
