//! Checks that the ids and mailboxes are those that the log gives.

use hivebus_protocol::mail::{Read, Undelivered};
use hivebus_protocol::{Payload, ask};

use super::{Result, Store, first};

const REMOVED: &str = "
    SELECT seq FROM log WHERE NOT EXISTS (
        SELECT 1 FROM ids WHERE id = route ->> 'id' AND sender = route ->> 'from' AND ids.seq = log.seq
    ) OR EXISTS (
        SELECT 1 FROM json_each(route, '$.mailboxes')
        WHERE NOT EXISTS (SELECT 1 FROM outcomes WHERE seq = log.seq AND recipient = value)
        AND NOT EXISTS (
            SELECT 1 FROM unread WHERE lane IN (0, 1) AND recipient = value AND seq = log.seq
        )
    ) LIMIT 1";

/// Lane 2 is what linked sites have yet to confirm, which the log does not record.
const DIVERTED: &str = "
    SELECT seq FROM unread LEFT JOIN log USING (seq)
    WHERE lane != 2 AND (recipient NOT IN (SELECT value FROM json_each(route, '$.mailboxes'))
    OR lane != (route ->> 'type' = ?1)
    OR (expires IS NULL) != (route ->> 'expires' IS NULL)
    OR abs(expires / 1e6 - unixepoch(route ->> 'expires', 'subsec')) > 1
    OR EXISTS (SELECT 1 FROM outcomes o WHERE o.seq = unread.seq AND o.recipient = unread.recipient))
    LIMIT 1";

/// The bus signs for a keyless reader, and names it as the receipt's recipient. A far reader's
/// receipt has its own site's numbers, so there the digest counts.
const UNPROVEN: &str = r#"
    SELECT o.seq FROM outcomes o
    LEFT JOIN log m ON m.seq = o.seq LEFT JOIN log p ON p.seq = o.proof
    WHERE (o.proof > o.seq AND CASE o.state
        WHEN '"answered"' THEN p.route ->> 'from' = o.recipient AND p.route ->> 'reply_to' = m.route ->> 'id'
        WHEN '"read"' THEN p.route ->> 'type' = ?1
            AND o.recipient = iif(p.route ->> 'from' = 'bus', p.route ->> '$.to[0]', p.route ->> 'from')
            AND instr(p.body, iif(p.origin -> 'site' IS NULL, '[' || o.seq || ',', lower(hex(m.digest)))) > 0
        ELSE p.route ->> 'type' = ?2 AND p.body ->> '$.payload.seq' = o.seq
            AND p.body -> '$.payload.reason' = o.state
            AND o.recipient IN (SELECT value FROM json_each(p.body, '$.payload.recipients'))
    END) IS NOT TRUE
    LIMIT 1"#;

impl Store {
    /// An entry whose id or whose state in a mailbox does not follow from the log, and what is wrong.
    pub(crate) fn first_unaccounted(&self) -> Result<Option<(u64, &'static str)>> {
        let checks: [(_, &[&str], _); 3] = [
            (REMOVED, &[], "its id or its place in a mailbox was removed"),
            (DIVERTED, &[ask::QUERY], "it waits in a mailbox otherwise than the log says"),
            (UNPROVEN, &[Read::TYPE, Undelivered::TYPE], "no entry proves its state in a mailbox"),
        ];
        for (sql, types, problem) in checks {
            if let Some(seq) = self.one(sql, rusqlite::params_from_iter(types), first)? {
                return Ok(Some((seq, problem)));
            }
        }
        Ok(None)
    }
}
