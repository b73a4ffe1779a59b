//! No code: only a manifest that keeps the features of shared dependencies alike in every build.
//!
//! The tests, MPI and the Python package each turn on features of crates that nearly everything else uses. With those
//! always on, going from one build to another compiles a few crates instead of most of them.
