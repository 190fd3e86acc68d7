//! Runs real shell commands against the limits.
#![allow(clippy::unwrap_used)]

mod hosts;

use std::path::Path;
use std::time::Duration;

use hivebus_process::{Error, Job, Limits, run};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::Command;

const ROOMY: Limits = Limits { time: Duration::from_secs(60), output: 8 << 20 };

/// Starts a grandchild that holds the FIFO `alive` open for as long as it lives.
const GRANDCHILD: &str = "exec 3>alive; sleep 600 & echo started >&3;";

#[tokio::test]
async fn input_folder_and_environment_reach_the_command() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("file"), "from file,").unwrap();
    let mut command = shell("cat file -; printf %s \"$EXTRA\"");
    command.current_dir(&folder).env("EXTRA", "from env");
    let output = run(command, b"from stdin,", ROOMY).await.unwrap();
    assert_eq!(output, b"from file,from stdin,from env");
}

#[tokio::test]
async fn input_and_output_larger_than_a_pipe_do_not_deadlock() {
    let input = vec![b'x'; 4 << 20];
    assert!(run(shell("cat"), &input, ROOMY).await.unwrap() == input);
}

#[tokio::test]
async fn a_command_may_ignore_its_input() {
    for script in ["echo done", "exec <&-; echo done"] {
        assert_eq!(run(shell(script), &vec![0; 4 << 20], ROOMY).await.unwrap(), b"done\n");
    }
}

#[tokio::test]
async fn a_command_that_neither_reads_nor_exits_times_out() {
    let limits = Limits { time: Duration::from_millis(50), ..ROOMY };
    for script in ["sleep 600", "exec >&- 2>&-; sleep 600"] {
        let error = run(shell(script), &vec![0; 4 << 20], limits).await.unwrap_err();
        assert!(matches!(error, Error::TimedOut(time) if time == limits.time), "{error}");
    }
}

#[tokio::test]
async fn the_output_limit_is_exact() {
    let limits = Limits { output: 4, ..ROOMY };
    assert_eq!(run(shell("printf 1234"), b"", limits).await.unwrap(), b"1234");
    let error = run(shell("printf 12345"), b"", limits).await.unwrap_err();
    assert!(matches!(error, Error::TooMuchOutput(4)), "{error}");
}

#[tokio::test]
async fn a_missing_program_is_named() {
    let error = run(Command::new("/no/such/program"), b"", ROOMY).await.unwrap_err();
    assert!(matches!(&error, Error::Start { program, .. } if program == "/no/such/program"));
}

#[tokio::test]
async fn a_failure_carries_its_status_and_the_tail_of_stderr() {
    let script = "yes noise | head -n 100000 >&2; echo the reason >&2; exit 7";
    let error = run(shell(script), b"", Limits { output: 0, ..ROOMY }).await.unwrap_err();
    let Error::Failed { status, stderr } = error else { panic!("{error}") };
    assert_eq!(status.code(), Some(7));
    assert!(stderr.ends_with("noise\nthe reason") && stderr.len() <= 1024, "{stderr}");
}

#[tokio::test]
async fn a_grandchild_holding_the_pipe_neither_delays_nor_survives() {
    let folder = tempfile::tempdir().unwrap();
    let (command, alive) = with_grandchild(folder.path(), "echo done");
    assert_eq!(run(command, b"", ROOMY).await.unwrap(), b"done\n");
    assert_eq!(until_closed(alive).await, "started\n");
}

#[tokio::test]
async fn passing_a_limit_kills_the_group() {
    let folder = tempfile::tempdir().unwrap();
    let (command, alive) = with_grandchild(folder.path(), "yes");
    assert!(matches!(run(command, b"", ROOMY).await, Err(Error::TooMuchOutput(_))));
    assert_eq!(until_closed(alive).await, "started\n");
}

#[tokio::test]
async fn dropping_the_future_kills_the_group() {
    let folder = tempfile::tempdir().unwrap();
    let (command, mut alive) = with_grandchild(folder.path(), "wait");
    // Without a writer of our own, a read before the shell opens the FIFO would see its end.
    let writer = pipe::OpenOptions::new().open_sender(folder.path().join("alive")).unwrap();
    tokio::select! {
        result = run(command, b"", ROOMY) => panic!("ended early: {result:?}"),
        first = alive.read_u8() => assert_eq!(first.unwrap(), b's'),
    }
    drop(writer);
    assert_eq!(until_closed(alive).await, "tarted\n");
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

fn with_grandchild(folder: &Path, script: &str) -> (Command, pipe::Receiver) {
    let fifo = folder.join("alive");
    assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let mut command = shell(&format!("{GRANDCHILD} {script}"));
    command.current_dir(folder);
    (command, pipe::OpenOptions::new().open_receiver(fifo).unwrap())
}

async fn until_closed(mut alive: pipe::Receiver) -> String {
    let mut text = String::new();
    let closed = tokio::time::timeout(ROOMY.time, alive.read_to_string(&mut text)).await;
    closed.expect("the grandchild survived").unwrap();
    text
}

#[tokio::test]
async fn a_job_that_is_stopped_gets_to_say_its_last_words() {
    let script = "exec 3>&2 2>/dev/null; trap 'echo bye >&3; exit 3' TERM; echo up; while :; do sleep 0.05; done";
    let (up, mut output) = (tokio::sync::Notify::new(), [Vec::new(), Vec::new()]);
    let finishing = Job::start(shell(script)).unwrap().finish(up.notified(), |pipe, bytes| {
        output[pipe as usize].extend_from_slice(bytes);
        up.notify_one();
    });
    assert_eq!(finishing.await.unwrap().code(), Some(3));
    assert_eq!(output, [&b"up\n"[..], b"bye\n"]);
}
