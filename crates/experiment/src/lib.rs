//! Experiment files and options, applied to a model.
