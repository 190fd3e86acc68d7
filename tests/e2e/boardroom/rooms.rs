//! Rooms.

use serde_json::json;

use super::{bodies, logged, messages, say, unread, world_of};
use crate::world::World;

#[test]
fn a_late_joiner_sees_the_history_and_gets_mail_only_while_a_member() {
    let world = World::new();
    world.ok("room join dev --agent ann");
    for text in ["one", "two"] {
        say(&world, &format!("--from ann --to '#dev' {text}"));
    }
    assert_eq!(bodies(&world.ok("room join '#dev' --agent bob")), ["one", "two"]);
    assert_eq!(world.ok("room list --agent bob")["rooms"][0]["members"], json!(["ann", "bob"]));
    say(&world, "--from ann --to '#dev',bob three");
    world.ok("room leave dev --agent bob");
    say(&world, "--from ann --to '#dev' four");
    assert_eq!(unread(&world, "bob"), ["three"]);
    assert!(unread(&world, "ann").is_empty());
    assert_eq!(bodies(&world.ok("room history dev --agent bob -n 2")), ["three", "four"]);
}

#[test]
fn a_reply_to_a_room_message_goes_to_the_room() {
    let world = World::new();
    world.ok("room join dev --agent cat");
    let id = say(&world, "--from ann --to '#dev' ready?");
    say(&world, &format!("--from bob --reply-to {id} yes"));
    let reply = messages(&world.ok("inbox --agent cat")).remove(1);
    assert_eq!((&reply["channel_id"], &reply["reply_to"]), (&json!("#dev"), &json!(id)));
}

#[test]
fn a_mistyped_room_names_the_near_match() {
    let world = World::new();
    world.ok("room join builds --agent ann");
    world.run("say --from ann --to '#bulds' red").fails("did you mean #builds?");
    world.run("say --from ann --to builds red").fails("did you mean #builds?");
}

#[test]
fn a_restricted_room_is_closed_to_outsiders_in_every_way() {
    let world = world_of(&["bob"]);
    world.ok("room join inner --agent ann");
    world.ok("room join inner --agent eve");
    world.run("room restrict inner --allow bob --agent eve").fails("only ann and the operator");
    world.ok("room restrict inner --allow bob --agent ann");
    let id = say(&world, "--from ann --to '#inner' secret");
    assert_eq!(bodies(&world.ok("room join inner --agent bob")), ["secret"]);

    world.run("room join inner --agent eve").fails("is restricted");
    world.run("say --from eve --to '#inner' hello").fails("is restricted");
    world.run("room history inner --agent eve").fails("closed to eve");
    world.run(&format!("status {id} --agent eve")).fails("no message");
    assert_eq!(world.ok("room list --agent eve")["rooms"], json!([]));
    assert!(unread(&world, "eve").is_empty());
    assert!(logged(&world, "--agent eve").is_empty());
    assert!(logged(&world, "secret --agent eve").is_empty());
}
