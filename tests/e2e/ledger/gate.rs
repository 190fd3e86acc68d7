//! Whose word gets a diagnosis into the ledger, and who may read it there.

use hivebus_client::{Client, Identity, UnixSocket};
use hivebus_contracts::ledger::{Desk, Lookup};

use crate::world::World;

#[test]
fn a_verification_follows_a_rotation_and_ends_with_its_verifiers_role() {
    let world = World::new();
    world.write("export.log", "EOF");
    world.ok("report Export --attach export.log --id export --no-checkout");
    let diagnosis = "--problem p --cause c --fix f --evidence export.log";
    world.ok(&format!("diagnose export --agent ada {diagnosis}"));
    for name in ["ada", "vera"] {
        world.ok(&format!("thread list --agent {name}"));
        world.ok(&format!("grant {name} --role verifier"));
    }
    world.ok("key rotate --agent ada");
    assert!(world.run("verify export --agent ada").exits(3).stderr.contains("wrote this"));
    world.ok("verify export --agent vera");
    world.ok("key rotate --agent vera");
    world.ok("promote export --project first");

    world.ok("revoke vera --role verifier");
    let refused = world.run("promote export --project second").exits(3);
    assert!(refused.stderr.contains("is no verifier now"), "{refused:?}");
    assert_eq!(world.ok("promote export --project first")["status"], "duplicate");
    world.ok("verify export");
    world.ok("promote export --project second");
}

#[tokio::test]
async fn a_tasks_guest_cannot_read_the_ledger() {
    let world = World::new();
    world.ok("ledger create app Secret");
    let connect = |identity| Client::connect(UnixSocket(world.home().socket()), identity);
    let (lead, guest) = (Identity::generate("lead"), Identity::generate("lead/guest"));
    let lead = connect(lead).await.unwrap();
    lead.open_task("errand", "lead/guest", guest.key().public()).await.unwrap();
    let lookup = Lookup::BlobKeys("app".into());
    let look = async |client: &Client| Desk::find(client).await.unwrap().look(&lookup).await;
    look(&lead).await.unwrap();
    let refusal = look(&connect(guest).await.unwrap()).await.unwrap_err();
    assert!(refusal.message.contains("closed to a task's guest"), "{refusal}");
}
