//! `screen`.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;
use hivebus_screen::{Fail, Family, Flag, Piece};
use serde_json::json;

use crate::output::{self, Output, Table, one_line};
use crate::{Exit, Outcome, secrets};

#[derive(Args)]
pub(crate) struct Screen {
    /// The text to screen [default: stdin]
    file: Option<PathBuf>,
    /// Print the text as it would stand in a task's prompt
    #[arg(long)]
    frame: bool,
}

impl Screen {
    pub(super) fn run(self, out: Output) -> Outcome {
        let file = self.file.filter(|file| file.as_os_str() != "-");
        let source = file.as_ref().map_or("stdin".into(), |file| file.display().to_string());
        let bytes = read(file).with_context(|| format!("cannot screen {source}"))?;
        let text = hivebus_screen::text::decode(&bytes);
        if self.frame {
            let framed = secrets::screen().frame([(&*source, &*text)], Fail::Open);
            output::plain(&framed.text)?;
            return Ok(Exit::verified(framed.pieces.iter().all(|piece| piece.flags.is_empty())));
        }
        let piece = Piece { source, flags: secrets::screen().inspect(&text) };
        let (flags, withheld) = (&piece.flags, piece.is_withheld());
        let listed = flags.iter().take(LISTED).map(|flag| (flag, excerpt(&text, flag, flags)));
        let listed: Vec<_> = listed.collect();
        let findings = listed.iter().map(|(flag, excerpt)| {
            json!({
                "line": flag.line, "severity": flag.severity.name(), "family": flag.family.name(),
                "kind": flag.kind, "disguise": flag.disguise.map(|it| it.name()), "excerpt": excerpt,
            })
        });
        let findings: Vec<_> = findings.collect();
        let report = json!({ "findings": findings, "total": flags.len(), "withheld": withheld });
        out.show(&report, || describe(&listed, &piece))?;
        Ok(Exit::verified(flags.is_empty()))
    }
}

fn describe(listed: &[(&Flag, String)], piece: &Piece) -> String {
    let rows =
        listed.iter().map(|(flag, it)| [flag.line.to_string(), flag.to_string(), one_line(it)]);
    let table = Table::new(["LINE", "FINDING", "TEXT"], rows).or("Nothing found.");
    let more = piece.flags.len() - listed.len();
    let more = if more > 0 { format!("{more} more are not listed. ") } else { String::new() };
    let effect = match piece.is_withheld() {
        _ if listed.is_empty() => return table,
        true => "A task would not be shown this text.",
        false => "A task would be shown this text, marked and without its secrets.",
    };
    format!("{}\n{more}{effect}", table.trim_end())
}

/// The start of what was found. Of a secret, only its length.
fn excerpt(text: &str, flag: &Flag, all: &[Flag]) -> String {
    if flag.family == Family::Secret {
        return format!("({} bytes, not shown)", flag.range.len());
    }
    // A command is better read to the end of its line.
    let near = flag.range.start..text.floor_char_boundary(flag.range.start + EXCERPT_BYTES);
    let shown = hivebus_screen::excerpt(text, near, all);
    let words = shown.trim_start().split("\n\n").next().unwrap_or_default().split_whitespace();
    words.collect::<Vec<_>>().join(" ")
}

fn read(file: Option<PathBuf>) -> anyhow::Result<Vec<u8>> {
    let input: Box<dyn Read> = match file {
        Some(file) => Box::new(File::open(file)?),
        None => {
            ensure!(!io::stdin().is_terminal(), "name a file, or pipe the text in");
            Box::new(io::stdin())
        }
    };
    let mut bytes = Vec::new();
    input.take(INPUT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= INPUT_BYTES, "it is over {} MiB; split it", INPUT_BYTES >> 20);
    Ok(bytes)
}

/// The text is held in memory, and this is hundreds of times what a prompt can take.
const INPUT_BYTES: usize = 256 << 20;

/// Nobody reads more findings than this.
const LISTED: usize = 1000;

/// About one line.
const EXCERPT_BYTES: usize = 80;
