//! Runs an agent on the tasks that the governor gives it.
