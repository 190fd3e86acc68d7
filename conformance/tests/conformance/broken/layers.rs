//! Ways to break a route. Each takes a part of the addresses that it applies to.

use serde_json::Value;

use crate::door::{Answer, Call, Layer, around};

/// Changes a request before the door sees it.
pub fn before(route: &'static str, change: impl Fn(&mut Call) + Send + Sync + 'static) -> Layer {
    around(route, move |mut call| {
        change(&mut call);
        call.forward()
    })
}

/// Changes a response before the suite sees it.
pub fn after(
    route: &'static str,
    change: impl Fn(Answer) -> Answer + Copy + Send + Sync + 'static,
) -> Layer {
    around(route, move |call| async move { change(call.forward().await) })
}

/// Changes the JSON of a request.
pub fn rewrites(route: &'static str, change: impl Fn(&mut Value) + Send + Sync + 'static) -> Layer {
    before(route, move |call| {
        let mut request = call.json();
        if request.is_object() {
            change(&mut request);
            call.body = request.to_string();
        }
    })
}

pub fn ignores(route: &'static str, field: &'static str) -> Layer {
    rewrites(route, move |request| drop(request.as_object_mut().unwrap().remove(field)))
}

pub fn forces(route: &'static str, field: &'static str, value: impl Into<Value>) -> Layer {
    let value = value.into();
    rewrites(route, move |request| request[field] = value.clone())
}

/// Changes a string field of a request, if it is there.
pub fn maps(route: &'static str, field: &'static str, change: fn(&str) -> String) -> Layer {
    rewrites(route, move |request| {
        if let Some(Value::String(text)) = request.get_mut(field) {
            *text = change(text);
        }
    })
}

/// Replaces text in the address and the body of a request.
pub fn replaces(route: &'static str, from: &'static str, to: &'static str) -> Layer {
    before(route, move |call| {
        (call.uri, call.body) = (call.uri.replace(from, to), call.body.replace(from, to));
    })
}

/// Changes the JSON of a success.
pub fn edits(route: &'static str, change: fn(&mut Value)) -> Layer {
    after(route, move |answer| answer.edited(change))
}

/// Replaces text in a response.
pub fn garbles(route: &'static str, from: &'static str, to: &'static str) -> Layer {
    after(route, move |answer| Answer { body: answer.body.replace(from, to), ..answer })
}

pub fn status(route: &'static str, from: u16, to: u16) -> Layer {
    after(route, move |it| Answer { status: if it.status == from { to } else { it.status }, ..it })
}

/// The records in an inbox.
pub fn records(inbox: &mut Value) -> &mut Vec<Value> {
    inbox["messages"].as_array_mut().unwrap()
}
