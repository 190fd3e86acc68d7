//! What holds on every route: routing, decoding and the form of a response.

use hivebus_protocol::{Json, json};
use hyper::Method;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue, ORIGIN};
use serde_json::{Value, json};

use crate::server::Checked;
use crate::server::probe::Probe;
use crate::server::reply::Reply;
use crate::server::routes::{
    DELIVER, HEALTH, HEARTBEAT, INBOX, REGISTER, Route, SEND, STORE_CHANNEL,
};
use crate::server::steps::Changed;

cases![
    health_needs_no_token,
    responses_are_pretty_json,
    unknown_paths_get_404,
    wrong_methods_get_405,
    routing_errors_are_plain_text,
    get_routes_take_head,
    undecodable_bodies_get_400,
    unknown_fields_get_400,
    wrong_types_get_400,
    keys_are_read_leniently,
    content_type_is_ignored,
    unknown_parameters_are_ignored,
    path_ids_are_decoded_once,
    cross_site_requests_apply_fully_or_not_at_all,
];

async fn health_needs_no_token(probe: Probe) -> Checked {
    probe.presenting(None).get(&HEALTH, "").await?.accepted().map(drop)
}

async fn responses_are_pretty_json(probe: Probe) -> Checked {
    let escaped = probe.session("ann").with(json!({"host_alias": "<a> & \u{2028} é"}));
    for reply in [
        probe.get(&HEALTH, "").await?,
        probe.post(&REGISTER, &escaped).await?,
        probe.get(&INBOX, &probe.id("ann")).await?,
        probe.get(&INBOX, &probe.id("nobody")).await?,
    ] {
        let value = Json::new(reply.text.as_str()).map_err(|error| reply.failure(error))?;
        reply.with_media_type("application/json")?.with_text(&json::pretty(&value))?;
    }
    Ok(())
}

async fn unknown_paths_get_404(probe: Probe) -> Checked {
    probe.join("ann").await?;
    beyond(&probe, &INBOX, "").await?.with_status(404)?;
    // Routing comes before authentication.
    beyond(&probe.presenting(None), &INBOX, "nowhere").await?.with_status(404).map(drop)
}

async fn wrong_methods_get_405(probe: Probe) -> Checked {
    for route in [&HEALTH, &REGISTER, &INBOX, &DELIVER] {
        let reply = with_method(&probe.presenting(None), route, Method::PUT).await?;
        let allowed = reply.with_status(405)?.header(ALLOW);
        reply.require(allowed.split(',').any(|method| method.trim() == route.method), || {
            format!("Allow is {allowed:?}, want {} in it", route.method)
        })?;
    }
    Ok(())
}

async fn routing_errors_are_plain_text(probe: Probe) -> Checked {
    let unknown = beyond(&probe, &INBOX, "nowhere").await?;
    unknown.with_media_type("text/plain")?.with_text("404 page not found\n")?;
    let wrong = with_method(&probe, &REGISTER, Method::PUT).await?;
    wrong.with_media_type("text/plain")?.with_text("Method Not Allowed\n")
}

async fn get_routes_take_head(probe: Probe) -> Checked {
    probe.join("ann").await?;
    for route in [&HEALTH, &INBOX] {
        with_method(&probe, route, Method::HEAD).await?.with_status(200)?;
    }
    Ok(())
}

async fn undecodable_bodies_get_400(probe: Probe) -> Checked {
    for (route, request) in requests(&probe) {
        let text = request.to_string();
        let cut = text.trim_end_matches('}');
        for body in ["", "[]", "words", cut, &format!("{text} {{}}"), &format!("\u{feff}{text}")] {
            post_text(&probe, route, body).await?.refused(400, "")?;
        }
    }
    probe.is_gone("ann").await
}

async fn unknown_fields_get_400(probe: Probe) -> Checked {
    for (route, request) in requests(&probe) {
        let body = request.with(json!({"surplus": 1})).to_string();
        post_text(&probe, route, &body).await?.refused(400, r#"unknown field "surplus""#)?;
    }
    probe.is_gone("ann").await
}

async fn wrong_types_get_400(probe: Probe) -> Checked {
    let (session, message) = (probe.session("ann"), probe.message("note", "ann"));
    for (route, request) in [
        (&REGISTER, session.with(json!({"agent_id": 7}))),
        (&REGISTER, session.with(json!({"roles": "reviewer"}))),
        (&SEND, message.with(json!({"body": {"text": "hello"}}))),
        (&SEND, message.with(json!({"ttl_seconds": "60"}))),
        (&SEND, message.with(json!({"ttl_seconds": 60.0}))),
        (&STORE_CHANNEL, probe.channel("room").with(json!({"restricted": "false"}))),
    ] {
        probe.post(route, &request).await?.refused(400, "")?;
    }
    probe.was_not_stored("note").await
}

async fn keys_are_read_leniently(probe: Probe) -> Checked {
    post_text(&probe, &REGISTER, "null").await?.refused(400, "agent_id is required")?;
    let extra = r#"{"HOST_ALIAS":"first","Host_Alias":"last","host_alias":null,"roles":null,"#;
    let body = probe.session("ann").to_string().replacen('{', extra, 1);
    let registered = post_text(&probe, &REGISTER, &body).await?.accepted()?;
    registered.has(json!({"session": {"host_alias": "last", "roles": null}}))
}

async fn content_type_is_ignored(probe: Probe) -> Checked {
    // The second is what curl sends unless it is told otherwise.
    for media_type in [None, Some("application/x-www-form-urlencoded"), Some("text/plain")] {
        let mut call = probe.call(&REGISTER, "", Some(&probe.session("ann")));
        call.headers.remove(CONTENT_TYPE);
        call.headers.extend(media_type.map(|it| (CONTENT_TYPE, HeaderValue::from_static(it))));
        probe.make(call).await?.accepted()?;
    }
    Ok(())
}

async fn unknown_parameters_are_ignored(probe: Probe) -> Checked {
    probe.join("ann").await?;
    let mut call = probe.call(&INBOX, &probe.id("ann"), None);
    call.url.set_query(Some("surplus=1"));
    call.headers.insert("x-surplus", HeaderValue::from_static("1"));
    probe.make(call).await?.accepted().map(drop)
}

async fn path_ids_are_decoded_once(probe: Probe) -> Checked {
    for name in ["a/b", "%41", "~$&+=:@"] {
        probe.submit(&REGISTER, &probe.sibling(name, "ann").with(json!({"agent_id": "a"}))).await?;
        probe.inbox(name).await?.has(json!({"session": {"session_id": probe.id(name)}}))?;
    }
    Ok(())
}

/// The Go server never looks at `Origin`. Others turn web pages away.
async fn cross_site_requests_apply_fully_or_not_at_all(probe: Probe) -> Checked {
    let mut call = probe.call(&REGISTER, "", Some(&probe.session("ann")));
    call.headers.insert(ORIGIN, HeaderValue::from_static("http://conformance.invalid"));
    match probe.make(call).await?.either()? {
        Some(_) => probe.inbox("ann").await.map(drop),
        None => probe.is_gone("ann").await,
    }
}

/// A sound request for each route that takes a body.
fn requests(probe: &Probe) -> [(&'static Route, Value); 5] {
    [
        (&REGISTER, probe.session("ann")),
        (&HEARTBEAT, probe.session("ann")),
        (&DELIVER, json!({"session_id": probe.id("ann")})),
        (&SEND, probe.message("note", "ann")),
        (&STORE_CHANNEL, probe.channel("room")),
    ]
}

async fn post_text(probe: &Probe, route: &'static Route, body: &str) -> Checked<Reply> {
    let mut call = probe.call(route, &probe.id("note"), Some(&Value::Null));
    call.body = body.into();
    probe.make(call).await
}

async fn with_method(probe: &Probe, route: &'static Route, method: Method) -> Checked<Reply> {
    let mut call = probe.call(route, &probe.id("ann"), None);
    call.method = method;
    probe.make(call).await
}

/// Asks for one more segment after the route's path.
async fn beyond(probe: &Probe, route: &'static Route, segment: &str) -> Checked<Reply> {
    let mut call = probe.call(route, &probe.id("ann"), None);
    let path = format!("{}/{segment}", call.url.path());
    call.url.set_path(&path);
    probe.make(call).await
}
