//! Dispatches tasks to other machines over SSH, and reaches their buses.
