//! The rules against model-labelled changes, and the scanner against odd files.

mod labelled;
mod limits;
mod reftable;
