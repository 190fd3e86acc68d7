//! One stream of an attempt's output, made fit for the bus. It does no I/O.

use hivebus_screen::Lookout;
use memchr::{memmem, memrchr};

use crate::leaks::Leaks;

/// What the log keeps of each stream. A long turn's reads in a few hundred kilobytes.
const KEPT_BYTES: usize = 2 << 20;

/// A line is held back until it ends, so that no secret is cut in two, but not beyond this.
const LINE_BYTES: usize = 1 << 20;

/// More than the text of any private key.
const BLOCK_BYTES: usize = 16 << 10;

/// The end of a stream, from which a summary is made.
const TAIL_BYTES: usize = 1500;

/// In one envelope. Escaped, it still fits.
const CHUNK_BYTES: usize = 128 << 10;

pub(crate) struct Transcript {
    lookout: Lookout,
    held: Vec<u8>,
    /// Redacted, and not yet taken.
    ready: String,
    taken: usize,
    /// How much was left out for lack of room.
    omitted: usize,
    tail: String,
}

impl Transcript {
    pub(crate) fn new(leaks: &Leaks) -> Self {
        let (lookout, [ready, tail]) = (leaks.canary.lookout(), Default::default());
        Self { lookout, held: Vec::new(), ready, taken: 0, omitted: 0, tail }
    }

    /// Takes more output, and says whether the canary has shown. From then on, it keeps nothing.
    pub(crate) fn push(&mut self, bytes: &[u8], leaks: &Leaks) -> bool {
        if self.lookout.push(bytes) {
            self.held.clear();
            return true;
        }
        self.held.extend_from_slice(bytes);
        let lines = match memrchr(b'\n', bytes) {
            Some(last) => self.held.len() - bytes.len() + last + 1,
            None if self.held.len() > LINE_BYTES => self.held.len(),
            None => return false,
        };
        let open = memmem::rfind(&self.held[..lines], b"-----BEGIN ").filter(|begin| {
            let block = &self.held[*begin..lines];
            block.len() < BLOCK_BYTES && memmem::find(block, b"-----END ").is_none()
        });
        let whole = open.map(|begin| memrchr(b'\n', &self.held[..begin]).map_or(0, |end| end + 1));
        self.release(whole.unwrap_or(lines), leaks);
        false
    }

    /// Ends a command's output, and returns its last lines.
    pub(crate) fn finish(&mut self, leaks: &Leaks) -> String {
        self.release(self.held.len(), leaks);
        if self.omitted > 0 && self.taken + self.ready.len() <= KEPT_BYTES + TAIL_BYTES {
            let omitted = self.omitted.saturating_sub(self.tail.len());
            self.ready += &format!("\n[hivebus left out {omitted} bytes here]\n{}", self.tail);
        }
        std::mem::take(&mut self.tail).trim().into()
    }

    /// The next piece for the bus, and how much came before it.
    pub(crate) fn take(&mut self) -> Option<(u64, String)> {
        let end = self.ready.floor_char_boundary(CHUNK_BYTES);
        let offset = self.taken as u64;
        self.taken += end;
        (end > 0).then(|| (offset, self.ready.drain(..end).collect()))
    }

    fn release(&mut self, bytes: usize, leaks: &Leaks) {
        let text = leaks.screen.redact(&String::from_utf8_lossy(&self.held[..bytes]));
        self.held.drain(..bytes);
        let room = KEPT_BYTES.saturating_sub(self.taken + self.ready.len());
        let kept = if self.omitted > 0 { 0 } else { text.floor_char_boundary(room) };
        self.ready += &text[..kept];
        self.omitted += text.len() - kept;
        self.tail += &text;
        self.tail.drain(..self.tail.ceil_char_boundary(self.tail.len().saturating_sub(TAIL_BYTES)));
    }
}

#[cfg(test)]
mod tests {
    use hivebus_screen::Canary;

    use super::*;

    fn kept(leaks: &Leaks, output: &str, step: usize) -> String {
        let mut transcript = Transcript::new(leaks);
        output.as_bytes().chunks(step).for_each(|bytes| _ = transcript.push(bytes, leaks));
        transcript.finish(leaks);
        std::iter::from_fn(|| transcript.take()).map(|(_, text)| text).collect()
    }

    #[test]
    fn how_output_is_cut_lets_no_secret_through() {
        let mut leaks = Leaks::new(Canary::fresh());
        leaks.learn(["swordfish-42"]);
        let body =
            "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAABAAAAMwAAAAtzc2gtZW\n".repeat(3);
        let key = format!("-----BEGIN {0}-----\n{body}-----END {0}-----\n", "OPENSSH PRIVATE KEY");
        let output = format!("é swordfish-42\n{key}end\n{}\nafter\n", leaks.canary.token());
        for step in [1, 7] {
            let kept = kept(&leaks, &output, step);
            assert!(kept.starts_with("é [REDACTED") && kept.ends_with("end\n"), "{kept}");
            assert!(!kept.contains("swordfish") && !kept.contains("b3Bl"), "{kept}");
        }
    }

    #[test]
    fn a_flood_keeps_its_start_and_its_end() {
        let output = format!("first\n{}last\n", "more of it\n".repeat(KEPT_BYTES / 10));
        let kept = kept(&Leaks::new(Canary::fresh()), &output, 64 << 10);
        assert!(kept.starts_with("first") && kept.contains("left out") && kept.ends_with("last\n"));
        assert!(kept.len() < KEPT_BYTES + 2 * TAIL_BYTES);
    }
}
