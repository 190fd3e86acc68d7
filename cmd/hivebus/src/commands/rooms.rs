//! `room`.

use clap::{Args, Subcommand};
use hivebus_client::{Client, Letter};
use hivebus_protocol::mail::Message;
use hivebus_protocol::{Filter, Payload, name};
use serde::Serialize;
use serde_json::json;

use super::inbox::{Item, items};
use super::say::show_receipt;
use crate::connect::Server;
use crate::flags::trimmed;
use crate::output::{Output, Table};
use crate::whoami::Me;
use crate::{Exit, Outcome};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Room {
    /// Get a room's messages as mail from now on, and see its latest; a new room is made
    Join(History),
    /// Stop getting a room's messages
    Leave(Named),
    /// List the rooms that are open to you
    List(Member),
    /// Show what was said in a room
    History(History),
    /// Close a room to all but its owner and these names; a new room is made
    Restrict {
        #[command(flatten)]
        room: Named,
        /// Who may join, write and read; repeatable, or separated by commas
        #[arg(long, value_name = "NAME", value_delimiter = ',', required = true, value_parser = trimmed)]
        allow: Vec<String>,
    },
}

#[derive(Args)]
pub(crate) struct Member {
    #[command(flatten)]
    me: Me,
    #[command(flatten)]
    server: Server,
}

#[derive(Args)]
pub(crate) struct Named {
    /// The room; its # may be left out, since shells read that as a comment
    #[arg(value_parser = room)]
    room: String,
    #[command(flatten)]
    member: Member,
}

#[derive(Args)]
pub(crate) struct History {
    #[command(flatten)]
    room: Named,
    /// How many earlier messages to show
    #[arg(long, short = 'n', value_name = "N", default_value_t = 20)]
    limit: usize,
}

#[derive(Serialize)]
struct Said<'a> {
    status: &'static str,
    room: &'a str,
    messages: Vec<Item<'a>>,
}

impl Room {
    pub(super) async fn run(self, out: Output) -> Outcome {
        match self {
            Self::Join(history) => {
                let (client, room) = (history.room.member.connect().await?, &history.room.room);
                let joined = client.join(room).await?;
                // What came after the join is in the mailbox.
                let mut letters = history.read(&client).await?;
                letters.retain(|letter| letter.entry.seq < joined.seq);
                history.show(
                    out,
                    &client,
                    &letters,
                    "joined",
                    format!("{} is in {room}.", client.name()),
                )
            }
            Self::History(history) => {
                let Named { room, member } = &history.room;
                let client = member.server.view(member.me.chosen()).await?;
                let open = client.rooms().await?.contains_key(room);
                anyhow::ensure!(
                    open,
                    "{room} does not exist, or is closed to {}; see `hivebus room list`",
                    client.name()
                );
                let letters = history.read(&client).await?;
                history.show(out, &client, &letters, "ok", format!("The latest in {room}:"))
            }
            Self::Leave(Named { room, member }) => {
                let receipt = member.connect().await?.leave(&room).await?;
                show_receipt(out, "left", &receipt, || format!("Left {room}"))
            }
            Self::Restrict { room: Named { room, member }, allow } => {
                let receipt = member.connect().await?.restrict(&room, allow.clone()).await?;
                show_receipt(out, "restricted", &receipt, || {
                    format!("{room} admits only its owner and {}", allow.join(", "))
                })
            }
            Self::List(member) => member.list(out).await,
        }
    }
}

impl Member {
    async fn connect(&self) -> anyhow::Result<Client> {
        self.server.connect(&self.me.name()).await
    }

    async fn list(&self, out: Output) -> Outcome {
        let rooms = self.server.view(self.me.chosen()).await?.rooms().await?;
        let listed = rooms.iter().map(|(name, room)| {
            json!({ "room": name, "owner": room.owner, "members": room.members, "restricted": room.allow.is_some(), "allow": room.allow })
        });
        out.show(&json!({ "rooms": listed.collect::<Vec<_>>() }), || {
            let list = |names: &std::collections::BTreeSet<String>| {
                Vec::from_iter(names.clone()).join(", ")
            };
            let rows = rooms.iter().map(|(name, room)| {
                [
                    name.clone(),
                    room.owner.clone(),
                    list(&room.members),
                    room.allow.as_ref().map(list).unwrap_or_default(),
                ]
            });
            Table::new(["ROOM", "OWNER", "MEMBERS", "RESTRICTED TO"], rows)
                .or("No rooms yet. `hivebus room join NAME` makes one.")
        })?;
        Ok(Exit::Success)
    }
}

impl History {
    async fn read(&self, client: &Client) -> anyhow::Result<Vec<Letter>> {
        let filter = Filter { to: Some(self.room.room.clone()), ..Filter::types([Message::TYPE]) };
        let mut letters = Vec::new();
        // The newest comes first, so that a sender is pinned by its latest key.
        for entry in client.tail(filter, self.limit).await?.0.into_iter().rev() {
            if entry.body.text().is_some() {
                letters.push(client.open(entry).await?);
            }
        }
        letters.reverse();
        Ok(letters)
    }

    fn show(
        &self,
        out: Output,
        client: &Client,
        letters: &[Letter],
        status: &'static str,
        heading: String,
    ) -> Outcome {
        let said = Said { status, room: &self.room.room, messages: items(letters, client.name()) };
        out.show(&said, || {
            [heading]
                .into_iter()
                .chain(said.messages.iter().map(Item::text))
                .collect::<Vec<_>>()
                .join("\n\n")
        })?;
        Ok(Exit::Success)
    }
}

fn room(text: &str) -> anyhow::Result<String> {
    let room = format!("#{}", text.trim().trim_start_matches('#'));
    name::check_room(&room)?;
    Ok(room)
}
