//! Keys, pins, asking, mail and the participant runner.
