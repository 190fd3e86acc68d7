//! Asking and answering, keys and pins, and the bus's own life.

use crate::world::World;

#[test]
fn an_answer_is_verified_and_bound_to_its_checkout() {
    let world = World::new();
    world.repo("app");
    let _answerer = world.answerer("me/app", "app");
    let report = world.ok("ask --to me/app --type repo_status --repo app");
    assert_eq!(report["binding_level"], "git_dir_inode");
    assert_eq!(report["answer"]["payload"]["git_head_sha"], world.git("app", "rev-parse HEAD"));
}
