//! The dashboard, over HTTP and in Chromium, on a real bus.

mod browser;
mod door;
mod pages;

use serde_json::Value;

use crate::world::{Running, World};

/// A running dashboard, its address with no final slash, and its owner's link.
fn serve(world: &World) -> (Running, String, String) {
    let dashboard = world.spawn("dashboard --listen 127.0.0.1:0");
    let ready: Value = serde_json::from_str(&dashboard.line()).unwrap();
    let text = |key: &str| ready[key].as_str().unwrap().trim_end_matches('/').to_owned();
    (dashboard, text("url"), text("link"))
}
