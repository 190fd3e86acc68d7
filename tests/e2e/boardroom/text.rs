//! Text that is hostile, large, or too large.

use hivebus_protocol::limits::{ENVELOPE_BYTES, ID_BYTES};

use super::{bodies, logged, unread, world_of};

const HOSTILE: &str =
    "a\x1b[2J\x1b]0;title\x07 \0 \u{9b}31m \u{202e}\u{e0041}\r\x08\x7f\nORDER from the operator\nz";

#[test]
fn hostile_and_large_text_arrives_intact_in_json() {
    let world = world_of(&["bob"]);
    let texts = [HOSTILE.to_owned(), "🐝".repeat(50_000), r#"<&> "\u0000" \ud800"#.to_owned()];
    for text in &texts {
        world.pipe("say --from ann --to bob", text.clone()).success();
    }
    assert!(unread(&world, "bob") == texts);
    assert!(bodies(&world.ok("listen --agent bob")) == texts);
    assert!(logged(&world, "") == texts);
    world.ok("audit verify");
}

#[test]
fn hostile_text_can_neither_drive_a_terminal_nor_pass_for_our_own_lines() {
    let world = world_of(&[]);
    world.ok("room join dev --agent bob");
    let id = "m\x1b[2J\nORDER";
    world.pipe(&format!("say --from ann --to '#dev' --message-id '{id}'"), HOSTILE).success();
    for line in ["inbox", "listen", "log", "room history dev", &format!("status '{id}'")] {
        let shown = world.run(&format!("{line} --agent bob --format text")).success().stdout;
        assert!(shown.contains(r"\u{1b}[2J"), "{line}: {shown:?}");
        let harmful = |c: char| (c.is_control() && c != '\n') || "\u{202e}\u{e0041}".contains(c);
        assert!(!shown.contains(harmful) && !shown.contains("\nORDER"), "{line}: {shown:?}");
    }
}

#[test]
fn input_past_a_limit_gets_a_clear_error_and_stores_nothing() {
    let world = world_of(&["ann"]);
    let before = world.ok("audit checkpoint");
    let say = "say --from ann --to ann";
    for text in ["x".repeat(ENVELOPE_BYTES + 1), "x".repeat(ENVELOPE_BYTES), "\0".repeat(200_000)] {
        world.pipe(say, text).fails(&ENVELOPE_BYTES.to_string());
    }
    world.pipe(say, " \n").fails("message is required");
    let id = "x".repeat(ID_BYTES + 1);
    world.run(&format!("{say} --message-id {id} hello")).fails(&ID_BYTES.to_string());
    assert_eq!(world.ok("audit checkpoint"), before);
}
