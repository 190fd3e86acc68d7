//! Gathering comes first and storing second, so that a mistake leaves no thread behind.

use std::path::Path;

use hivebus_protocol::Code;
use hivebus_rules::limit;
use hivebus_screen::Screen;
use hivebus_threads::{Attachment, Report, Thread, Threads, kind};
use serde_json::json;

use crate::attachment::Source;
use crate::{Assignees, Error, Filed, Sources, Step, checkout, command};

/// Files one report, or adds to one.
#[derive(Debug)]
pub struct Collector<O> {
    screen: Screen,
    observe: O,
    filed: Filed,
}

enum Evidence {
    File(Source),
    /// Already redacted.
    Made(Vec<u8>),
}

impl<O: FnMut(Step<'_>)> Collector<O> {
    /// Redacts with `screen`, and tells `observe` how it is getting on.
    pub fn new(screen: Screen, observe: O) -> Self {
        Self { screen, observe, filed: Filed::default() }
    }

    /// Opens a thread with the evidence, and then offers the task of investigating it.
    pub async fn report(
        mut self,
        threads: &Threads,
        mut report: Report,
        assignees: Assignees,
        sources: Sources,
    ) -> Result<Filed, Error> {
        self.check(threads, &report).await?;
        (report.title, report.summary) =
            (self.redact(report.title.trim()), self.redact(&report.summary));
        report.source = SOURCE.into();
        let gathered = self.gather(sources).await?;
        let payload = json!({"task": format!("Find the cause: {}", report.title)});
        let thread = threads.open(report).await?;
        let task = thread.message(kind::TASK, &payload);
        let mut task = match assignees {
            Assignees::Names(names) => task.to(names.iter().map(|name| self.redact(name))),
            Assignees::Capability(name) => {
                hivebus_protocol::Envelope { capability: self.redact(&name), ..task }
            }
        };
        let unfinished = |cause| Error::Unfinished { thread: thread.id().into(), cause };
        self.store(&thread, gathered).await.map_err(unfinished)?;
        task.artifact_ids = self.filed.evidence.iter().map(|it| it.artifact_id.clone()).collect();
        self.filed.task_message_id = Some(task.message_id.clone());
        thread.post(task).await.map_err(unfinished)?;
        Ok(self.filed)
    }

    /// Adds evidence to a thread that exists.
    pub async fn add_to(mut self, thread: &Thread, sources: Sources) -> Result<Filed, Error> {
        let gathered = self.gather(sources).await?;
        self.store(thread, gathered).await?;
        Ok(self.filed)
    }

    /// Finds what the bus would refuse, before any command has run.
    async fn check(&self, threads: &Threads, report: &Report) -> Result<(), hivebus_client::Error> {
        let id = &report.id;
        Code::Invalid
            .unless(!report.title.trim().is_empty(), || "the title is empty; name the problem")?;
        Code::Invalid.unless(
            !id.is_empty() && self.screen.find(id).is_empty(),
            || "the thread's id is empty or looks like a secret; choose another",
        )?;
        let taken = format!("the thread {id:?} exists; add to it with `hivebus thread attach`");
        match threads.thread(id).case().await {
            Ok(_) => Err(Code::Conflict.because(taken).into()),
            Err(error) if error.code() == Some(Code::NotFound) => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn gather(&mut self, sources: Sources) -> Result<Vec<(Attachment, Evidence)>, Error> {
        // Before the commands, which may change it.
        let state = checkout::state(&sources.repo)?.map(|state| self.redact(&state));
        if sources.files.len() + sources.commands.len() + state.iter().len() > limit::EVIDENCE {
            return Err(Error::TooMany);
        }
        let open = |path: &Path, screen: &Screen| {
            Source::open(path, &screen.redact(&path.to_string_lossy()), sources.allow_compressed)
        };
        let files = sources.files.iter().map(|path| open(path, &self.screen));
        let files = files.collect::<Result<Vec<_>, _>>()?;
        let mut made = Vec::new();
        for line in &sources.commands {
            (self.observe)(Step::Running(&self.screen.redact(line)));
            let tally = &mut self.filed.redactions;
            let (ran, transcript) = command::run(line, sources.limits, &self.screen, tally).await?;
            self.filed.commands.push(ran);
            made.push((described("run", "command", TEXT), Evidence::Made(transcript)));
        }
        let about = || described("checkout", "checkout", "application/json");
        made.extend(state.map(|state| (about(), Evidence::Made(state.into()))));

        let mut gathered = Vec::new();
        for (path, early) in sources.files.iter().zip(files) {
            // A command may have written the file anew.
            let is_stale = early.size.is_some() && path != "-" && !sources.commands.is_empty();
            let file = if is_stale { open(path, &self.screen)? } else { early };
            gathered.push((self.describe(path, &file), Evidence::File(file)));
        }
        gathered.extend(made);
        Ok(gathered)
    }

    fn describe(&mut self, path: &Path, file: &Source) -> Attachment {
        let name = path.file_name().filter(|_| path != "-").unwrap_or("stdin".as_ref());
        let name = plain_name(&self.redact(&name.to_string_lossy()));
        let media_type = if file.is_text() { TEXT } else { "application/octet-stream" };
        let mut about = described(&name, "file", media_type);
        about.redacted = !file.compressed;
        about
    }

    async fn store(
        &mut self,
        thread: &Thread,
        gathered: Vec<(Attachment, Evidence)>,
    ) -> Result<(), hivebus_client::Error> {
        self.filed.thread_id = thread.id().into();
        for (about, evidence) in gathered {
            let artifact = match evidence {
                Evidence::Made(bytes) => thread.attach(about, &bytes[..]).await?,
                Evidence::File(file) => {
                    let observe = &mut self.observe;
                    observe(Step::Sending { name: &about.name, size_bytes: file.size });
                    let mut clean = file.redacted(&self.screen, |read| observe(Step::Sent(read)));
                    let artifact = thread.attach(about, &mut clean).await?;
                    self.filed.redactions.add(&clean.tally.unwrap_or_default());
                    artifact
                }
            };
            // The same evidence twice is stored once.
            if !self.filed.evidence.contains(&artifact) {
                self.filed.evidence.push(artifact);
            }
        }
        Ok(())
    }

    fn redact(&mut self, text: &str) -> String {
        self.screen.redact_counting(text, &mut self.filed.redactions)
    }
}

/// `name` as one short word, which a shell leaves alone and which is a visible file in the current folder.
pub fn plain_name(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c));
    let joined = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    let plain = joined.trim_start_matches(['.', '-']);
    if plain.is_empty() {
        "file".into()
    } else {
        plain[..plain.floor_char_boundary(NAME_BYTES)].into()
    }
}

fn described(name: &str, kind: &str, media_type: &str) -> Attachment {
    let mut about = Attachment::new(name);
    (about.kind, about.content_type, about.redacted) = (kind.into(), media_type.into(), true);
    about
}

/// What v0 calls the collector.
const SOURCE: &str = "nullbot";

/// With no character set, since a file's is not known.
const TEXT: &str = "text/plain";

/// Leaves room in an id for the number that tells two of a name apart.
const NAME_BYTES: usize = 120;

#[cfg(test)]
mod tests {
    #[test]
    fn a_plain_name_stays_in_its_folder_and_is_no_flag() {
        for (name, plain) in [
            ("export.log", "export.log"),
            ("../../.bashrc", "bashrc"),
            ("-rf $(journal) é.txt", "rf-journal-é.txt"),
            ("/..", "file"),
        ] {
            assert_eq!(super::plain_name(name), plain);
        }
    }
}
