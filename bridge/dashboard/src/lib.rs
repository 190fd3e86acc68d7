//! A web page for the person who runs the fleet.
