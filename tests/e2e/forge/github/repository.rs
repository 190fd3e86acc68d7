//! The stand-in's git repository.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::forge::http::{Request, Response, header, reply};

pub struct Repository {
    root: PathBuf,
}

impl Repository {
    pub fn new(folder: &Path) -> Self {
        std::fs::create_dir_all(folder.join("ann/app.git")).unwrap();
        let repository = Self { root: folder.into() };
        repository.git(&["init", "-q", "--bare", "--template=", "-b", "main"]).unwrap();
        repository
    }

    pub fn git(&self, args: &[&str]) -> Option<String> {
        let output = self.command().args(args).output().unwrap();
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
    }

    pub fn tip(&self, branch: &str) -> Option<String> {
        self.git(&["rev-parse", "--verify", &format!("refs/heads/{branch}")])
    }

    /// The tree that a merge would give, unless it conflicts.
    pub fn merged(&self, base: &str, head: &str) -> Option<String> {
        self.git(&["merge-tree", "--write-tree", base, head])
    }

    /// Git's own protocol. Nobody pushes to a pull request's reference, or to a protected branch.
    pub fn serve(&self, request: &Request, login: &str, protected: bool) -> Response {
        let (path, query) = (request.uri().path(), request.uri().query().unwrap_or(""));
        if login == "eve" && request.uri().to_string().ends_with("git-receive-pack") {
            return reply(403, &[], "");
        }
        let mut command = self.command();
        command.args(["-c", "receive.hideRefs=refs/pull"]);
        command.args(
            protected.then_some(["-c", "receive.hideRefs=refs/heads/main"]).into_iter().flatten(),
        );
        command.arg("http-backend").env("GIT_PROJECT_ROOT", &self.root).envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REMOTE_USER", login),
            ("REQUEST_METHOD", request.method().as_str()),
            ("PATH_INFO", path),
            ("QUERY_STRING", query),
            ("CONTENT_TYPE", header(request, "content-type")),
            ("HTTP_CONTENT_ENCODING", header(request, "content-encoding")),
            ("GIT_PROTOCOL", header(request, "git-protocol")),
        ]);
        let mut backend = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        _ = backend.stdin.take().unwrap().write_all(request.body());
        let output = backend.wait_with_output().unwrap().stdout;
        let end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
        let head = String::from_utf8_lossy(&output[..end]);
        let headers: Vec<_> = head
            .lines()
            .filter_map(|line| line.split_once(": "))
            .map(|(name, value)| (name, value.to_owned()))
            .collect();
        let status = headers.iter().find(|(name, _)| *name == "Status");
        reply(status.map_or(200, |(_, status)| status[..3].parse().unwrap()), &headers, "")
            .map(|_| output[end + 4..].into())
    }

    fn command(&self) -> Command {
        let mut git = Command::new("git");
        git.env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("GIT_CONFIG_NOSYSTEM", "1");
        git.current_dir(self.root.join("ann/app.git"));
        git.args(["-c", "user.name=GitHub", "-c", "user.email=noreply@example.invalid"]);
        git
    }
}
