//! Tells a hung agent from a busy one, and orders restarts.
