//! `token`.

use clap::Subcommand;
use hivebus_v0::{Minted, Role};
use serde_json::json;

use super::http::v0_layout;
use crate::connect::Database;
use crate::flags::trimmed;
use crate::output::{self, Format, Output, Table};
use crate::{Exit, Outcome, whoami};

#[derive(Subcommand)]
pub(crate) enum Token {
    /// Make a token and print it, once
    Create {
        /// What to call it
        #[arg(value_parser = trimmed)]
        id: String,
        /// An operator token may send; a worker token may only read and acknowledge
        #[arg(long, default_value = "operator", value_name = "operator|worker")]
        role: Role,
        #[command(flatten)]
        database: Database,
    },
    /// List the tokens
    List(Database),
    /// End a token, and cut its connections
    Revoke {
        /// As `token list` shows it
        #[arg(value_parser = trimmed)]
        id: String,
        #[command(flatten)]
        database: Database,
    },
}

impl Token {
    pub(super) fn run(self, out: Output) -> Outcome {
        whoami::refuse_agents()?;
        let minted = |database| v0_layout(database).map(|files| Minted::beside(files.database()));
        match &self {
            Self::Create { id, role, database } => {
                let token = minted(database)?.create(id, *role)?;
                // Bare in a pipe too, for TOKEN=$(hivebus token create ID).
                match out.chosen {
                    Some(Format::Json) => {
                        out.show(&json!({ "id": id, "role": role, "token": token }), String::new)?
                    }
                    _ => output::plain(&format!("{token}\n"))?,
                }
                if out.is_text() {
                    tracing::info!(
                        "It is not shown again. Pass it in HIVEBUS_{}_TOKEN.",
                        role.to_string().to_uppercase()
                    );
                }
            }
            Self::List(database) => {
                let tokens = minted(database)?.list()?;
                let brief = tokens
                    .iter()
                    .map(|t| json!({ "id": t.id, "role": t.role, "created_at": t.created_at }));
                out.show(&json!({ "tokens": brief.collect::<Vec<_>>() }), || {
                    let rows = tokens.iter().map(|token| {
                        let made = token.created_at.map(|time| time.to_string());
                        [token.id.clone(), token.role.to_string(), made.unwrap_or_default()]
                    });
                    Table::new(["ID", "ROLE", "CREATED"], rows)
                        .or("There are no tokens. Make one with `hivebus token create ID`.")
                })?;
            }
            Self::Revoke { id, database } => {
                minted(database)?.revoke(id)?;
                out.show(&json!({ "status": "revoked", "id": id }), || format!("Revoked {id}."))?;
            }
        }
        Ok(Exit::Success)
    }
}
