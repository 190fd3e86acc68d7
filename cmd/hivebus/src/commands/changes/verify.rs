//! `evidence verify`.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use hivebus_checkout::{locate, log};
use hivebus_client::Home;
use hivebus_contracts::forge::NOTES;
use hivebus_evidence::{Archive, Checked, Verdict, in_history, in_text};
use hivebus_protocol::PublicKey;
use serde::Serialize;

use super::{Bus, show};
use crate::output::{Output, Table, one_line, short};
use crate::{Exit, Outcome};

/// A file of bundles is held in memory. This is the proof of some ten thousand merges.
const BUNDLES_BYTES: usize = 256 << 20;

#[derive(Args)]
pub(crate) struct Verify {
    /// Files of bundles, - for stdin, commits, or ranges such as v1.0..main
    #[arg(value_name = "FILE|COMMIT|RANGE", default_value = "HEAD")]
    what: Vec<PathBuf>,
    /// The operator's base64 public key; repeatable [default: the one pinned in this home]
    #[arg(long, value_name = "KEY", value_parser = crate::commands::keys::public_key)]
    operator: Vec<PublicKey>,
    /// The clone that holds the commits
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    /// Also compare each bundle with the bus's log, which shows what its signers left out
    #[arg(long)]
    log: bool,
    #[command(flatten)]
    bus: Bus,
}

#[derive(Serialize)]
struct Report<'a> {
    verified: bool,
    operator: &'a [PublicKey],
    unproven: Vec<&'a str>,
    results: &'a [Checked],
}

impl Verify {
    pub(super) async fn run(mut self, out: Output) -> Outcome {
        if self.operator.is_empty() {
            let pins = Home::from_env()?.pins().list()?.into_iter();
            self.operator
                .extend(pins.filter(|pin| pin.name.starts_with("@operator:")).map(|pin| pin.key));
            ensure!(
                self.operator.len() == 1,
                "give the operator's public key with --operator KEY; `hivebus pin list` shows it on \
                 the bus's machine"
            );
        }
        let mut checked = Vec::new();
        for what in &self.what {
            checked.extend(self.check(what)?);
        }
        if self.log {
            let counter = self.bus.open().await?;
            let mut archive = Archive::new(&counter.client);
            for one in &mut checked {
                archive.compare(counter.view.registry(), one).await?;
            }
        }
        let unproven: Vec<_> =
            checked.iter().filter(|it| !it.verdict.holds()).map(|it| &*it.name).collect();
        let verified = unproven.is_empty();
        let report = Report { verified, operator: &self.operator, unproven, results: &checked };
        out.show(&report, || self.describe(&checked))?;
        Ok(Exit::verified(verified))
    }

    fn check(&self, what: &Path) -> anyhow::Result<Vec<Checked>> {
        let name = what.to_string_lossy();
        if name == "-" || (what.exists() && !what.is_dir() && !self.is_revision(&name)) {
            return Ok(in_text(&name, &crate::flags::bytes(what, BUNDLES_BYTES)?, &self.operator));
        }
        let unknown =
            || format!("{name} is no file, and no commit or range in {}", self.repo.display());
        let clone = locate(&self.repo)?.with_context(unknown)?;
        let checked = in_history(&clone, &name, &self.operator).with_context(unknown)?;
        ensure!(!checked.is_empty(), "{name} holds no commits");
        Ok(checked)
    }

    /// A commit can add a file called `HEAD`, which must not be verified in that commit's place.
    fn is_revision(&self, name: &str) -> bool {
        locate(&self.repo).ok().flatten().is_some_and(|clone| log::commits(&clone, name).is_ok())
    }

    fn describe(&self, checked: &[Checked]) -> String {
        let mut text = match checked {
            [Checked { verdict: Verdict::Proven(proof), .. }] => {
                let (subject, intent) = (&proof.proposed.subject, &proof.intent);
                let landed = proof.landed.as_ref().map(|it| format!("landed as {:.12}", it.commit));
                format!(
                    "{}  {}\n{} on {} of {}, judged at entry {} ({})\n\n{}",
                    subject.change,
                    one_line(&proof.proposed.title),
                    one_line(&landed.unwrap_or("was about to land".into())),
                    one_line(&subject.target),
                    one_line(&subject.repo),
                    intent.seq,
                    intent.at.whole_seconds(),
                    show::gates(&proof.gates),
                )
            }
            _ => Table::new(["WHAT", "PROOF", "TITLE"], checked.iter().map(row)).to_string(),
        };
        let proven = checked.iter().filter(|it| it.verdict.holds()).count();
        let keys: Vec<_> = self.operator.iter().map(|key| short(*key)).collect();
        text += &format!(
            "\n{proven} of {} verified under the operator key {}.",
            checked.len(),
            keys.join(", ")
        );
        if checked.iter().any(|it| matches!(it.verdict, Verdict::Missing)) {
            text += &format!(
                "\nIf this clone's notes are missing or old, run `git fetch origin {NOTES}:{NOTES}`."
            );
        }
        text
    }
}

fn row(Checked { name, title, verdict, .. }: &Checked) -> [String; 3] {
    let proof = match verdict {
        Verdict::Proven(proof) if proof.landed.is_none() => {
            format!("{}, about to land", proof.proposed.subject.change)
        }
        Verdict::Proven(proof) => proof.proposed.subject.change.clone(),
        Verdict::PartOf(change) => format!("part of {change}"),
        Verdict::Missing => "NONE".into(),
        Verdict::Flawed(flaw) => format!("FAILED: {flaw}"),
    };
    let is_commit = name.len() >= 40 && name.bytes().all(|c| c.is_ascii_hexdigit());
    [if is_commit { format!("{name:.12}") } else { name.clone() }, proof, format!("{title:.60}")]
}
