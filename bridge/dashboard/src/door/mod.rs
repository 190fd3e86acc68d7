//! HTTP: who is let in, and what each request gets.

mod guard;
mod live;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::header::{ACCEPT, CONTENT_DISPOSITION, CONTENT_TYPE, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use hivebus_client::now;
use hivebus_protocol::token;
use tokio::net::TcpListener;
use tokio::time::timeout;

use self::guard::Visitor;
use crate::act::{Deed, Refusal};
use crate::desk::Desk;
use crate::pages::{self, Page};
use crate::passes::{SignIn, SignOut, digest};

/// A bus that takes longer than this over a page is taken to be away.
const PATIENCE: Duration = Duration::from_secs(3);

/// An action also waits for the relay's answer.
const ACTION_PATIENCE: Duration = Duration::from_secs(15);

/// A form holds one typed text. As JSON it must still fit in a task.
const FORM_BYTES: usize = 128 * 1024;

const AWAY: &str =
    "the bus does not answer, so this may not have been done; look again once it is back";

pub(crate) async fn serve(desk: Arc<Desk>, listener: TcpListener) -> std::io::Result<()> {
    let asset = |kind: &'static str, text: &'static str| {
        get(async move |_: Visitor| ([(CONTENT_TYPE, kind)], text))
    };
    let router = Router::new()
        .route("/enter/{secret}", get(enter))
        .route("/leave", post(leave))
        .route("/act", post(act))
        .route("/evidence/{change}", get(evidence))
        .route("/page.css", asset("text/css; charset=utf-8", include_str!("../../assets/page.css")))
        .route(
            "/page.js",
            asset("text/javascript; charset=utf-8", include_str!("../../assets/page.js")),
        )
        .route("/icon.svg", asset("image/svg+xml", include_str!("../../assets/icon.svg")))
        .fallback(get(page))
        .layer(DefaultBodyLimit::max(FORM_BYTES))
        .layer(axum::middleware::from_fn_with_state(desk.clone(), guard::own_site))
        .with_state(desk);
    axum::serve(listener.tap_io(|stream| _ = stream.set_nodelay(true)), router).await
}

async fn page(
    State(desk): State<Arc<Desk>>,
    visitor: Visitor,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let Some(page) = Page::at(&uri) else {
        return (StatusCode::NOT_FOUND, "There is no such page.\n").into_response();
    };
    if headers.get(ACCEPT).is_some_and(|accept| accept == "text/event-stream") {
        return live::stream(desk, visitor, page).into_response();
    }
    if page == Page::Agents {
        tokio::spawn(desk.clone().ask_checkouts());
    }
    let body = live::body(&desk, &visitor.pass, &page).await;
    let status = if body.is_some() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, Html(pages::document(&page, body).into_string())).into_response()
}

async fn act(
    State(desk): State<Arc<Desk>>,
    visitor: Visitor,
    form: Bytes,
) -> Result<&'static str, Refusal> {
    let (deed, text) = read_form(&form)?;
    patiently(deed.perform(&desk, &visitor.pass, &text)).await.map(|()| deed.words().1)
}

/// The button that was pressed, and the text that was typed.
fn read_form(form: &[u8]) -> Result<(Deed, String), Refusal> {
    let field =
        |name| url::form_urlencoded::parse(form).find(|(key, _)| key == name).unwrap_or_default().1;
    let deed: Deed = serde_json::from_str(&field("deed")).map_err(|_| {
        Refusal(StatusCode::BAD_REQUEST, "that is no action; reload the page".into())
    })?;
    Ok((deed, field("text").trim().replace("\r\n", "\n")))
}

async fn enter(
    State(desk): State<Arc<Desk>>,
    Path(link): Path<String>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    // A chat's preview, or a browser's look ahead, must not use the link up.
    if headers.get("sec-fetch-mode").is_none_or(|mode| mode != "navigate")
        || headers.contains_key("sec-purpose")
    {
        return Err(Refusal(StatusCode::BAD_REQUEST, "open this link in a browser".into()));
    }
    let session = token();
    let admitted = patiently(async {
        if desk.current().await?.state().passes.link(&link, now()).is_some() {
            desk.client.publish(&SignIn { link: digest(&link), session: digest(&session) }).await?;
        }
        Ok(desk.current().await?.state().passes.session(&session, now()).is_some())
    });
    if !admitted.await? {
        let spent = "this link was used or has expired; `hivebus dashboard link` makes a new one";
        return Err(Refusal(StatusCode::UNAUTHORIZED, spent.into()));
    }
    Ok(([(SET_COOKIE, guard::cookie(&desk, &session))], Redirect::to("/")).into_response())
}

async fn leave(State(desk): State<Arc<Desk>>, visitor: Visitor) -> Result<&'static str, Refusal> {
    let left = async {
        desk.client.publish(&SignOut { session: digest(&visitor.session) }).await?;
        // The next request is judged by the view, so that has to have seen it.
        drop(desk.current().await?);
        Ok("You are signed out.")
    };
    patiently(left).await
}

async fn evidence(
    State(desk): State<Arc<Desk>>,
    _: Visitor,
    Path(change): Path<String>,
) -> Result<Response, Refusal> {
    let exported = patiently(async {
        hivebus_evidence::export(&desk.client, &change).await.map_err(|error| match error {
            hivebus_evidence::Error::Bus(error) => error.into(),
            other => Refusal(StatusCode::INTERNAL_SERVER_ERROR, other.to_string()),
        })
    });
    let none = || Refusal(StatusCode::NOT_FOUND, "there is no evidence for that change".into());
    let saved = [(CONTENT_DISPOSITION, "attachment; filename=evidence.jsonl")];
    Ok((saved, exported.await?.ok_or_else(none)?).into_response())
}

async fn patiently<T>(work: impl Future<Output = Result<T, Refusal>>) -> Result<T, Refusal> {
    let away = |_| Refusal(StatusCode::SERVICE_UNAVAILABLE, AWAY.into());
    timeout(ACTION_PATIENCE, work).await.map_err(away)?
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

#[cfg(test)]
mod tests {
    use hivebus_mutants::mutants;
    use hivebus_protocol::Json;

    use super::*;

    #[test]
    fn any_deed_reads_back_from_its_form_whatever_is_typed_beside_it() {
        let valid = [
            r#"deed={"add_task":"app"}&text=+one%0D%0Atwo+"#,
            r#"text=%26deed%3D&deed={"decide":["t-1",2]}"#,
            r#"deed={"resume":[{"agent":"coder"},"why"]}"#,
            "deed=%7B%22pause%22%3A%22everything%22%7D",
        ];
        mutants(&valid, |form, _| {
            let Ok((deed, _)) = read_form(form) else { return false };
            let (button, typed) = (Json::of(&deed), String::from_utf8_lossy(form));
            let mut form = url::form_urlencoded::Serializer::new(String::new());
            let form = form.append_pair("text", &typed).append_pair("deed", button.text()).finish();
            let (again, text) = read_form(form.as_bytes()).ok().unwrap();
            assert_eq!(Json::of(&again), button);
            assert_eq!(text.replace('\r', ""), typed.trim().replace('\r', ""));
            true
        });
    }
}
