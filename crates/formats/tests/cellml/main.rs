//! The CellML reader, and through it the XML and MathML readers that all formats share.

mod equations;
mod evaluate;
mod examples;
mod fixture;
mod imports;
mod mathml;
mod units;
mod xml;
