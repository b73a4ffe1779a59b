//! Compiles physiological models for CPU vectors and GPUs, with the same bits on every device.
