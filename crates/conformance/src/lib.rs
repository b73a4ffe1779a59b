//! Tests that hold every back end to the interpreter's bits.
