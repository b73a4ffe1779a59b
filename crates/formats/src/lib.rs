//! Readers for model files.
