//! Decides who works on what, within the budget.
