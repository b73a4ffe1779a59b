//! Result files: CSV, ISD, Parquet, Zarr and VTK.
//!
//! [`open`] reads any of them. Traces are written through a [`RowWriter`], or chunk by chunk into a [`Store`], and
//! measures as a [`Table`]. Nothing here knows of models, or of where a file should lie until it is complete.

mod contained;
mod csv;
mod format;
mod layout;
mod notes;
mod parquet;
mod read;
mod rows;
mod store;
mod table;

pub use blastema_formats::table::Heading;
pub use csv::{csv_field, is_own_sidecar, sidecar_path, sidecar_text};
pub use format::Format;
pub use layout::{About, Cells, Grid, Layout};
pub use read::{Results, Traces, open};
pub use rows::{Medium, RowWriter};
pub use store::{Chunks, Pace, Store, frames_folder};
pub use table::{Column, Table};
