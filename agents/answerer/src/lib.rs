//! Answers questions about one git checkout.
