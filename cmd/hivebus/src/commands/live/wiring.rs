//! Gives the MCP server its way to the bus, and the answerer for its checkout.

use std::path::Path;
use std::sync::Arc;

use hivebus_answerer::{Answerer, Settings};
use hivebus_client::{Asked, Client, Response};
use hivebus_live::{Bus, Pending, Repository, Unjoined};
use hivebus_protocol::Code;
use hivebus_protocol::frame::Presence;

use crate::connect::Server;

pub(super) struct Wiring(pub(super) Server);

struct Answering(Answerer);

impl Bus for Wiring {
    fn join(&self, name: &str, presence: Presence) -> Pending<'_, Result<Client, Unjoined>> {
        let name = name.to_owned();
        let joining = async move {
            let mut options = self.0.options(&name)?;
            options.presence = presence;
            self.0.connect_with(options).await
        };
        Box::pin(async {
            joining.await.map_err(|error| {
                let code = error.downcast_ref().and_then(hivebus_client::Error::code);
                let name_taken = matches!(code, Some(Code::NotOwner | Code::Conflict));
                Unjoined { reason: format!("{error:#}"), name_taken }
            })
        })
    }

    fn is_here(&self) -> bool {
        self.0.address().is_ok_and(|address| address.layout().is_some())
    }

    fn open(&self, name: &str, root: &Path) -> Pending<'_, Result<Arc<dyn Repository>, String>> {
        let settings = Settings::new(name, root);
        Box::pin(async {
            let opened = tokio::task::spawn_blocking(|| Answerer::open(settings)).await;
            let answerer = opened.map_err(|panic| panic.to_string())?;
            Ok(Arc::new(Answering(answerer.map_err(|error| error.to_string())?)) as _)
        })
    }
}

impl Repository for Answering {
    fn observed<'a>(&'a self, asked: &'a Asked) -> Pending<'a, Response> {
        Box::pin(self.0.respond(asked))
    }

    fn inferred(&self, words: String) -> Pending<'_, Response> {
        Box::pin(self.0.inferred(words))
    }
}
