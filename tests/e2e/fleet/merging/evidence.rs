//! Checking merges from a fresh clone, on a machine that knows only the operator's public key.

use serde_json::json;

use super::{agentless, text_of};
use crate::fleet::rig::Rig;
use crate::world::World;

#[test]
fn a_fresh_clone_shows_which_commits_landed_with_proof() {
    let mut rig = Rig::up(&agentless(""));
    let begun = rig.tip();
    rig.commit("notes/first.md", "one");
    let first = rig.propose("notes/a.md", "two");
    rig.run(&format!("evidence export {first}")).fails("has no evidence");
    let proven = text_of(&rig.ok(&format!("approve {first} --wait"))["landed"]);
    rig.git("app", "commit -q --allow-empty -m 'Slip one in'");
    let slipped = rig.tip();
    rig.git("dev", "pull -q --no-rebase --no-edit origin main");
    let second = rig.propose("notes/b.md", "three");
    assert_ne!(first, second);
    rig.ok(&format!("approve {second} --wait"));
    rig.ok(&format!("evidence export {first} proof.jsonl"));
    rig.run(&format!("evidence export {first} proof.jsonl")).fails("cannot write");
    let (seal, intent) = ("evidence.jsonl", "forge.intent");
    let stored = rig.events("artifact.stored").iter().filter(|it| it["name"] == seal).count();
    assert_eq!((stored, rig.events(intent).len()), (2, 2));
    let operator = text_of(&rig.events("bus.charter")[0]["operator"]);
    let stranger = text_of(&rig.events("bus.charter")[0]["bus_key"]);
    rig.stop();

    let far = World::new();
    far.git(".", &format!("clone -q '{}' copy", rig.path("app").display()));
    let verify =
        |what: &str| far.run(&format!("evidence verify --repo copy --operator {operator} {what}"));
    far.run("evidence verify --repo copy").fails("--operator KEY");
    verify("nowhere").fails("is no file, and no commit or range");
    let advice = verify("--format text").exits(3).stdout;
    far.git("copy", advice.split("`git ").nth(1).unwrap().split('`').next().unwrap());
    let result = verify(&proven).success().json()["results"][0].take();
    assert_eq!(result["detail"]["proposed"]["subject"]["change"], *first);
    assert_eq!(verify(&format!("{begun}..main")).exits(3).json()["unproven"], json!([slipped]));
    assert!(
        far.run(&format!("evidence verify --repo copy --operator {stranger}"))
            .exits(3)
            .stdout
            .contains("another operator")
    );

    // It has the same tree as the commit whose note it gets.
    far.git("copy", &format!("notes --ref hivebus copy {proven} {slipped}"));
    assert!(verify(&slipped).exits(3).stdout.contains("proof of another commit"));

    // A sound bundle in a file with a commit's name is not that commit's proof.
    far.write(&slipped, std::fs::read(rig.path("proof.jsonl")).unwrap());
    verify(&slipped).exits(3);
    verify(&format!("./{slipped}")).success();

    // All that this clone has of the range is proven.
    far.git(".", &format!("clone -q --depth 1 'file://{}' thin", rig.path("app").display()));
    far.git("thin", &format!("fetch -q --depth 1 origin {begun}"));
    far.git("thin", "fetch -q origin refs/notes/hivebus:refs/notes/hivebus");
    let thin = format!("evidence verify --repo thin --operator={operator}");
    far.run(&format!("{thin} main")).success();
    assert!(far.run(&format!("{thin} {begun}..main")).exits(3).stdout.contains("--unshallow"));

    let mut bundle = std::fs::read(rig.path("proof.jsonl")).unwrap();
    assert_eq!(
        far.git("copy", &format!("notes --ref hivebus show {proven}")).as_bytes(),
        bundle.trim_ascii_end()
    );
    far.write("twice.jsonl", bundle.repeat(2));
    assert_eq!(verify("twice.jsonl").success().json()["results"].as_array().unwrap().len(), 2);
    let middle = bundle.len() / 2;
    bundle[middle] ^= 1;
    far.write("changed.jsonl", bundle);
    assert!(verify("changed.jsonl").exits(3).stdout.contains("damaged"));
    assert!(!far.home().database().exists());
}
