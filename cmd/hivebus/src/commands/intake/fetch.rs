//! `thread fetch`.

use std::io::{self, IsTerminal, Seek, Write};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::{self, Poll};

use anyhow::{Context, ensure};
use clap::Args;
use hivebus_client::files;
use indicatif::HumanBytes;
use serde_json::json;
use tokio::io::AsyncWrite;

use super::{Target, progress};
use crate::flags::trimmed;
use crate::output::{self, Output, harmless, one_line};
use crate::{Exit, Outcome};

/// More than this is no use on a terminal, where it would have to be held in memory.
const SHOWN_BYTES: u64 = 16 << 20;

#[derive(Args, Debug)]
pub(crate) struct Fetch {
    #[command(flatten)]
    target: Target,
    /// The evidence's id, as `hivebus thread show` lists it
    #[arg(value_name = "ARTIFACT", value_parser = trimmed)]
    artifact: String,
    /// The file to make, or - for stdout [default: ARTIFACT, in this folder]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace a file that is there
    #[arg(long)]
    force: bool,
}

impl Fetch {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let (thread, case) = self.target.connect().await?;
        let artifact = case.artifact(&self.artifact).with_context(|| {
            let ids: Vec<_> = case.thread.evidence.iter().map(|it| &it.artifact_id).collect();
            format!("the thread has no evidence {:?}; it has {ids:?}", self.artifact)
        })?;
        // The id is another's choice, so it names no other folder and no hidden file.
        let path =
            self.output.unwrap_or_else(|| hivebus_collector::plain_name(&self.artifact).into());
        let (shown, to_stdout) = (path.display(), path == Path::new("-"));
        let free = to_stdout || self.force || path.symlink_metadata().is_err();
        ensure!(free, "{shown} exists; choose another file with -o, or add --force");
        let on_screen = to_stdout && io::stdout().is_terminal();
        ensure!(
            !on_screen || artifact.size_bytes <= SHOWN_BYTES,
            "it is too large to show; use -o FILE"
        );

        // Nothing is handed over until all of it has matched its digest.
        let folder = if to_stdout { std::env::temp_dir() } else { files::parent(&path).into() };
        let unwritable = || format!("cannot write to {}", folder.display());
        let mut file = tempfile::NamedTempFile::new_in(&folder).with_context(unwritable)?;
        let bar = progress(&artifact.name, Some(artifact.size_bytes));
        let sink = Blocking(bar.wrap_write(&mut file));
        let fetching = thread.fetch(&self.artifact, sink);
        tokio::select! {
            fetched = fetching => drop(fetched?),
            () = super::super::interruption()? => anyhow::bail!("interrupted; nothing was saved"),
        }
        bar.finish_and_clear();
        file.rewind()?;
        if on_screen {
            output::plain(&harmless(&String::from_utf8_lossy(&std::fs::read(&file)?)))?;
        } else if to_stdout {
            io::copy(file.as_file_mut(), &mut io::stdout().lock())?;
        } else {
            let saved =
                if self.force { file.persist(&path) } else { file.persist_noclobber(&path) };
            saved.with_context(|| format!("cannot save {shown}"))?;
            let (name, size) = (one_line(&shown.to_string()), HumanBytes(artifact.size_bytes));
            let saved = json!({"status": "saved", "path": shown.to_string(), "artifact": artifact});
            out.show(&saved, || format!("Saved {name} ({size}), which matches its digest."))?;
        }
        Ok(Exit::Success)
    }
}

/// A file written from the command's only task, which has nothing else to get on with.
struct Blocking<W>(W);

impl<W: Write + Unpin> AsyncWrite for Blocking<W> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut task::Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(self.0.write(bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.0.flush())
    }

    fn poll_shutdown(
        self: Pin<&mut Self>,
        context: &mut task::Context<'_>,
    ) -> Poll<io::Result<()>> {
        self.poll_flush(context)
    }
}
