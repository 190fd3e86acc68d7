//! Merges a change only on signed statements about that commit.
