//! The bus: a hash-chained log, mailboxes and names, over any byte stream.
