//! Reading a task's reports from the bus, each checked against the guest's key and those before it.

use std::collections::VecDeque;
use std::sync::Arc;

use hivebus_client::{Client, Follower};
use hivebus_contracts::task::{Attestation, Report, Transcript};
use hivebus_protocol::work::Close;
use hivebus_protocol::{Entry, Payload, Verified};

use super::{Record, filter};
use crate::Error;

pub(super) struct Reader<'a> {
    client: &'a Client,
    record: &'a Record,
    follower: Follower,
    /// Taken from the bus but not dealt with, so that reading can be cancelled at any point.
    unread: VecDeque<Arc<Entry>>,
    transcript: Transcript,
}

impl<'a> Reader<'a> {
    pub(super) fn new(client: &'a Client, record: &'a Record) -> Self {
        let follower = client.follow(filter(record, &["task.*", Close::TYPE]), record.order.after);
        let transcript = Transcript::new(&record.work().command);
        Self { client, record, follower, unread: VecDeque::new(), transcript }
    }

    /// Reads on to the result. Without `wait`, a thread that has none yet counts as closed.
    pub(super) async fn result(
        &mut self,
        watcher: &mut impl FnMut(Report),
        wait: bool,
    ) -> Result<Attestation, Error> {
        loop {
            if self.unread.is_empty() {
                let follower = &mut self.follower;
                self.unread.extend(if wait {
                    follower.wait().await?
                } else {
                    follower.read().await?
                });
            }
            let opened = self.open(self.unread.front().ok_or(Error::Closed)?.clone()).await?;
            self.unread.pop_front();
            let Some(envelope) = opened else { continue };
            let Some(report) = self.transcript.take(&envelope)? else { continue };
            watcher(report.clone());
            if let Report::Result(result) = report {
                return Ok(*result);
            }
        }
    }

    /// The result, if the bus has it now. If not, `watcher` is shown nothing.
    pub(super) async fn rest(&mut self, watcher: &mut impl FnMut(Report)) -> Option<Attestation> {
        let results = filter(self.record, &[Attestation::TYPE]);
        self.client.follow(results, self.record.order.after).read().await.ok()?.first()?;
        self.result(watcher, false).await.ok()
    }

    /// The envelope, if it is the guest's and in the task's thread.
    async fn open(&self, entry: Arc<Entry>) -> Result<Option<Verified>, Error> {
        if entry.route.kind == Close::TYPE {
            return Err(Error::Closed);
        }
        if entry.route.from != self.record.guest() {
            return Ok(None);
        }
        let envelope = self.client.open(entry).await?.proof?;
        Ok(Some(envelope)
            .filter(|it| it.from == self.record.guest() && it.thread_id == self.record.thread()))
    }
}
