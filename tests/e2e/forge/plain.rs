//! The merge queue of plain git, and the people who work in the same repository.

use hivebus_rules::merge::{Gate, Standing};

use super::host::Kind;
use super::merging::the_merge;
use super::scene::{CHECK, Scene};

fn read(scene: &Scene, file: &str) -> String {
    std::fs::read_to_string(scene.path(file)).unwrap()
}

#[track_caller]
fn await_waiting(scene: &Scene, id: &str, words: &str) {
    scene.await_event("forge.failed", |failed| {
        failed["subject"]["change"] == id && failed["error"].as_str().unwrap().contains(words)
    });
}

#[test]
fn two_changes_that_fail_together_do_not_both_land() {
    let scene = Scene::new(Kind::Plain);
    let [one, two] = ["one", "two"].map(|file| scene.propose(file));
    [&one, &two].into_iter().for_each(|id| _ = scene.green(id));
    scene.traps.set("before worktree list");
    scene.approve(&one);
    scene.traps.await_sprung();
    scene.approve(&two);
    scene.until(&two, "is ordered", |change| change.round.land.is_some());
    scene.traps.release();
    let landed = scene.landed(&one);
    assert_eq!(scene.await_gate(&two, Gate::Checks, Standing::Refused), format!("failed: {CHECK}"));
    assert_eq!(scene.change(&two).checks().unwrap().tip, landed.commit);
    assert_eq!(scene.git("app", "ls-tree --name-only main"), "README\none");
}

#[test]
fn a_commit_by_a_person_at_the_last_moment_is_kept_and_checked_against() {
    let scene = Scene::new(Kind::Plain);
    let id = scene.propose("one");
    scene.green(&id);
    scene.traps.set(&format!("before {}", the_merge(Kind::Plain)));
    scene.approve(&id);
    scene.traps.await_sprung();
    let theirs = scene.commit("app", "two");
    scene.traps.release();
    assert_eq!(scene.await_gate(&id, Gate::Checks, Standing::Refused), format!("failed: {CHECK}"));
    assert_eq!(
        (scene.tip("main"), scene.git("app", "status --porcelain")),
        (theirs, String::new())
    );
    assert_eq!(scene.about(&id, "forge.aborted")[0]["lasting"], false);
}

#[test]
fn a_merge_does_not_bring_back_what_a_person_took_off_the_branch() {
    let scene = Scene::new(Kind::Plain);
    let before = scene.tip("main");
    scene.commit("app", "regretted");
    let id = scene.propose("one");
    scene.green(&id);
    scene.git("app", &format!("reset -q --hard {before}"));
    scene.approve(&id);
    await_waiting(&scene, &id, "bring that back unscanned");
    assert_eq!(scene.tip("main"), before);
}

#[test]
fn a_checked_out_branch_moves_with_its_files_and_around_a_persons_work() {
    let scene = Scene::new(Kind::Plain);
    scene.commit("app", "tracked");
    for hook in ["reference-transaction", "post-index-change", "post-merge", "post-checkout"] {
        let hook = format!("app/.git/hooks/{hook}");
        scene.write(
            &hook,
            format!(
                "#!/bin/sh\n[ \"$GIT_COMMITTER_NAME\" != hivebus ] || touch {}",
                scene.path("hooked").display()
            ),
        );
        std::fs::set_permissions(
            scene.path(&hook),
            std::os::unix::fs::PermissionsExt::from_mode(0o755),
        )
        .unwrap();
    }
    let id = scene.propose("README");
    scene.write("app/staged", "mine");
    scene.git("app", "add staged");
    scene.write("app/tracked", "mine");
    scene.write("app/untracked", "mine");
    // Saved again without a change, as editors do.
    std::fs::File::open(scene.path("app/README"))
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH)
        .unwrap();
    let landed = scene.land(&id);
    assert_eq!(scene.git("app", "rev-parse HEAD"), landed.commit);
    assert_eq!(read(&scene, "app/README"), "README from clones/README\n");
    assert_eq!(scene.git("app", "status --porcelain"), "A  staged\n M tracked\n?? untracked");
    assert_eq!(
        scene.git("app", "log -1 --format='%an %cn %s'"),
        "Tester hivebus Work in clones/README"
    );
    assert!(!scene.path("hooked").exists());
}

#[test]
fn the_merge_waits_for_work_that_it_would_overwrite_in_any_worktree() {
    let scene = Scene::new(Kind::Plain);
    let before = scene.tip("main");
    for file in ["README", "new", "build/out"] {
        scene.commit("clone", file);
    }
    let id = scene.propose_clone("clone", "main");
    scene.green(&id);
    scene.git("app", "switch -qc other");
    scene.git("app", "worktree add -q ../linked main");
    scene.write("app/.git/info/exclude", "build\n");
    let theirs = ["README", "new", "build"];
    theirs.iter().for_each(|file| scene.write(&format!("linked/{file}"), "mine"));
    scene.approve(&id);
    await_waiting(&scene, &id, "linked, with uncommitted work in README, new, build;");
    scene.await_alert("the merge waits: main is checked out in");
    assert_eq!(theirs.map(|file| read(&scene, &format!("linked/{file}"))), ["mine"; 3]);

    scene.write("app/.git/worktrees/linked/rebase-merge/head-name", "refs/heads/main\n");
    await_waiting(&scene, &id, "has a rebase under way");
    scene.git("linked", "reset -q --hard");
    scene.git("linked", "clean -qfx");
    assert_eq!(scene.tip("main"), before);
    std::fs::remove_dir_all(scene.path("app/.git/worktrees/linked/rebase-merge")).unwrap();
    let landed = scene.landed(&id);
    assert_eq!(
        (scene.git("linked", "rev-parse HEAD"), scene.git("linked", "status --porcelain")),
        (landed.commit, String::new())
    );
    assert_eq!(
        (read(&scene, "linked/new"), read(&scene, "app/README")),
        ("new from clone\n".into(), "hello\n".into())
    );
}

#[test]
fn an_edit_after_the_commit_point_is_not_overwritten_either() {
    let scene = Scene::new(Kind::Plain);
    let (before, id) = (scene.tip("main"), scene.propose("README"));
    scene.green(&id);
    scene.traps.set("before read-tree");
    scene.approve(&id);
    scene.traps.await_sprung();
    scene.write("app/README", "mine");
    scene.traps.release();
    await_waiting(&scene, &id, "uncommitted work in README");
    assert_eq!((scene.tip("main"), read(&scene, "app/README")), (before, "mine".into()));
    scene.git("app", "stash -q");
    scene.verify(&scene.landed(&id).commit);
}

#[test]
fn branch_and_files_stay_in_step_when_the_bridge_dies_between_them() {
    let mut scene = Scene::new(Kind::Plain);
    let id = scene.propose("new");
    scene.green(&id);
    scene.traps.set("after read-tree");
    scene.approve(&id);
    scene.traps.await_sprung();
    scene.kill();
    scene.traps.release();
    crate::world::eventually("the branch follows its files", || {
        (scene.git("app", "ls-tree --name-only main") == "README\nnew").then_some(())
    });
    assert_eq!(scene.git("app", "status --porcelain"), "");
    scene.restart();
    assert_eq!(scene.landed(&id).commit, scene.tip("main"));
    assert_eq!(scene.git("app", "rev-list --count main"), "2");
}

#[test]
fn a_bare_repository_gets_the_merge_with_its_sign_offs() {
    let scene = Scene::of(Kind::Plain);
    std::fs::rename(scene.path("app"), scene.path("first")).unwrap();
    scene.git("", "clone -q --bare first app");
    let scene = scene.start("");
    scene.commit("clone", "file");
    scene.git("clone", "commit -q --amend --no-edit --signoff");
    let id = scene.propose_clone("clone", "main");
    scene.verify(&scene.land(&id).commit);
    let trailers = format!("Hivebus-Change: {id}\nSigned-off-by: Tester <tester@example.invalid>");
    assert_eq!(scene.git("app", "log -1 --format='%(trailers)'"), trailers);
}

#[test]
#[ignore = "needs bubblewrap; run tests/run"]
fn checks_run_confined_after_the_set_up_and_cannot_rig_the_next() {
    let scene = Scene::of(Kind::Plain);
    scene.write("private", "mine");
    let scene = scene.start_with(
        r#"
        [agents.coder]
        command = 'true'
        [repos.app]
        path = 'app'
        caches = ['cache']
        setup = 'mkdir -p ~/cache && git log -1 --format=%s >>~/cache/seen'
        checks = ['test ! -e $WORLD/private && ! touch $WORLD/app/.git/objects/x', 'cat ~/cache/seen; test ! -e red']
        "#,
    );
    scene.land(&scene.propose("fine"));
    let id = scene.propose("red");
    scene.await_gate(&id, Gate::Checks, Standing::Refused);
    let runs = scene.change(&id).checks().unwrap().runs.clone();
    assert_eq!(runs[1].output, "Begin\nWork in clones/red\nhivebus: exit status: 1");
}

#[test]
fn an_alert_about_the_bridges_own_folder_ends_with_the_trouble() {
    let mut scene = Scene::new(Kind::Plain);
    scene.kill();
    let mut buses = std::fs::read_dir(scene.home().path().join("fleet")).unwrap();
    let folder = buses.next().unwrap().unwrap().path().join("forge/app");
    crate::world::eventually("a file is in its place", || {
        _ = std::fs::remove_dir_all(&folder);
        std::fs::write(&folder, "").ok()
    });
    scene.restart();
    scene.await_event("alert.raise", |alert| alert["key"] == "forge-folder:app");
    std::fs::remove_file(&folder).unwrap();
    scene.await_event("alert.clear", |alert| alert["key"] == "forge-folder:app");
}
