//! From a model to a plan of kernels and buffers.
