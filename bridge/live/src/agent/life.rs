//! An agent's life on the bus: joining, answering, and waking the CLI.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hivebus_client::{Asked, Client, Error, Response};
use hivebus_protocol::ask;
use hivebus_protocol::frame::Presence;
use hivebus_protocol::mail::Message;
use tokio::time::timeout;

use super::{Agent, Link, Member};
use crate::attention::Moment;
use crate::seat::Applicant;

/// The pause between attempts to join. A tool call cuts it short.
const REJOIN: Duration = Duration::from_secs(15);

/// How many names that belong to others are passed over before giving up.
const NAMES_TRIED: usize = 32;

/// How long an answer about the checkout is valid, as with `hivebus answer`.
const ANSWER_TTL: Duration = Duration::from_secs(30);

/// The pause after a failed wake-up, before the next event may lead to another.
const WAKE_PAUSE: Duration = Duration::from_secs(1);

impl Agent {
    /// Stays on the bus until it is cancelled.
    pub(crate) async fn live(self: Arc<Self>) -> Infallible {
        loop {
            let reason = match self.join().await {
                Ok(member) => {
                    self.link.send_replace(Link::Up(member.clone()));
                    let Err(error) = tokio::select! {
                        ended = self.answer(&member) => ended,
                        ended = self.watch(&member.client) => ended,
                        never = self.tend(&member.client) => Ok(never),
                    };
                    error.to_string()
                }
                Err(reason) => reason,
            };
            tracing::warn!("not on the bus: {reason}");
            self.link.send_replace(Link::Down(reason));
            _ = timeout(REJOIN, self.rejoin.notified()).await;
        }
    }

    async fn join(&self) -> Result<Member, String> {
        let (place, mut refused) = (&self.place, Vec::new());
        let client = loop {
            let name = self.choose_name(&refused).await?;
            self.state().name = Some(name.clone());
            let may_try_another = place.settings.name.is_none() && refused.len() < NAMES_TRIED;
            match place.bus.join(&name, self.presence()).await {
                Ok(client) => break client,
                Err(error) if error.name_taken && may_try_another => refused.push(name),
                Err(error) => return Err(error.reason),
            }
        };
        let repository = match &place.checkout {
            Some(checkout) => place.bus.open(client.name(), &checkout.root).await,
            None => Err(format!("{} works outside any git checkout", client.name())),
        };
        Ok(Member { client, repository })
    }

    async fn choose_name(&self, refused: &[String]) -> Result<String, String> {
        let place = &self.place;
        let held = self.state().seat.as_ref().map(|seat| seat.name.clone());
        if let Some(name) = place.settings.name.clone().or(held).filter(|n| !refused.contains(n)) {
            return Ok(name);
        }
        let applicant = Applicant {
            home: place.settings.home.clone(),
            cli: place.cli(),
            root: place.root().into(),
            host: place.host.clone(),
            shared: place.is_shared(),
            session: self.state().session.clone(),
            refused: refused.into(),
        };
        let taking = tokio::task::spawn_blocking(move || applicant.take_seat());
        let mut seat = taking.await.unwrap_or_else(|panic| Err(panic.into())).map_err(|error| {
            let home = place.settings.home.path().display();
            format!("cannot record a name in {home}: {error}; run `hivebus doctor`")
        })?;
        let mut state = self.state();
        seat.note_session(&state.session);
        Ok(state.seat.insert(seat).name.clone())
    }

    async fn answer(self: &Arc<Self>, member: &Member) -> Result<Infallible, Error> {
        let (agent, repository) = (self.clone(), member.repository.clone());
        let respond = move |asked: Asked| {
            let (agent, repository) = (agent.clone(), repository.clone());
            async move {
                match (asked.query.question_type.as_str(), repository) {
                    (ask::DIRECT, _) => {
                        agent.mail_arrived();
                        Response::Later
                    }
                    (kind, _) if !ask::BUILT_IN.contains(&kind) => {
                        let known = agent.presence().answers.join(", ");
                        Response::refusal(kind, format!("this agent answers only {known}"))
                    }
                    (_, Ok(repository)) => repository.observed(&asked).await,
                    (_, Err(reason)) => Response::refusal("repo_status_unavailable", reason),
                }
            }
        };
        member.client.answer(ANSWER_TTL, respond).await
    }

    async fn watch(&self, client: &Client) -> Result<Infallible, Error> {
        let mut inbox = client.inbox();
        loop {
            let letters = inbox.wait().await?;
            self.state().newest = letters.into();
            self.mail_arrived();
        }
    }

    fn mail_arrived(&self) {
        let mut state = self.state();
        state.news = true;
        self.arrivals.notify_waiters();
        if state.route.is_some() {
            self.stirred.notify_one();
        }
    }

    /// Does what no hook should wait for.
    async fn tend(&self, client: &Client) -> Infallible {
        let mut shown = None;
        loop {
            if self.state().stalled && client.agent(client.name()).await.is_ok() {
                self.state().stalled = false;
            }
            self.wake(client).await;
            let partners = self.state().attention.loop_to_report.take();
            if let Some(partners) = partners {
                self.report_loop(client, &partners).await;
            }
            let presence = self.presence();
            if shown.as_ref() != Some(&presence) {
                shown = client.present(presence.clone()).await.ok().map(|()| presence);
            }
            self.stirred.notified().await;
            // The result of the call that stirred us is written first.
            tokio::task::yield_now().await;
        }
    }

    async fn wake(&self, client: &Client) {
        let route = || {
            let state = self.state();
            state.route.clone().filter(|_| state.calls == 0 && state.attention.may_wake())
        };
        if route().is_none() || !self.state().news {
            return;
        }
        let Ok(unread) = self.look(client).await else { return };
        // The agent may have started a turn meanwhile, and then its hooks do the telling.
        let Some(route) = route() else { return self.state().news = true };
        let Some(notice) = self.state().attention.notice(Moment::Wake, &unread) else { return };
        if let Err(reason) = route.wake(&self.place.host, &notice).await {
            tracing::warn!("cannot wake {}: {reason}", client.name());
            self.state().attention.wake_failed();
            self.state().news = true;
            tokio::time::sleep(WAKE_PAUSE).await;
        }
    }

    async fn report_loop(&self, client: &Client, partners: &[String]) {
        let (name, partners) = (client.name(), partners.join(", "));
        let text = format!(
            "Loop guard: {name} kept exchanging mail, last from {partners}, with nothing new done \
             and no person involved, so that mail no longer wakes it. The mail is kept. Type in \
             its terminal, or send it a message yourself, to let it go on."
        );
        tracing::warn!("{text}");
        let report = client.envelope(&Message { text }).to([&self.place.settings.person]);
        if let Err(error) = client.send_or_queue(report).await {
            tracing::warn!("cannot report the loop: {error}");
        }
    }

    fn presence(&self) -> Presence {
        let activity = self.state().attention.activity();
        self.place.presence(activity)
    }
}
