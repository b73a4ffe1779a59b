//! `blastema._native`: a thin shell over the `blastema` crate. What users call is in `python/blastema`.

#![cfg(feature = "extension")]

mod answers;
mod direct;
mod requests;
mod supervisor;

use pyo3::prelude::*;

pyo3::import_exception!(blastema._errors, Error);
pyo3::import_exception!(blastema._errors, RunError);

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;
    use std::sync::Arc;

    use pyo3::prelude::*;
    use pyo3::types::PyDict;

    use crate::requests::{Described, DeviceOptions, Launcher, RunOptions};
    use crate::supervisor::supervise;
    use crate::{Error, answers, direct};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn command(py: Python, arguments: Vec<OsString>, launcher: Launcher) -> u8 {
        py.detach(|| blastema::cli::main(arguments, &launcher.into()))
    }

    #[pyfunction]
    fn look_for_nvrtc_in(folders: Vec<PathBuf>) {
        blastema::look_for_nvrtc_in(folders);
    }

    /// As text and as JSON.
    #[pyfunction]
    fn survey(py: Python) -> (String, String) {
        let survey = py.detach(blastema::Survey::take);
        (survey.to_string(), answers::json(&survey))
    }

    #[pyclass(frozen, module = "blastema._native")]
    struct Model(Arc<blastema::Model>);

    #[pymethods]
    impl Model {
        #[new]
        fn new(path: PathBuf, listener: &Bound<PyAny>) -> PyResult<Self> {
            supervise(listener, move |reporter| {
                let model = blastema::Model::load(path)?;
                reporter.warn_of(model.warnings());
                Ok(Self(model.into()))
            })
        }

        /// The path, the name, the unit of time and the files that were read.
        fn facts(&self) -> (PathBuf, &str, &str, Vec<PathBuf>) {
            (self.0.path().into(), self.0.name(), self.0.time_unit(), self.0.files().map(Into::into).collect())
        }

        fn variables(&self, listener: &Bound<PyAny>) -> PyResult<Vec<answers::Variable>> {
            let model = self.0.clone();
            supervise(listener, move |_| Ok(model.variables().into_iter().map(answers::Variable::from).collect()))
        }

        fn run<'py>(
            &self,
            options: RunOptions,
            device: DeviceOptions,
            listener: &Bound<'py, PyAny>,
        ) -> PyResult<Bound<'py, PyDict>> {
            let refusal = |problem: blastema::Problem| Error::new_err(problem.to_string());
            let (request, faults) = device.split().map_err(refusal)?;
            let (model, mut run) = (self.0.clone(), options.into_run(request).map_err(refusal)?);
            if faults.is_none()
                && let Some(outcome) = direct::attempt(listener, |watcher| model.repeat(&mut run, watcher))?
            {
                return answers::of_run(listener.py(), outcome);
            }
            let outcome = supervise(listener, move |reporter| {
                faults.map_or(Ok(()), |faults| faults.add_to(&mut run.device, reporter))?;
                model.run_watched(run, &mut |event| reporter.hear(event))
            });
            answers::of_run(listener.py(), outcome?)
        }
    }

    #[pyfunction]
    fn remd<'py>(
        file: Option<PathBuf>,
        description: Described,
        device: DeviceOptions,
        listener: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let outcome = supervise(listener, move |reporter| {
            let (mut request, faults) = device.split()?;
            faults.map_or(Ok(()), |faults| faults.add_to(&mut request, reporter))?;
            blastema::run_remd(file.as_deref(), description.into(), request, &mut |event| reporter.hear(event))
        });
        answers::of_remd(listener.py(), outcome?)
    }
}
