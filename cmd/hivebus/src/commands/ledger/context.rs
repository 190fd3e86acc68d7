//! The commands on what a project's agents share: blobs, metadata and facts.

use std::io::{IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::bail;
use clap::{Args, Subcommand};
use hivebus_contracts::ledger::{
    BLOB_BYTES, Certainty, Change, Content, FactKind, FactSelection, Lookup, NewFact, Record,
};
use serde_json::json;

use super::{Access, pair, text, transfer, word};
use crate::flags::{trimmed, words_or_stdin};
use crate::output::{self, Format, Output};
use crate::{Exit, Outcome};

const KINDS: &str = "decision|constraint|convention|pitfall|observation";

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Blob {
    /// Store a file under a key, replacing what is there
    Put {
        #[command(flatten)]
        blob: Keyed,
        /// The file [default: standard input]
        file: Option<PathBuf>,
    },
    /// Write a blob's bytes to standard output
    Get(Keyed),
    /// List a project's keys
    List(InProject),
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Fact {
    /// Record a fact, or give a known one a new source and confidence
    Add {
        #[command(flatten)]
        of: InProject,
        /// The statement [default: standard input]
        text: Vec<String>,
        /// Where it can be checked: a file, commit, thread or URL
        #[arg(long, value_parser = trimmed)]
        source: String,
        /// What sort of knowledge it is
        #[arg(long, value_name = KINDS, default_value = "observation", value_parser = word::<FactKind>)]
        kind: FactKind,
        /// How sure you are
        #[arg(long, value_name = "low|medium|high", default_value = "medium", value_parser = word::<Certainty>)]
        confidence: Certainty,
    },
    /// List facts, the most certain and then the newest first
    List {
        #[command(flatten)]
        of: InProject,
        /// Only those with these words
        words: Vec<String>,
        /// Only this kind
        #[arg(long, value_name = KINDS, value_parser = word::<FactKind>)]
        kind: Option<FactKind>,
        /// Only those that are at least this certain
        #[arg(long, value_name = "low|medium|high", value_parser = word::<Certainty>)]
        confidence: Option<Certainty>,
        /// How many at most, up to 1000
        #[arg(long, value_name = "N", default_value = "100")]
        limit: NonZeroUsize,
    },
    /// Say that a fact no longer holds
    Retract {
        #[command(flatten)]
        of: InProject,
        /// As `fact list` shows it
        #[arg(value_parser = trimmed)]
        id: String,
    },
}

#[derive(Args)]
pub(crate) struct Project {
    #[command(flatten)]
    of: InProject,
    /// Entries to set, such as repository=URL; one with no text is removed
    #[arg(value_name = "NAME=TEXT", value_parser = pair)]
    entries: Vec<(String, String)>,
}

#[derive(Args)]
pub(crate) struct InProject {
    /// The project
    #[arg(value_parser = trimmed)]
    project: String,
    #[command(flatten)]
    access: Access,
}

#[derive(Args)]
pub(crate) struct Keyed {
    #[command(flatten)]
    of: InProject,
    /// The blob's key, such as context or memory/notes.md
    #[arg(value_parser = trimmed)]
    key: String,
}

impl Blob {
    pub(super) async fn run(self, out: Output) -> Outcome {
        match self {
            Self::Put { blob: Keyed { of, key }, file } => {
                let bytes = transfer::input(file.as_deref(), BLOB_BYTES)?;
                let (project, content) = (of.project, Content::of(&bytes));
                let stored = json!({ "status": "stored", "project": project, "key": key, "size_bytes": bytes.len() });
                let said = format!("Stored {} bytes under {key} in {project}.", bytes.len());
                super::wait_for(&of.access.desk().await?, &Change::Blob { project, key, content })
                    .await?;
                out.show(&stored, || said)?;
            }
            Self::Get(Keyed { of, key }) => {
                let reply = of.access.look(Lookup::Blob { project: of.project, key }).await?;
                let [record @ Record::Blob(blob)] = &reply.records[..] else {
                    bail!("the ledger's reply holds no blob");
                };
                let bytes = blob.content.bytes()?;
                // Bare in a pipe too, for `blob get ... > FILE`.
                if out.chosen == Some(Format::Json) || std::io::stdout().is_terminal() {
                    out.show(record, || String::from_utf8_lossy(&bytes).into())?;
                } else {
                    std::io::stdout().write_all(&bytes).and_then(|()| std::io::stdout().flush())?;
                }
            }
            Self::List(of) => {
                let reply = of.access.look(Lookup::BlobKeys(of.project)).await?;
                out.show(&json!({ "keys": reply.keys, "more": reply.more }), || {
                    let keys = reply.keys.iter().map(|key| output::one_line(key) + "\n");
                    let none = "There are no blobs. Store one with `hivebus ledger blob put`.";
                    let list = if reply.keys.is_empty() { none.into() } else { keys.collect() };
                    text::with_hint(list, &reply, "There are more.")
                })?;
            }
        }
        Ok(Exit::Success)
    }
}

impl Project {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let InProject { project, access } = self.of;
        if !self.entries.is_empty() {
            return access
                .change(Change::Project(project, self.entries.into_iter().collect()), out)
                .await;
        }
        for record in access.look(Lookup::Project(project)).await?.records {
            out.show(&record, || text::summary(&record))?;
        }
        Ok(Exit::Success)
    }
}

impl Fact {
    pub(super) async fn run(self, out: Output) -> Outcome {
        match self {
            Self::Add { of, text, source, kind, confidence } => {
                let text = words_or_stdin(&text, "fact")?;
                let fact = NewFact { project: of.project, kind, text, source, confidence };
                of.access.change(Change::Fact(fact), out).await
            }
            Self::Retract { of, id } => {
                of.access.change(Change::Retract { project: of.project, id }, out).await
            }
            Self::List { of, words, kind, confidence, limit } => {
                let words = Some(words.join(" ")).filter(|words| !words.is_empty());
                let limit = limit.get();
                let selection =
                    FactSelection { project: of.project, words, kind, confidence, limit };
                let reply = of.access.look(Lookup::Facts(selection)).await?;
                out.show(&json!({ "facts": reply.records, "more": reply.more }), || {
                    text::facts(&reply)
                })?;
                Ok(Exit::Success)
            }
        }
    }
}
