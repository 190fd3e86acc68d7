//! Odd repositories, through the real command and compared with git itself.

use serde_json::Value;

use super::support::{answering, ask, card, files, refusal};
use crate::world::{Running, World};

/// The card for `dir`, whose head, branch and state must be what git says.
#[track_caller]
fn observed(world: &World, dir: &str) -> Value {
    let _answerer = world.answerer("me/app", dir);
    let card = card(ask(world, &format!("--repo '{dir}' --require-binding git_dir_inode")));
    let branch = world.git(dir, "branch --show-current");
    assert_eq!(card["branch"], if branch.is_empty() { "HEAD" } else { &branch }, "{dir}");
    let head = world.git(dir, "rev-list -1 --ignore-missing HEAD --");
    assert_eq!(card["git_head_sha"], head, "{dir}");
    assert_eq!(card["dirty"], !world.git(dir, "status --porcelain").is_empty(), "{dir}");
    card
}

#[test]
fn a_repository_with_no_commit_yet() {
    let world = World::new();
    world.git("", "init -q 'new app'");
    assert_eq!(observed(&world, "new app")["unborn"], true);
}

#[test]
fn a_linked_worktree_in_the_middle_of_a_rebase() {
    let world = World::new();
    world.repo("app");
    world.git("app", "worktree add -q ../work");
    for dir in ["app", "work"] {
        world.write(&format!("{dir}/README"), dir);
        world.git(dir, "commit -qam Change");
    }
    let rebase = "-C work -c user.name=T -c user.email=t@example.invalid rebase main";
    Running::start(&mut world.program("git", rebase)).finish().exits(1);
    let card = observed(&world, "work");
    assert_eq!([&card["operation"], &card["worktree_role"]], ["rebase", "linked_worktree"]);
}

#[test]
fn a_submodule_and_the_repository_that_holds_it() {
    let world = World::new();
    world.repo("app");
    world.repo("lib");
    world.git("app", "-c protocol.file.allow=always submodule add -q ../lib lib");
    world.git("app", "commit -qm Add");
    world.write("app/lib/README", "changed");
    for dir in ["app", "app/lib"] {
        assert_eq!(observed(&world, dir)["dirty"], true);
    }
}

#[test]
fn a_sparse_shallow_clone_with_ignored_files_and_crlf() {
    let world = World::new();
    world.write("origin/.gitattributes", "* text eol=crlf\n");
    world.write("origin/.gitignore", "*.log\n");
    world.write("origin/left/out", "text\n");
    world.repo("origin");
    world.git("origin", "commit -q --allow-empty -m Second");
    let url = format!("file://{}", world.path("origin").display());
    world.git("", &format!("clone -q --depth 1 --sparse '{url}' app"));
    world.write("app/build.log", "");
    world.write("app/README", "hello\r\n");
    assert_eq!(observed(&world, "app")["dirty"], false);
}

#[test]
fn a_repository_of_sha_256_objects() {
    let world = World::new();
    world.git("", "init -q --object-format=sha256 app");
    world.repo("app");
    assert_eq!(observed(&world, "app")["git_head_sha"].as_str().unwrap().len(), 64);
}

/// macOS allows no such names.
#[cfg(target_os = "linux")]
#[test]
fn a_checkout_and_a_file_whose_names_are_not_utf_8() {
    use std::os::unix::ffi::OsStrExt;

    let (world, name) = (World::new(), std::ffi::OsStr::from_bytes(b"caf\xe9"));
    world.repo("plain");
    std::fs::write(world.path("plain").join(name), "").unwrap();
    std::fs::rename(world.path("plain"), world.path("").join(name)).unwrap();
    std::os::unix::fs::symlink(name, world.path("app")).unwrap();
    assert_eq!(observed(&world, "app")["dirty"], true);
}

#[test]
fn a_checkout_that_was_deleted_gets_a_refusal_not_its_last_state() {
    let (world, _answerer) = answering();
    card(ask(&world, ""));
    std::fs::remove_dir_all(world.path("app")).unwrap();
    assert_eq!(refusal(ask(&world, "")), "repo_status_unavailable");
}

#[test]
fn answering_writes_nothing_and_needs_no_lock() {
    let world = World::new();
    world.repo("app");
    // With a new time on unchanged content, `git status` would rewrite the index.
    let readme = std::fs::File::open(world.path("app/README")).unwrap();
    readme.set_modified(std::time::UNIX_EPOCH).unwrap();
    for locked in [false, true] {
        if locked {
            world.write("app/.git/index.lock", "");
        }
        let (before, _answerer) = (files(&world.path("app")), world.answerer("me/app", "app"));
        for kind in ["repo_status", "changed_files", "file_provenance --path README"] {
            assert_eq!(card(ask(&world, &format!("--repo app --type {kind}")))["dirty"], false);
        }
        assert!(files(&world.path("app")) == before, "the repository was changed");
    }
}
