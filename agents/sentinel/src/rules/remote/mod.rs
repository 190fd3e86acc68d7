//! `remote_code_execution`: code that runs what it downloads or decodes, or opens a remote shell.

mod code;
mod lines;
mod shell;

use crate::facts::Mark;
use crate::paths::is_prose;
use crate::read::Source;
use crate::read::scripts::Holder;
use crate::read::syntax::Language;
use crate::words::{is_under, mentions};

/// A script that has none of these words is not parsed for this rule.
const SHELL_WORDS: &str = "curl wget base64 base32 b64decode xxd openssl /dev/tcp /dev/udp ncat \
    netcat socat telnet mkfifo urlopen iwr irm Invoke- DownloadString socket atob fetch( \
    -EncodedCommand";

/// Data, such as a lock file, often names those words. It is parsed only if it uses one so.
const COMMANDS: [&str; 10] = [
    "curl ", "wget ", "base64 -", "xxd -", "/dev/tcp", "nc -", "socat ", "urlopen(", "iwr ",
    "eval(",
];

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
        _ if is_prose(source.path) || is_under(source.path, "fixtures __fixtures__ testdata") => {
            Vec::new()
        }
        None if lines::reads(source.path) => lines::read(text),
        None if Holder::of(source) == Some(Holder::Data)
            && !COMMANDS.iter().any(|start| text.contains(start)) =>
        {
            Vec::new()
        }
        None if Holder::of(source).is_none() => Vec::new(),
        None | Some(Language::Shell) if may_matter(text) => {
            source.jobs().iter().flat_map(|job| shell::read(source, &job.commands)).collect()
        }
        None | Some(Language::Shell) => Vec::new(),
        Some(Language::Go) => {
            [generators(source), code::read(source, Language::Go, text, 1)].concat()
        }
        Some(language) => code::read(source, language, text, 1),
    }
}

/// Go's `//go:generate` comments are commands.
fn generators(source: &Source<'_>) -> Vec<Mark> {
    let mut commands = Vec::new();
    for (line, number) in source.text.lines().zip(1..) {
        if let Some(script) =
            line.strip_prefix("//go:generate ").filter(|script| may_matter(script))
        {
            crate::read::shell::read(source, script, number, Default::default(), &mut commands);
        }
    }
    shell::read(source, &commands)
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
