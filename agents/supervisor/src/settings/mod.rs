//! From the text of `hivebus.toml` to a policy.

mod check;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use hivebus_client::{Home, files};
use hivebus_contracts::policy::Policy;
use hivebus_protocol::Digest;
use hivebus_screen::{Basis, Screen};
use toml_edit::{Array, Document, DocumentMut, Item};

use self::check::Fault;
use crate::Error;

/// What the file is called.
pub(crate) const FILE_NAME: &str = "hivebus.toml";

/// Names become parts of bus names, roles and folders.
pub(crate) const NAME_BYTES: usize = 40;

/// The policy has to fit in one envelope with its defaults filled in.
const FILE_BYTES: u64 = 256 * 1024;

/// A file whose every setting makes sense. Nothing is known of who wrote it.
#[derive(Clone, Debug)]
pub struct Settings {
    file: PathBuf,
    text: String,
    policy: Policy,
}

impl Settings {
    /// The file in `dir` or the nearest folder above it, or else the one in the home.
    pub fn find(dir: &Path, home: &Home) -> Result<PathBuf, Error> {
        let mut files = dir.ancestors().chain([home.path()]).map(|dir| dir.join(FILE_NAME));
        files.find(|file| file.exists()).ok_or(Error::NoSettings)
    }

    /// Reads and checks a file, and the repositories that it names.
    pub fn read(file: &Path) -> Result<Self, Error> {
        let mut text = String::new();
        let failed = |error| Error::file(file, error);
        let read = File::open(file).and_then(|f| f.take(FILE_BYTES + 1).read_to_string(&mut text));
        if read.map_err(failed)? as u64 > FILE_BYTES {
            return Err(Error::file(file, format!("it is over {FILE_BYTES} bytes; shorten it")));
        }
        Self::of(file.canonicalize().map_err(failed)?, text)
    }

    /// The same settings, with `host` open to the tasks of `repo`. Comments and order are kept.
    pub fn allowing(&self, repo: &str, host: &str) -> Result<Self, Error> {
        let text = with_host(&self.text, repo, host);
        Self::of(self.file.clone(), text.map_err(|error| Error::file(&self.file, error))?)
    }

    /// Writes the file, keeping its permissions.
    pub fn save(&self) -> Result<(), Error> {
        let permissions = self.file.metadata().map(|file| file.permissions());
        let saved = files::replace(&self.file, self.text.as_bytes())
            .and_then(|()| permissions.map_or(Ok(()), |p| std::fs::set_permissions(&self.file, p)));
        saved.map_err(|error| Error::file(&self.file, error))
    }

    /// The file, with no link in its path.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// What it says.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub(crate) fn digest(&self) -> Digest {
        Digest::of(self.text.as_bytes())
    }

    pub(crate) fn of(file: PathBuf, text: String) -> Result<Self, Error> {
        let at = |offset: Option<usize>, cause: &str| Error::Settings {
            file: file.clone(),
            line: 1 + text.bytes().take(offset.unwrap_or(0)).filter(|byte| *byte == b'\n').count(),
            cause: cause.trim().into(),
        };
        let found = Screen::default().find(&text);
        if let Some(secret) = found.iter().find(|found| found.basis == Basis::Form) {
            let cause = "this looks like a secret, and the policy goes into the log for good; keep \
                         it in a variable, and name that in `env`, `key_env` or `token_env`";
            return Err(at(Some(secret.range.start), cause));
        }
        let document = Document::parse(text.clone())
            .map_err(|e| at(e.span().map(|s| s.start), e.message()))?;
        let mut policy: Policy = toml_edit::de::from_document(document.clone())
            .map_err(|error| at(error.span().map(|span| span.start), error.message()))?;
        let checked =
            check::values(&policy).and_then(|()| check::places(&mut policy, files::parent(&file)));
        checked.map_err(|Fault { keys, cause }| at(offset(document.as_item(), &keys), &cause))?;
        Ok(Self { file, text, policy })
    }
}

/// Printing a document drops its byte-order mark and carriage returns, so those are put back.
fn with_host(text: &str, repo: &str, host: &str) -> Result<String, String> {
    let mut document = text.parse::<DocumentMut>().map_err(|error| format!("{error}"))?;
    // Serde also takes a list for a table, and that has no place for a key.
    let advice = || format!("repos.{repo} is no table; write it as [repos.{repo}]");
    let hosts = document["repos"][repo].get_mut("hosts").ok_or_else(advice)?;
    let hosts = hosts.or_insert(toml_edit::value(Array::new()));
    if let Some(hosts) = hosts.as_array_mut()
        && !hosts.iter().any(|listed| listed.as_str() == Some(host))
    {
        hosts.push(host);
    }
    let mark = if text.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    let edited = format!("{mark}{document}");
    // Where line ends are mixed, making them alike could change a string of several lines.
    let crlf = text.contains('\n') && text.matches("\r\n").count() == text.matches('\n').count();
    Ok(if crlf { edited.replace("\r\n", "\n").replace('\n', "\r\n") } else { edited })
}

/// Where the deepest of these nested keys that the file has is written.
fn offset(item: &Item, keys: &[String]) -> Option<usize> {
    let (key, deeper) = keys.split_first()?;
    let (key, value) = item.as_table_like()?.get_key_value(key)?;
    offset(value, deeper).or(key.span().map(|span| span.start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_written_as_a_list_takes_no_host() {
        let (file, text) = (FILE_NAME.into(), "repos.app = []".into());
        let settings = Settings { file, text, policy: Policy::default() };
        let error = settings.allowing("app", "example.com").unwrap_err();
        assert!(error.to_string().contains("write it as [repos.app]"), "{error}");
    }

    #[test]
    fn allowing_a_host_changes_nothing_else_in_the_file() {
        let before =
            "# Ours\n[repos.app]\nsetup = \"\"\"\nmake\nmake deps\"\"\"\nhosts = [\"a.org\"]\n";
        for (mark, newline) in [("", "\n"), ("", "\r\n"), ("\u{feff}", "\r\n")] {
            let before = format!("{mark}{}", before.replace('\n', newline));
            let after = before.replace("\"a.org\"", "\"a.org\", \"b.org\"");
            assert_eq!(with_host(&before, "app", "b.org").unwrap(), after);
        }
    }
}
