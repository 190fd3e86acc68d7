//! `log`.

use rustix::process::Signal;

use super::{logged, parsed, rows, say, world_of};

#[test]
fn filters_and_words_choose_entries() {
    let world = world_of(&["bob", "cat"]);
    let first = world.ok("say --from ann --to bob 'red build'");
    say(&world, "--from ann --to cat 'green build'");
    say(&world, &format!("--from bob --reply-to {} 'Red again'", first["message_id"]));
    let talk = rows(world.run("log --type 'boardroom.*'"));
    assert_eq!(talk.len(), 3);
    let (red, green, again) = ("red build", "green build", "Red again");
    for (arguments, expected) in [
        ("--from ann", &[red, green][..]),
        ("--to cat", &[green]),
        (&format!("--thread {}", first["thread_id"]), &[red, again]),
        (&format!("--since {}", talk[1]["at"]), &[green, again]),
        (&format!("--until {}", talk[1]["at"]), &[red]),
        ("--until 1h", &[]),
        ("--type name.claim", &[]),
        ("RED", &[red, again]),
        ("red build", &[red]),
        ("'red OR green'", &[]),
        ("'\"red* (build'", &[red]),
        ("-n 1", &[again]),
        (&format!("--after {}", first["seq"]), &[green, again]),
        ("--agent cat", &[green]),
        ("build --agent bob", &[red]),
    ] {
        assert_eq!(logged(&world, arguments), expected, "log {arguments}");
    }
}

#[test]
fn following_prints_the_past_and_then_what_comes() {
    let world = world_of(&["bob"]);
    say(&world, "--from ann --to bob past");
    let follower = world.spawn("log --follow --from ann --type boardroom.message");
    assert_eq!(parsed(&follower.line())["text"], "past");
    follower.await_stderr("following");
    say(&world, "--from bob --to ann other");
    say(&world, "--from ann --to bob present");
    assert_eq!(parsed(&follower.line())["text"], "present");
    follower.signal(Signal::INT);
    assert_eq!(follower.finish().success().stdout, "");
}
