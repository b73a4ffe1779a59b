//! Kernels as CUDA on NVIDIA GPUs.
