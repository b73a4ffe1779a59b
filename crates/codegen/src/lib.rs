//! What the compiling back ends share.
