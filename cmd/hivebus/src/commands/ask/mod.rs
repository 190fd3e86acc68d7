//! `ask`.

mod json;
mod text;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use clap::{Args, ValueEnum};
use hivebus_client::{Client, Error, Policy, Question, Respondent};
use hivebus_protocol::ask::{self, Binding, Expectation, FailureKind, Outcome as Heard, Remote};
use hivebus_protocol::frame::Who;
use hivebus_protocol::{Json, PublicKey, Signed};
use rustix::event::PollFlags;

use super::keys::{PinFile, public_key};
use super::who::Recipients;
use crate::connect::Server;
use crate::flags::{self, Switch, duration, path, trimmed, unless_empty};
use crate::output::Output;
use crate::whoami::Me;
use crate::{Exit, Outcome};

#[derive(Args)]
pub(crate) struct Ask {
    /// The question in words, which built-in types do not need [default: stdin]
    question: Vec<String>,
    #[command(flatten)]
    to: Recipients,
    /// Ask every agent that is answering now
    #[arg(long, conflicts_with_all = ["to", "offline"])]
    all: bool,
    /// repo_status, canonical_worktree_status, changed_files, file_provenance or a resolver's type
    /// [default: repo_status with --all, else direct]
    #[arg(long = "type", value_name = "TYPE", value_parser = trimmed)]
    kind: Option<String>,
    /// The checkout that the answer must be about; on another machine, its absolute path there
    #[arg(long, value_name = "DIR", value_parser = path())]
    repo: Option<PathBuf>,
    /// The file for file_provenance, from the top of the checkout
    #[arg(long, value_name = "FILE")]
    path: Option<String>,
    /// The branch that changed_files compares with [default: origin's default branch, or main]
    #[arg(long, value_name = "BRANCH", value_parser = trimmed)]
    base: Option<String>,
    /// The weakest binding to accept: repo_id_only, git_dir_path or git_dir_inode
    #[arg(long, value_name = "LEVEL", value_parser = binding)]
    require_binding: Option<Binding>,
    /// The remote that the answer must name [default: the origin of --repo]
    #[arg(long, value_name = "URL", value_parser = trimmed)]
    expect_remote: Option<String>,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration)]
    timeout: Duration,
    /// When several are asked, when to stop waiting [default: all_until_timeout]
    #[arg(long, alias = "collection-policy", value_name = "POLICY")]
    collect: Option<Collect>,
    /// Stop at this many verified answers [default with --collect quorum: a majority]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    quorum: Option<u16>,
    /// Require this base64 key, and use no pins
    #[arg(long, value_name = "KEY", value_parser = trimmed)]
    answer_public_key: Option<String>,
    /// The same, from a file
    #[arg(long, value_name = "FILE", value_parser = path())]
    answer_public_key_file: Option<PathBuf>,
    #[command(flatten)]
    pin_file: PinFile,
    /// Print the signed question, and send nothing
    #[arg(long, switch())]
    offline: bool,
    #[command(flatten)]
    me: Me,
    #[command(flatten)]
    server: Server,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Collect {
    First,
    #[value(alias = "all")]
    AllUntilTimeout,
    Quorum,
}

/// What was asked and what came back.
struct Exchange {
    /// `None` if there was nobody to ask.
    question: Option<Signed>,
    sent: bool,
    asker: PublicKey,
    respondents: Vec<Respondent>,
    /// `None` if exactly one agent was named.
    policy: Option<Policy>,
    in_mailbox: Vec<std::sync::Arc<hivebus_protocol::Entry>>,
}

impl Ask {
    pub(super) async fn run(self, out: Output) -> Outcome {
        ensure!(self.all || self.to.is_given(), "to is required: add --to NAME, or --all");
        let kind =
            self.kind.as_deref().unwrap_or(if self.all { ask::REPO_STATUS } else { ask::DIRECT });
        let question = self.question(kind)?;

        if self.offline {
            ensure!(!self.server.is_given(), "offline cannot be combined with server");
            let identity = self.server.options(&self.me.name())?.identity;
            let question = self.worded(question, kind)?.to(self.to.as_typed());
            let signed = question.sign(identity.name(), identity.key())?;
            let unsent = json::unsent(&signed, identity.key().public());
            out.show(&unsent, || hivebus_protocol::json::pretty(&signed))?;
            return Ok(Exit::Success);
        }
        let client = self.server.connect_asker(&self.me, self.pin_file.pins()?).await?;
        let exchange = self.exchange(&client, self.worded(question, kind)?).await?;
        let silent = |respondent: &Respondent| matches!(respondent.outcome, Heard::Silent);
        if exchange.sent && exchange.respondents.iter().all(silent) {
            self.server.check_up().await.context("the question was sent, but no answer came")?;
        }
        out.show(&json::Report::of(&exchange), || text::report(&exchange, self.timeout))?;
        client.ack(exchange.in_mailbox.iter().map(|entry| &**entry)).await?;
        let failed = |respondent: &Respondent| matches!(respondent.outcome, Heard::Unverified(_));
        Ok(Exit::verified(!exchange.respondents.iter().any(failed)))
    }

    async fn exchange(&self, client: &Client, question: Question) -> anyhow::Result<Exchange> {
        let (names, suspects) = match self.all {
            true => answerers(client).await?,
            false => (self.to.resolve(client).await?, Vec::new()),
        };
        let policy = self.policy(names.len() + suspects.len())?;
        let mut exchange = Exchange {
            question: None,
            sent: false,
            asker: client.key(),
            respondents: suspects,
            in_mailbox: Vec::new(),
            policy: (self.all || names.len() > 1).then_some(policy),
        };
        if !names.is_empty() {
            let report = client.ask(question.to(names).collect(policy)).await?;
            (exchange.question, exchange.in_mailbox) = (Some(report.question), report.in_mailbox);
            exchange.sent = report.sent;
            exchange.respondents.splice(..0, report.respondents);
        }
        Ok(exchange)
    }

    /// The question without its words and recipients, with every flag checked.
    fn question(&self, kind: &str) -> anyhow::Result<Question> {
        ensure!(!kind.is_empty(), "type is required");
        ensure!(
            kind != ask::FILE_PROVENANCE || self.path.is_some(),
            "file_provenance needs --path FILE"
        );
        ensure!(
            kind == ask::FILE_PROVENANCE || self.path.is_none(),
            "--path goes with --type file_provenance"
        );
        ensure!(
            kind == ask::CHANGED_FILES || self.base.is_none(),
            "--base goes with --type changed_files"
        );

        let mut question = Question::new(kind).timeout(self.server.session.patience(self.timeout));
        if kind == ask::DIRECT {
            question = question.lasting();
        }
        if let Some(path) = &self.path {
            question = question.path(path);
        }
        if let Some(base) = &self.base {
            question = question.base(base);
        }
        if let Some(key) = self.explicit_key()? {
            question = question.signed_by(key);
        }
        let unreadable =
            "--expect-remote is not a URL that can be compared; give it without credentials";
        let remote = self.expect_remote.as_deref().filter(|url| !url.is_empty());
        let remote = remote.map(|url| Remote::parse(url).context(unreadable)).transpose()?;
        let repo = unless_empty(&self.repo).cloned();
        // An unset variable must not turn a bound answer into an unaddressed one.
        ensure!(
            repo == self.repo || kind == ask::DIRECT,
            "repo is required for {kind} ask verification, and --repo is empty"
        );
        let minimum = self.require_binding.unwrap_or_default();
        Ok(question.expecting(move || {
            let seen = repo
                .as_deref()
                .map_or_else(|| Ok(Expectation::default()), hivebus_checkout::expect);
            seen.map(|seen| Expectation { remote: remote.clone().or(seen.remote), minimum, ..seen })
        }))
    }

    /// Only a direct question needs words, so no other waits for ever on a stdin that stays open.
    fn worded(&self, question: Question, kind: &str) -> anyhow::Result<Question> {
        if kind == ask::DIRECT || !self.question.is_empty() {
            return Ok(question.text(flags::words_or_stdin(&self.question, "question")?));
        }
        let (stdin, built_in) = (std::io::stdin(), ask::BUILT_IN.contains(&kind));
        let patience =
            if built_in && !self.server.is_v0_script() { Duration::ZERO } else { self.timeout };
        let piped = !stdin.is_terminal();
        let ready = piped && flags::is_ready(stdin, PollFlags::IN, patience);
        ensure!(
            ready || !piped || built_in,
            "nothing came on stdin; give the question as an argument, or add </dev/null"
        );
        let words = ready.then(|| flags::stdin("question")).transpose()?;
        Ok(question.text(words.filter(|words| !words.is_empty()).unwrap_or_else(|| kind.into())))
    }

    fn policy(&self, asked: usize) -> anyhow::Result<Policy> {
        Ok(match (self.collect, self.quorum.map(usize::from)) {
            (Some(Collect::First), None) => Policy::First,
            (Some(Collect::AllUntilTimeout) | None, None) => Policy::AllUntilTimeout,
            (Some(Collect::Quorum) | None, quorum) => {
                ensure!(
                    self.all || quorum <= Some(asked),
                    "--quorum is more than the {asked} that are asked"
                );
                Policy::Quorum(quorum.unwrap_or(asked / 2 + 1))
            }
            (Some(_), Some(_)) => anyhow::bail!("--quorum goes with --collect quorum"),
        })
    }

    fn explicit_key(&self) -> anyhow::Result<Option<PublicKey>> {
        let given = self.answer_public_key.as_deref().filter(|key| !key.is_empty());
        let read = |path: &PathBuf| {
            let text = flags::file(path)
                .with_context(|| format!("read answer-public-key-file {}", path.display()))?;
            ensure!(!text.trim().is_empty(), "answer-public-key-file is empty");
            ensure!(
                given.is_none_or(|key| key == text.trim()),
                "answer-public-key and answer-public-key-file differ"
            );
            Ok(text.trim().to_owned())
        };
        let text = unless_empty(&self.answer_public_key_file).map(read).transpose()?;

        text.as_deref()
            .or(given)
            .map(public_key)
            .transpose()
            .map_err(|error| anyhow!("answer {error}"))
    }
}

/// Who is answering: the names to ask, and those that are not asked because their key changed.
async fn answerers(client: &Client) -> anyhow::Result<(Vec<String>, Vec<Respondent>)> {
    let (mut names, mut suspects) = (Vec::new(), Vec::new());
    for agent in client.who(Who::Answering).await? {
        let Some(key) = agent.key else { continue };
        match client.trust(&agent.name, key).await {
            Ok(_) => names.push(agent.name),
            Err(error @ (Error::KeyChanged { .. } | Error::Envelope(_))) => {
                let outcome =
                    Heard::Unverified(FailureKind::BadSignature.because(error.to_string()));
                suspects.push(Respondent {
                    name: agent.name,
                    key: None,
                    online: true,
                    outcome,
                    returned: None,
                });
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok((names, suspects))
}

impl Exchange {
    fn answers(&self) -> impl Iterator<Item = (&str, &ask::Answer)> {
        self.respondents.iter().filter_map(|respondent| match &respondent.outcome {
            Heard::Answered(answer) => Some((respondent.name.as_str(), &**answer)),
            _ => None,
        })
    }

    /// The files that agents on one repository are both changing, and who they are.
    fn overlaps(&self) -> Vec<(&str, Vec<&str>)> {
        ask::overlaps(self.answers().filter_map(|(name, answer)| Some((name, answer.card()?))))
    }
}

fn binding(text: &str) -> anyhow::Result<Binding> {
    Json::of(text.trim()).parse().ok().context("choose repo_id_only, git_dir_path or git_dir_inode")
}
