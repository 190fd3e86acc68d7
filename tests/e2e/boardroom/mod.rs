//! Mail, rooms, grants, the log and its audit.

use crate::world::World;

#[test]
fn mail_reaches_a_waiting_listener_with_its_signer() {
    let world = World::new();
    let listener = world.spawn("listen --agent bob --ack");
    listener.await_stderr("listening as bob");
    world.ok("say --from ann --to bob 'good morning'");
    let message = &listener.finish().success().json()["messages"][0]["message"];
    assert_eq!(message["body"], "good morning");
    assert_eq!(message["signer"]["status"], "verified");
}
