//! Splits an upload as it arrives: `body_base64` goes to a file, and only the rest stays in memory.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hivebus_protocol::{Code, Refusal};
use hivebus_rules::limit;
use hivebus_server::judge::Upload;

/// How many of the first bytes tell their media type.
const SNIFFED: usize = 512;

/// The longest escape in a JSON string, `\u0000`.
const ESCAPE: usize = 6;

pub(super) struct Splitter {
    /// The request, with an empty string for the bytes.
    pub(super) rest: Vec<u8>,
    pub(super) upload: Upload,
    first_bytes: Vec<u8>,
    /// While within the bytes' string, what is yet to be unescaped.
    escaped: Option<Vec<u8>>,
    /// Base64 that does not fill a group of four yet.
    encoded: Vec<u8>,
    seen: bool,
}

impl Splitter {
    pub(super) fn new(upload: Upload) -> Self {
        let [rest, first_bytes, encoded] = Default::default();
        Self { rest, upload, first_bytes, escaped: None, encoded, seen: false }
    }

    /// Takes the next part of the request. It blocks on the disk.
    pub(super) fn take(&mut self, part: &[u8]) -> Result<(), Refusal> {
        for piece in part.split_inclusive(|byte| *byte == b'"') {
            let (text, quote) =
                piece.strip_suffix(b"\"").map_or((piece, false), |text| (text, true));
            if let Some(mut escaped) = self.escaped.take() {
                escaped.extend_from_slice(text);
                self.decode(&mut escaped, quote)?;
                self.escaped = (!quote).then_some(escaped);
            } else {
                self.rest.extend_from_slice(text);
                if quote && self.at_the_bytes() {
                    Code::Invalid.unless(!self.seen, || "body_base64 is given twice")?;
                    (self.escaped, self.seen) = (Some(Vec::new()), true);
                }
            }
            self.rest.extend(quote.then_some(b'"'));
            Code::Invalid.unless(
                self.rest.len() <= limit::TEXT_BYTES,
                || "the artifact's description is too long",
            )?;
        }
        Ok(())
    }

    /// The media type that the first bytes suggest, by the commonest of the WHATWG's rules.
    pub(super) fn sniff(&self) -> &'static str {
        let binary = |byte: &u8| matches!(byte, 0..=8 | 0x0b | 0x0e..=0x1a | 0x1c..=0x1f);
        let signatures: [(&[u8], _); 7] = [
            (b"%PDF-", "application/pdf"),
            (b"\x89PNG\r\n\x1a\n", "image/png"),
            (b"\xff\xd8\xff", "image/jpeg"),
            (b"GIF87a", "image/gif"),
            (b"GIF89a", "image/gif"),
            (b"PK\x03\x04", "application/zip"),
            (b"\x1f\x8b\x08", "application/x-gzip"),
        ];
        let text = self.first_bytes.trim_ascii_start().to_ascii_lowercase();
        let html = ["<!doctype html", "<html", "<head", "<body"];
        match signatures.iter().find(|(start, _)| self.first_bytes.starts_with(start)) {
            Some((_, kind)) => kind,
            None if html.iter().any(|tag| text.starts_with(tag.as_bytes())) => {
                "text/html; charset=utf-8"
            }
            None if text.starts_with(b"<?xml") => "text/xml; charset=utf-8",
            None if self.first_bytes.iter().any(binary) => "application/octet-stream",
            None => "text/plain; charset=utf-8",
        }
    }

    /// Within a string the key's quotes would be escaped, so only the key itself can end like this.
    fn at_the_bytes(&self) -> bool {
        const KEY: &[u8] = b"\"body_base64\"";
        let before =
            self.rest.trim_ascii_end().strip_suffix(b":").unwrap_or_default().trim_ascii_end();
        before
            .len()
            .checked_sub(KEY.len())
            .is_some_and(|start| before[start..].eq_ignore_ascii_case(KEY))
    }

    fn decode(&mut self, escaped: &mut Vec<u8>, last: bool) -> Result<(), Refusal> {
        let bad = || {
            Code::Invalid
                .because("body_base64 must be base64, in the standard alphabet with padding")
        };
        let tail = escaped.len().saturating_sub(ESCAPE);
        let cut = escaped[tail..].iter().rposition(|byte| *byte == b'\\').filter(|_| !last);
        let whole = escaped.drain(..cut.map_or(escaped.len(), |cut| tail + cut));
        let quoted = [b"\"", whole.as_slice(), b"\""].concat();
        let text: String = serde_json::from_slice(&quoted).map_err(|_| bad())?;
        self.encoded.extend(text.bytes().filter(|byte| !b"\r\n".contains(byte)));
        let groups = if last { self.encoded.len() } else { self.encoded.len() / 4 * 4 };
        let bytes = STANDARD.decode(self.encoded.drain(..groups)).map_err(|_| bad())?;
        self.first_bytes.extend(bytes.iter().take(SNIFFED - self.first_bytes.len()));
        self.upload.write(&bytes)
    }
}
