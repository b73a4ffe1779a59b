//! Kernels as vectorised C on all cores.
