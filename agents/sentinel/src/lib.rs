//! Finds what weakens a project in a proposed change.
