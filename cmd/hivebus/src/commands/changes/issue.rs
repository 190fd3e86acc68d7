//! `issue`.

use anyhow::Context;
use clap::Subcommand;
use hivebus_contracts::request::{Comment, OpenIssue};

use super::{Body, Bus};
use crate::Outcome;
use crate::flags::trimmed;
use crate::output::Output;

const NO_BODY: &str = "give the text with --body or --body-file";

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Issue {
    /// Open an issue, or without a forge a work order; an open one of that title is reused
    Open {
        /// One line
        #[arg(long, short, value_parser = trimmed)]
        title: String,
        #[command(flatten)]
        about: About,
    },
    /// Comment on one
    Comment {
        /// Its number
        number: u64,
        #[command(flatten)]
        about: About,
    },
}

#[derive(clap::Args)]
pub(crate) struct About {
    #[command(flatten)]
    body: Body,
    /// The repository's name in the policy [default: this task's or checkout's]
    #[arg(long, value_name = "NAME", value_parser = trimmed)]
    repo: Option<String>,
    #[command(flatten)]
    bus: Bus,
}

impl Issue {
    pub(in crate::commands) async fn run(self, out: Output) -> Outcome {
        let (Self::Open { about, .. } | Self::Comment { about, .. }) = &self;
        let body = about.body.text()?.context(NO_BODY)?;
        let mut counter = about.bus.open().await?;
        let (repo, _) = counter.repo(about.repo.clone())?;
        let request = match self {
            Self::Open { title, .. } => counter.client.envelope(&OpenIssue { repo, title, body }),
            Self::Comment { number, .. } => {
                counter.client.envelope(&Comment { repo, number, body })
            }
        };
        counter.ask(request).await?.show(out)
    }
}
