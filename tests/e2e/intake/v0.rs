//! `spec`, `sample-case` and `watch`, as v0's users run them.

use crate::world::World;

#[test]
fn spec_and_the_sample_are_constant_json_and_need_no_bus() {
    let world = World::new();
    for command in ["spec", "sample-case"] {
        assert_eq!(world.ok(command), world.ok(&format!("{command} --format text")));
    }
    assert_eq!(world.ok("spec")["version"], "0.3.0");
    assert!(!world.path(".hivebus").exists());
}
