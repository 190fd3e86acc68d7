//! `conformance`.

use super::serve;
use super::tokens::mint;
use crate::world::World;

#[test]
fn an_export_passes_until_a_file_is_changed() {
    let world = World::new();
    world.ok("conformance export kit");
    for check in ["fixtures kit/fixtures", "vectors kit/signing-vectors.json"] {
        let report = world.ok(&format!("conformance {check}"));
        assert!(report["passed"].as_u64() > Some(20) && report["failed"] == 0, "{report:#}");
    }
    world.write("kit/fixtures/healthz.json", r#"{"status": 1}"#);
    let failed = world.run("conformance fixtures kit/fixtures --format text").exits(3);
    assert!(failed.stdout.contains("FAIL  healthz.json"), "{failed:?}");
    world.run("conformance export kit").fails("--force");
    world.ok("conformance export kit --force");
    world.ok("conformance fixtures kit/fixtures");
}

#[test]
fn our_server_passes_every_case() {
    let world = World::new();
    let (operator, worker) = (mint(&world, "ops"), mint(&world, "work --role worker"));
    let (_bus, url) = serve(&world, "");
    let check = format!("conformance server {url}");
    let report = world.ok(&format!("{check} --operator-token {operator} --worker-token {worker}"));
    assert_eq!((&report["failed"], &report["skipped"]), (&0.into(), &0.into()), "{report:#}");
    world.run(&check).fails("token");
    world.ok("audit verify");
}
