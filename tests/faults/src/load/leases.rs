//! Clients that contend for leases, and go on writing under ones that they have lost.

use serde_json::{Value, json};

use super::{Client, Stream};
use crate::door::Door;

pub(super) const CONTENDERS: [(Door, &str); 3] =
    [(Door::Unix, "holder-a"), (Door::Unix, "holder-b"), (Door::Http, "holder-c")];

/// As many as there are contenders, so that a lease is sometimes fought over and sometimes left.
const RESOURCES: usize = CONTENDERS.len();

pub(super) fn contend(mut client: Client) {
    let Ok(mut stream) = Stream::through(&client) else { return };
    let mut send = |client: &mut Client, kind: &str, payload: Value, terms: Value| {
        let request = stream.sending(&client.next_id(), None, kind, &payload, &terms);
        let reply = stream.call(request);
        client.note_reply(&reply, None);
        client.rest(80);
        reply["receipt"]["seq"].as_u64()
    };
    while client.stage.is_sending() {
        let resource = format!("faults:{}", client.random.usize(..RESOURCES));
        let take = json!({ "resource": resource, "seconds": 1 });
        let Some(generation) = send(&mut client, "lease.take", take, json!({})) else { continue };
        let fence = json!({ "resource": resource, "generation": generation });
        let renewal = |seconds: u64| {
            let mut renewal = fence.clone();
            renewal["seconds"] = seconds.into();
            renewal
        };
        let mut steps = vec![None, Some(1), None];
        // It mostly gives the lease up, and otherwise lets it run out.
        steps.extend((client.random.u8(..8) > 0).then_some(Some(0)));
        steps.extend([None; 3]);
        for step in steps {
            match step {
                Some(seconds) => send(&mut client, "lease.renew", renewal(seconds), json!({})),
                None => send(&mut client, "faults.write", fence.clone(), json!({ "fence": fence })),
            };
        }
    }
}
