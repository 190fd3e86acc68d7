-- Each record is kept as the line that an export writes. The other columns find and order it.
CREATE TABLE records (
    place INTEGER PRIMARY KEY,
    project TEXT NOT NULL,
    kind TEXT NOT NULL,
    work_order INTEGER NOT NULL,  -- its own number or its parent's, or else 0
    note INTEGER NOT NULL,        -- a note's number, or else 0
    name TEXT NOT NULL,           -- a blob's key or a fact's id, or else empty
    body TEXT NOT NULL,
    UNIQUE (project, kind, work_order, note, name)
) STRICT;

CREATE INDEX by_idempotency_key ON records (project, kind, body ->> 'idempotency_key');

-- Its rowid is a record's place.
CREATE VIRTUAL TABLE words USING fts5 (
    title, text, content = '', contentless_delete = 1, tokenize = 'porter unicode61'
);

-- How far each log, by bus and epoch, has been read for records that this file lacks.
CREATE TABLE logs (id TEXT PRIMARY KEY, cursor INTEGER NOT NULL) STRICT;
