-- The log. Every table below it is a projection, written in the same transaction.
CREATE TABLE log (
    seq INTEGER PRIMARY KEY,
    at INTEGER NOT NULL, -- microseconds since 1970
    origin TEXT NOT NULL, -- JSON
    route TEXT NOT NULL, -- JSON
    digest BLOB NOT NULL,
    hash BLOB NOT NULL,
    body TEXT -- NULL once pruned
);

CREATE TABLE checkpoints (
    seq INTEGER PRIMARY KEY,
    hash BLOB NOT NULL,
    signature BLOB NOT NULL
);

-- Makes sending idempotent.
CREATE TABLE ids (
    id TEXT NOT NULL,
    sender TEXT NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (id, sender)
) WITHOUT ROWID;

-- The registry of names, roles and rooms.
CREATE TABLE facts (
    slot TEXT PRIMARY KEY,
    fact TEXT NOT NULL -- JSON
) WITHOUT ROWID;

-- Mailboxes.
CREATE TABLE unread (
    lane INTEGER NOT NULL, -- 0 for mail, 1 for questions
    recipient TEXT NOT NULL,
    seq INTEGER NOT NULL,
    expires INTEGER,
    PRIMARY KEY (lane, recipient, seq)
) WITHOUT ROWID;

-- Questions are few and short-lived, so they are scanned instead: a page less in each commit.
CREATE INDEX expiring_mail ON unread (expires) WHERE lane = 0 AND expires IS NOT NULL;

-- What became of message `seq` in one mailbox, and the entry that proves it.
CREATE TABLE outcomes (
    seq INTEGER NOT NULL,
    proof INTEGER NOT NULL,
    recipient TEXT NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (seq, proof, recipient)
) WITHOUT ROWID;

-- The latest holding of each lease. One from an earlier epoch is void.
CREATE TABLE leases (
    resource TEXT PRIMARY KEY,
    epoch INTEGER NOT NULL,
    lease TEXT NOT NULL -- JSON
) WITHOUT ROWID;

-- The last entry that moved each thread on.
CREATE TABLE threads (
    thread TEXT PRIMARY KEY,
    last INTEGER NOT NULL
) WITHOUT ROWID;

-- What the embedder's judge keeps of the entries that it has accepted.
CREATE TABLE judged (
    key TEXT PRIMARY KEY,
    value TEXT NOT NULL -- JSON
) WITHOUT ROWID;

-- Messages that outlived the retention unread, and have been finished with since.
CREATE TABLE prunable (seq INTEGER PRIMARY KEY);

-- The tables below are not projections: presence and a door's own state stay out of the log.

-- Keyless callers' sessions.
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    handle TEXT NOT NULL,
    live_until INTEGER NOT NULL,
    session TEXT NOT NULL -- JSON
) WITHOUT ROWID;

CREATE INDEX sessions_by_name ON sessions (name, live_until);
CREATE INDEX sessions_by_handle ON sessions (handle, live_until) WHERE handle != '';
CREATE INDEX sessions_by_lease ON sessions (live_until);

CREATE TABLE notes (
    space TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, -- JSON
    PRIMARY KEY (space, key)
) WITHOUT ROWID;
