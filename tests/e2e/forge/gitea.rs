//! One real Gitea, which all tests of a run share.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, PipeWriter};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use super::http::installed;

/// Gitea refuses to run as root.
const NOBODY: u32 = 65534;

/// Runs Gitea until its input ends, as it does however the tests end, and then removes its folder.
const KEEPER: &str = r#"./gitea -w "$HOME" -c "$HOME/app.ini" web </dev/null &
read -r _; kill -9 $!; wait; rm -rf "$HOME""#;

pub static GITEA: LazyLock<Gitea> = LazyLock::new(Gitea::start);

pub struct Gitea {
    pub origin: String,
    /// The tokens of `ann`, `bob` and `eve`.
    pub tokens: BTreeMap<&'static str, String>,
    _alive: PipeWriter,
}

impl Gitea {
    fn start() -> Self {
        let (home, program) = make_home();
        let run = |line: &str| {
            let mut gitea = command(&program, &home);
            let ran = gitea
                .arg("-w")
                .arg(&home)
                .arg("-c")
                .arg(home.join("app.ini"))
                .args(line.split(' '))
                .output()
                .unwrap();
            assert!(ran.status.success(), "gitea {line}: {ran:?}");
            String::from_utf8(ran.stdout).unwrap().lines().last().unwrap_or("").to_owned()
        };
        let reserved = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = reserved.local_addr().unwrap().port();
        let ini = home.join("app.ini");
        std::fs::write(&ini, settings(&home, port)).unwrap();
        if is_root() {
            std::os::unix::fs::chown(&ini, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        run("migrate");
        let tokens = ["ann", "bob", "eve"].map(|login| {
            let user = format!("--username {login} --email {login}@example.invalid");
            run(&format!(
                "admin user create {user} --random-password --must-change-password=false"
            ));
            (
                login,
                run(&format!(
                    "admin user generate-access-token --username {login} --scopes all --raw"
                )),
            )
        });
        let (input, alive) = std::io::pipe().unwrap();
        let mut keeper = command("sh".as_ref(), &home);
        keeper
            .args(["-c", KEEPER])
            .stdin(input)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .process_group(0);
        drop(reserved);
        #[allow(clippy::zombie_processes, reason = "it ends only after this process")]
        let mut log =
            BufReader::new(keeper.spawn().unwrap().stdout.unwrap()).lines().map_while(Result::ok);
        let news =
            log.find(|line| line.contains("Starting new Web server") || line.contains("[F]"));
        assert!(
            news.as_ref().is_some_and(|line| !line.contains("[F]")),
            "Gitea did not start: {news:?}"
        );
        std::thread::spawn(move || log.count());
        let gitea = Self {
            origin: format!("http://127.0.0.1:{port}"),
            tokens: tokens.into(),
            _alive: alive,
        };
        let health = || {
            ureq::http::Request::get(format!("{}/api/healthz", gitea.origin))
                .body(Vec::new())
                .unwrap()
        };
        crate::world::eventually("Gitea answers", || super::http::send(health()).ok());
        gitea
    }
}

/// Returns the folder, and the program in it.
fn make_home() -> (PathBuf, PathBuf) {
    let home = tempfile::Builder::new().prefix("gitea").tempdir_in("/tmp").unwrap().keep();
    // Another user may be unable to reach it where it is installed.
    let program = home.join("gitea");
    if std::fs::hard_link(installed("gitea"), &program).is_err() {
        assert!(
            Command::new("cp").arg(installed("gitea")).arg(&program).status().unwrap().success()
        );
    }
    if is_root() {
        std::os::unix::fs::chown(&home, Some(NOBODY), Some(NOBODY)).unwrap();
    }
    (home, program)
}

fn command(program: &Path, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(home);
    command.env("HOME", home).env("USER", "gitea");
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// It reaches out to nothing. Its pages are short, so that lists have several.
fn settings(home: &Path, port: u16) -> String {
    format!(
        "[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[api]
MAX_RESPONSE_ITEMS = 3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[webhook]
ALLOWED_HOST_LIST = loopback
[log]
logger.router.MODE =
",
        home.display()
    )
}
