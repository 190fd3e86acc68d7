//! The fleet as the log has it: tasks, agents, spend and alerts.
