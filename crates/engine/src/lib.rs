//! Steps a compiled plan on any device.
