//! Observes git checkouts without changing them.
