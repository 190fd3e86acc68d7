//! Every limit of the protocol, with its reason.

use std::time::Duration;

/// Bytes in one canonical envelope or opaque body. Room for a long diff, yet quick to verify.
pub const ENVELOPE_BYTES: usize = 1 << 20;

/// Bytes in an artifact. Room for a large repository's bundle, yet checked within seconds.
pub const ARTIFACT_BYTES: u64 = 1 << 30;

/// Bytes of an artifact in one frame. In base64 they still fit in a request.
pub const CHUNK_BYTES: usize = 384 << 10;

/// Nesting of a payload. Most JSON parsers stop here, so deeper ones could not be read anyway.
pub const JSON_DEPTH: usize = 128;

/// Bytes in a name, room, role, handle or type. They are indexed and shown in tables.
pub const NAME_BYTES: usize = 128;

/// Bytes in a message or thread id. Ids are kept for ever, also when bodies are pruned.
pub const ID_BYTES: usize = 256;

/// Recipients of one envelope. It bounds the work that one send costs the bus.
pub const RECIPIENTS: usize = 1024;

/// Unread messages in one mailbox. A reader this far behind is not coming back soon.
pub const UNREAD_MESSAGES: usize = 100_000;

/// Open connections. Each costs a descriptor and a few kilobytes.
pub const CONNECTIONS: usize = 4096;

/// What one connection may have in flight, as the sum of [`Request::cost`], so that it cannot
/// hoard the bus's memory. Requests that wait and requests that do not each get this much.
///
/// [`Request::cost`]: crate::frame::Request::cost
pub const IN_FLIGHT: u32 = 4096;

/// Entries in one page.
pub const PAGE_ENTRIES: usize = 512;

/// A page ends with the entry that takes its bodies past this size.
pub const PAGE_BYTES: usize = 512 << 10;

/// Bytes in a client's frame: one envelope, and the keys that it expects of the recipients.
pub const REQUEST_BYTES: usize = ENVELOPE_BYTES + (256 << 10);

/// Bytes in the bus's frame: a full page, even if every byte of it needs escaping.
pub const REPLY_BYTES: usize = 64 << 20;

/// Messages a second that one sender may keep up. A whole fleet's honest traffic is far less.
pub const SENDS_PER_SECOND: u32 = 5000;

/// How long a sender's unused rate is saved up, so that an import or a backlog passes at once.
pub const BURST: Duration = Duration::from_secs(10);

/// Free disk space below which mail is refused, so that acknowledgements and orders still fit.
pub const DISK_RESERVE_BYTES: u64 = 64 << 20;

/// Bytes in a connection's description of itself, which every `who` repeats.
pub const PRESENCE_BYTES: usize = 8 << 10;

/// Time for a new connection to prove its key. Until then it is only a cost.
pub const HANDSHAKE: Duration = Duration::from_secs(10);

/// Sites that one bus links to. Its link keeps a call waiting for each.
pub const SITES: usize = 200;

/// Bytes in a batch for a linked site, unless it is one envelope. Either way it fits in a request.
pub const BATCH_BYTES: usize = 192 << 10;

/// Rotations of one name that a site passes on. A pin that is older has to be forgotten.
pub const HOSTED_ROTATIONS: usize = 8;

/// How far two sites' clocks may differ before a message seems to have expired on its way.
pub const CLOCK_LEEWAY: Duration = Duration::from_secs(600);
