//! Sends an open page its new body whenever that differs.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::response::Sse;
use axum::response::sse::Event;
use futures_util::Stream;
use hivebus_client::now;
use maud::Markup;
use tokio::time::timeout;

use super::PATIENCE;
use super::guard::Visitor;
use crate::desk::Desk;
use crate::pages::{self, Page};
use crate::passes::Pass;

/// Presence and the passing of time leave no entry in the log, so they are looked at this often.
const LOOK_AGAIN: Duration = Duration::from_secs(2);

/// The page's body, unless the bus is away.
pub(super) async fn body(desk: &Desk, pass: &Pass, page: &Page) -> Option<Markup> {
    timeout(PATIENCE, pages::body(desk, pass, page)).await.ok()?.ok()
}

pub(super) fn stream(
    desk: Arc<Desk>,
    visitor: Visitor,
    page: Page,
) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    let (news, sent) = (desk.news.subscribe(), None::<Option<String>>);
    let start = (desk, visitor, page, news, sent);
    Sse::new(futures_util::stream::unfold(start, async |(desk, visitor, page, mut news, sent)| {
        let fresh = loop {
            if sent.is_some() {
                _ = timeout(LOOK_AGAIN, news.changed()).await;
            }
            let fresh = body(&desk, &visitor.pass, &page).await.map(Markup::into_string);
            desk.view().await.state().passes.session(&visitor.session, now())?;
            if sent.as_ref() != Some(&fresh) {
                break fresh;
            }
        };
        // As JSON it is one line, whatever line ends the page's texts hold.
        let event = Event::default()
            .retry(LOOK_AGAIN)
            .data(serde_json::Value::from(fresh.clone()).to_string());
        Some((Ok(event), (desk, visitor, page, news, Some(fresh))))
    }))
}
