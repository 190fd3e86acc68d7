//! Stops the bridge at a chosen git command or API call, from outside it.
//!
//! Its `git` is a script, and its API is behind a proxy. Both look at the same folder, where the
//! file `before` or `after` holds some words of the step to stop at.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::http::{Request, Response, Server, reply, send};
use crate::world::eventually;

/// A command that was stopped before it ran dies with the bridge.
const GIT: &str = r#"#!/bin/sh
PATH=${PATH#*:} traps=${0%/*}
springs() {
    read -r words 2>/dev/null <"$traps/$1" || return
    case $2 in *"$words"*) mv "$traps/$1" "$traps/sprung" 2>/dev/null ;; *) false ;; esac
}
linger() { while [ -e "$traps/sprung" ]; do sleep 0.02; done; }
if springs before "$*"; then linger; kill -0 $PPID 2>/dev/null || exit; fi
[ -e "$traps/after" ] || exec git "$@"
git "$@" || exit
if springs after "$*"; then linger; fi
"#;

#[derive(Clone)]
pub struct Traps {
    folder: PathBuf,
    /// The words of calls that get this answer from the proxy.
    faults: Arc<Mutex<Option<(String, Response)>>>,
    calls: Arc<Mutex<Vec<String>>>,
}

impl Traps {
    pub fn new(folder: &Path) -> Self {
        std::fs::create_dir_all(folder).unwrap();
        std::fs::write(folder.join("script"), GIT).unwrap();
        // A file that this process wrote can be busy for as long as another test is forking.
        let copied =
            std::process::Command::new("cp").args(["script", "git"]).current_dir(folder).status();
        assert!(copied.unwrap().success());
        std::fs::set_permissions(folder.join("git"), PermissionsExt::from_mode(0o755)).unwrap();
        Self { folder: folder.into(), faults: Arc::default(), calls: Arc::default() }
    }

    /// The bridge's `PATH`.
    pub fn path(&self) -> String {
        format!("{}:{}", self.folder.display(), std::env::var("PATH").unwrap())
    }

    /// `step` is `before WORDS` or `after WORDS`.
    pub fn set(&self, step: &str) {
        let (when, words) = step.split_once(' ').unwrap();
        std::fs::write(self.folder.join("new"), format!("{words}\n")).unwrap();
        std::fs::rename(self.folder.join("new"), self.folder.join(when)).unwrap();
    }

    #[track_caller]
    pub fn await_sprung(&self) {
        eventually("the bridge reaches the trap", || {
            self.folder.join("sprung").exists().then_some(())
        });
    }

    pub fn release(&self) {
        std::fs::remove_file(self.folder.join("sprung")).unwrap();
    }

    /// Has the proxy answer each call with these words by itself.
    pub fn fail(&self, words: &str, response: Response) {
        *self.faults.lock().unwrap() = Some((words.into(), response));
    }

    pub fn mend(&self) {
        *self.faults.lock().unwrap() = None;
    }

    /// The calls so far with these words.
    pub fn calls(&self, words: &str) -> usize {
        self.calls.lock().unwrap().iter().filter(|call| call.contains(words)).count()
    }

    /// A proxy for the forge at `origin`. A call's words are its path and then its method.
    pub fn proxy(&self, origin: &str) -> Server {
        let (traps, origin) = (self.clone(), origin.to_owned());
        Server::start(move |mut request: Request| {
            let call = format!("{} {}", request.uri().path(), request.method());
            traps.calls.lock().unwrap().push(call.clone());
            if let Some((_, fault)) =
                traps.faults.lock().unwrap().as_ref().filter(|(words, _)| call.contains(words))
            {
                return fault.clone();
            }
            if traps.linger("before", &call) == Some(Verdict::Drop) {
                return reply(502, &[], "");
            }
            *request.uri_mut() = format!("{origin}{}", request.uri()).parse().unwrap();
            request.headers_mut().remove("host");
            let mut response = send(request).unwrap_or_else(|error| reply(502, &[], error));
            response.headers_mut().remove("transfer-encoding");
            if response.status().is_success() {
                traps.linger("after", &call);
            }
            response
        })
    }

    /// Lets go of a bridge that has been killed. What it had not yet sent is lost.
    pub fn abandon(&self) {
        let number = std::fs::read_dir(&self.folder).unwrap().count();
        std::fs::rename(
            self.folder.join("sprung"),
            self.folder.join(format!("abandoned-{number}")),
        )
        .unwrap();
    }

    fn linger(&self, when: &str, call: &str) -> Option<Verdict> {
        let (trap, sprung) = (self.folder.join(when), self.folder.join("sprung"));
        std::fs::read_to_string(&trap).ok().filter(|words| call.contains(words.trim_end()))?;
        let file = std::fs::File::open(&trap).ok()?;
        std::fs::rename(trap, &sprung).ok()?;
        while sprung.exists() {
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        let is_kept = std::os::unix::fs::MetadataExt::nlink(&file.metadata().ok()?) > 0;
        Some(if is_kept { Verdict::Drop } else { Verdict::Pass })
    }
}

#[derive(PartialEq)]
enum Verdict {
    Pass,
    Drop,
}
