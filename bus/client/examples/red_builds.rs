//! Tells #builds when a branch has failed three builds in a row.

use std::collections::BTreeMap;

use hivebus_client::participant::{Actions, Event};
use hivebus_client::{Error, Home, Participant, protocol::Payload};

#[derive(serde::Serialize, serde::Deserialize)]
struct Built(String, bool);

impl Payload for Built {
    const TYPE: &str = "build.finished";
    const ROLE: Option<&str> = Some("ci");
}

fn count(failures: &mut BTreeMap<String, u32>, event: Event<Built>, act: &mut Actions) {
    let Built(branch, passed) = event.payload;
    let streak = failures.entry(branch.clone()).or_default();
    *streak = if passed { 0 } else { *streak + 1 };
    if *streak == 3 {
        act.say("#builds", format!("{branch} has failed three builds in a row"));
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let client = Home::from_env()?.connect("red-builds").await?;
    Participant::new().on(count).run(&client).await.map(drop)
}
