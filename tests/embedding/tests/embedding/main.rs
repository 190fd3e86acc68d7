//! Uses the application from outside, over HTTP.

use std::path::Path;
use std::process::Command;

use hivebus_client::protocol::Time;
use hivebus_client::protocol::ask::{Binding, FailureKind, Outcome, REPO_STATUS};
use hivebus_client::{Client, Identity, Question};
use hivebus_embedding::{App, NAME};
use hivebus_server::{Clock, Config, audit};
use hivebus_v0::{Http, Settings};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

fn git(dir: &Path, arguments: &str) -> String {
    let output = Command::new("git")
        .args(["-c", "user.name=Test", "-c", "user.email=test@example.test"])
        .args(arguments.split(' '))
        .current_dir(dir)
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| name == "PATH"))
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

#[tokio::test]
async fn an_embedded_bus_binds_answers_to_their_checkout_and_shuts_down_cleanly() {
    let dir = tempfile::tempdir().unwrap();
    let (repo, clone) = (dir.path().join("repo"), dir.path().join("clone"));
    git(dir.path(), "init repo");
    git(&repo, "commit --allow-empty --message first");
    git(dir.path(), "clone repo clone");

    let noon: Time = "2031-03-04T12:00:00Z".parse().unwrap();
    let mut config = Config::new(dir.path().join("bus.db"));
    config.clock = Clock::new(move || noon);
    let app = App::open(config.clone(), &repo).await.unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let (stop, stopped) = tokio::sync::oneshot::channel();
    let serving = tokio::spawn(app.serve(listener, async { stopped.await.unwrap() }));

    let (mut page, mut stream) = (String::new(), TcpStream::connect(address).await.unwrap());
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
    stream.read_to_string(&mut page).await.unwrap();
    assert!(page.ends_with("the app"), "{page}");

    let http = Http::new(&format!("http://{address}/bus"), Settings::default()).unwrap();
    let asker = Client::connect(http, Identity::generate("test/asker")).await.unwrap();
    let ask_about = async |path: &Path| {
        let path = path.to_owned();
        let question = Question::new(REPO_STATUS).to([NAME]);
        asker.ask(question.expecting(move || hivebus_checkout::expect(&path))).await
    };
    let report = ask_about(&repo).await.unwrap();
    let answer = report.answer().unwrap();
    assert_eq!(answer.binding(), Binding::GitDirInode);
    assert_eq!(answer.card().unwrap().git_head_sha, git(&repo, "rev-parse HEAD"));
    assert_eq!(asker.status(&report.question.message_id).await.unwrap().entry.at, noon);

    let outcome = ask_about(&clone).await.unwrap().respondents.remove(0).outcome;
    assert!(matches!(outcome, Outcome::Unverified(why) if why.kind == FailureKind::WrongCheckout));

    stop.send(()).unwrap();
    serving.await.unwrap().unwrap();
    assert!(TcpStream::connect(address).await.is_err());
    let audited = audit::verify(&config.database, Vec::new(), |_| {}).unwrap();
    assert_eq!(audited.checkpointed, audited.entries);
    let restarted = App::open(config, &repo).await.expect("it has kept the key to its name");
    restarted.serve(TcpListener::bind("127.0.0.1:0").await.unwrap(), async {}).await.unwrap();
}
