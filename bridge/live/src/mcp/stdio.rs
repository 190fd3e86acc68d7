//! Stdin and stdout as a transport that acknowledges mail once it has been written out.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hivebus_client::Client;
use hivebus_process::stdio::{Input, Output, input, output};
use hivebus_protocol::Entry;
use rmcp::RoleServer;
use rmcp::model::{ClientNotification, JsonRpcMessage, RequestId};
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::sync::{OwnedMutexGuard, watch};

use crate::lock;

/// How long a receipt that the bus cannot store is tried again. The next `read` waits meanwhile,
/// since it would show the same mail.
const PATIENCE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(250);

/// Mail in a result that has yet to be written. Dropping it leaves the mail unread.
pub(super) struct Handout {
    pub(super) client: Client,
    pub(super) entries: Vec<Arc<Entry>>,
    pub(super) turn: OwnedMutexGuard<()>,
}

/// The handouts, by the request that they answer.
#[derive(Clone, Default)]
pub(super) struct Handouts {
    held: Arc<Mutex<HashMap<RequestId, Handout>>>,
    closed: watch::Sender<bool>,
}

pub(super) struct Stdio {
    inner: AsyncRwTransport<RoleServer, Input, Output>,
    handouts: Handouts,
}

impl Handouts {
    pub(super) fn hold(&self, request: RequestId, handout: Handout) {
        lock(&self.held).insert(request, handout);
    }

    /// Gives up on the results that have not been written.
    pub(super) fn abandon(&self) {
        lock(&self.held).clear();
    }

    /// Waits until the client has closed stdin.
    pub(super) async fn closed(&self) {
        _ = self.closed.subscribe().wait_for(|closed| *closed).await;
    }

    fn take(&self, request: &RequestId) -> Option<Handout> {
        lock(&self.held).remove(request)
    }
}

impl Handout {
    async fn acknowledge(self) {
        let began = Instant::now();
        while let Err(error) = self.client.ack(self.entries.iter().map(|entry| &**entry)).await {
            if !error.is_passing() || began.elapsed() > PATIENCE {
                tracing::warn!("mail that was read will be offered again: {error}");
                break;
            }
            tokio::time::sleep(PAUSE).await;
        }
        drop(self.turn);
    }
}

impl Stdio {
    pub(super) fn new(handouts: Handouts) -> Self {
        Self { inner: AsyncRwTransport::new(input(), output()), handouts }
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let handout = match &message {
            JsonRpcMessage::Response(response) => self.handouts.take(&response.id),
            _ => None,
        };
        let writing = self.inner.send(message);
        async move {
            writing.await?;
            handout.map(|handout| tokio::spawn(handout.acknowledge()));
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        let message = self.inner.receive().await;
        match &message {
            None => _ = self.handouts.closed.send_replace(true),
            // The response to a cancelled request is never written.
            Some(JsonRpcMessage::Notification(note))
                if let ClientNotification::CancelledNotification(cancel) = &note.notification =>
            {
                drop(cancel.params.request_id.as_ref().map(|id| self.handouts.take(id)));
            }
            Some(_) => {}
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        self.inner.close().await
    }
}
