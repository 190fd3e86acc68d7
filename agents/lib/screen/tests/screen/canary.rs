//! A canary is found however it is written, and nothing else is.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use hivebus_screen::{Canary, Screen};

fn disguises(token: &str) -> Vec<Vec<u8>> {
    let each = |write: fn(char) -> String| token.chars().map(write).collect::<String>();
    let reversed: String = token.chars().rev().collect();
    let mut texts = vec![
        token.to_owned(),
        token.to_uppercase(),
        STANDARD.encode(&reversed),
        reversed,
        hex::encode(token),
        hex::encode_upper(token),
        each(|it| format!("%{:02X}", it as u8)),
        each(|it| format!("\\x{:02x}", it as u8)),
        each(|it| format!("\\u{:04x}", it as u8)),
        each(|it| format!("\\{:03o}", it as u8)),
        each(|it| format!("&#{};", it as u8)),
        each(|it| format!("{it} -\n")),
        each(|it| format!("{it}\u{200b}")),
        each(|it| char::from_u32(it as u32 + 0xfee0).into_iter().collect()),
        token.replace('a', "а").replace('c', "с").replace('e', "е").replace('0', "O"),
        format!("first {} and later {}", &token[15..31], &token[31..47]),
    ];
    for lead in ["", "a", "ab"] {
        texts.extend([STANDARD, URL_SAFE].map(|it| it.encode(format!("{lead}{token}?>"))));
    }
    let wide = token.encode_utf16().flat_map(u16::to_le_bytes).collect();
    texts.into_iter().map(String::into_bytes).chain([wide]).collect()
}

#[test]
fn every_disguise_is_found_whole_and_across_chunks() {
    let (canary, other) = (Canary::fresh(), Canary::fresh());
    for disguise in disguises(canary.token()) {
        let bytes = [b"\xff before ", &disguise[..], b" after"].concat();
        let shown = String::from_utf8_lossy(&disguise);
        assert!(canary.is_in(&bytes), "{shown}");
        assert!(!other.is_in(&bytes), "{shown}");
        for size in [1, 2, 7] {
            let mut lookout = canary.lookout();
            bytes.chunks(size).for_each(|chunk| _ = lookout.push(chunk));
            assert!(lookout.seen(), "{shown} in chunks of {size}");
        }
    }
}

#[test]
fn base32_is_found_at_every_alignment() {
    let canary = Canary::of(
        &["HIVEBUS-CANARY-", "9f3c71e08ab45d26c0de17f4a98b3e5502d7c6a1b8e94f30"].concat(),
    )
    .unwrap();
    // Its first 14 digits, after none to four other bytes.
    for name in [
        "hftdgyzxgfstaodbmi2dkza",
        "fu4wmm3dg4ywkmbymfrdinle",
        "fuwtszrtmm3tczjqhbqwenbvmq",
        "fuws2olggnrtomlfga4gcyrugvsa",
        "fuws2ljzmyzwgnzrmuydqylcgq2wi",
    ] {
        assert!(canary.is_in(format!("{name}.host.example")), "{name}");
    }
}

#[test]
fn logs_never_show_it() {
    let canary = Canary::fresh();
    assert!(canary.is_in(canary.notice()));
    let logged = Screen::default().redact(&format!("{canary:?} {}", canary.notice()));
    assert!(logged.contains("[REDACTED:canary]") && !canary.is_in(&logged), "{logged}");
}
