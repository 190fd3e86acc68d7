//! `remote_code_execution`: code that runs what it downloads or decodes, or opens a remote shell.

mod code;
mod lines;
mod shell;

use crate::facts::Mark;
use crate::paths::is_prose;
use crate::read::Source;
use crate::read::syntax::Language;
use crate::words::mentions;

/// A script that has none of these words is not parsed for this rule.
const SHELL_WORDS: &str = "curl wget base64 base32 b64decode xxd openssl /dev/tcp /dev/udp ncat netcat socat \
    telnet mkfifo urlopen iwr irm Invoke- DownloadString socket atob fetch( -EncodedCommand";

/// Where some bytes came from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Origin {
    /// With what tells one download from another: its address, less any version.
    Download(String),
    Decoding,
    Connection,
}

pub(crate) fn read(source: &Source<'_>) -> Vec<Mark> {
    let text = &*source.text;
    match source.language {
        _ if is_prose(source.path) => Vec::new(),
        None if lines::reads(source.path) => lines::read(text),
        None | Some(Language::Shell) if may_matter(text) => {
            source.jobs().iter().flat_map(|job| shell::read(source, &job.commands)).collect()
        }
        None | Some(Language::Shell) => Vec::new(),
        Some(language) => code::read(source, language, text, 1),
    }
}

fn may_matter(script: &str) -> bool {
    mentions(script, SHELL_WORDS) || script.contains("nc -") || script.contains("ADD http")
}

impl Origin {
    fn download(address: &str) -> Self {
        Self::Download(address.replace(|c: char| c.is_ascii_digit() || c == '.', ""))
    }

    /// The mark of running it.
    fn run(&self, line: u32) -> Mark {
        Mark::new(
            self,
            line,
            match self {
                Self::Download(_) => {
                    "a download is run without being checked against a pinned digest"
                }
                Self::Decoding => "encoded content is decoded and run",
                Self::Connection => "a shell is opened to another machine",
            },
        )
    }
}
