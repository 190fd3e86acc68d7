//! Holds the forge's credentials, and carries out the relay's orders.
