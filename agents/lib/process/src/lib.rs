//! Child processes bounded in time and output.
