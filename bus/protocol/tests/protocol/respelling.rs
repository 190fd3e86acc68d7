//! A signature survives every spelling of its envelope, and no change to what the envelope says.

use hivebus_protocol::{Envelope, Json, Signed, Verified};
use serde_json::Value;

use crate::support::{envelope, key};

const SEEDS: std::ops::Range<u64> = 0..200;

const LETTERS: &str = "aZ0 \"\\/<>&'\n\t\0\u{1f}\u{7f}é\u{2028}\u{2029}\u{fffd}😀";

/// Payload tokens that parsing and printing would change.
const TOKENS: [&str; 8] = [
    "1.0",
    "1e3",
    "-0",
    "123456789012345678901234567890",
    r#""\/ \u00E9 \ud800""#,
    r#""\u003ca\u003e \u0026 \" \\""#,
    r#"{"b":1,"a":2,"b":3}"#,
    "null",
];

/// A linear congruential generator, so that a seed means the same everywhere.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    fn text(&mut self) -> String {
        let letters: Vec<_> = LETTERS.chars().collect();
        (0..self.below(8)).map(|_| self.pick(&letters)).chain(['x']).collect()
    }

    fn space(&mut self) -> &'static str {
        self.pick(&["", "", " ", "\t", "\r\n"])
    }

    /// A signed envelope, and another spelling of its payload.
    fn signed(&mut self) -> (Signed, String) {
        let tokens: Vec<_> = (0..self.below(5)).map(|_| self.pick(&TOKENS)).collect();
        let payload = Json::new(format!("[{}]", tokens.join(","))).unwrap();
        let mut envelope = envelope(payload).to([self.text()]).with_id(self.text());
        (envelope.from, envelope.thread_id) = (self.text(), self.text());
        (envelope.trace.correlation_id, envelope.security.nonce) = (self.text(), self.text());
        envelope.trace.model = self.text();
        let loose = tokens.join(&format!("{},{}", self.space(), self.space()));
        let loose = loose.replace(r"\u003c", "<").replace(r"\u0026", "&");
        (envelope.sign(&key()).unwrap(), format!("[{}{loose}]", self.space()))
    }

    fn spell(&mut self, value: &Value, payload: &str) -> String {
        match value {
            Value::Object(members) => {
                let mut spelled = vec![r#""unknown":[{}]"#.to_owned(), r#""scope":null"#.into()];
                for (name, value) in members {
                    let value = match name.as_str() {
                        "payload" => payload.into(),
                        "sent_at" => value.to_string().replace('Z', self.pick(&ZONES)),
                        _ => self.spell(value, payload),
                    };
                    let name = self.pick(&[name, &name.to_uppercase()]).clone();
                    let member = format!("\"{name}\"{}:{}{value}", self.space(), self.space());
                    spelled.insert(self.below(spelled.len() + 1), member);
                }
                format!("{{{}}}", spelled.join(","))
            }
            Value::String(text) if self.below(2) == 0 => {
                let escapes = text.encode_utf16().map(|unit| format!("\\u{unit:04X}"));
                format!("\"{}\"", escapes.collect::<String>())
            }
            other => other.to_string(),
        }
    }
}

const ZONES: [&str; 4] = ["Z", "+00:00", ".000-00:00", ",0Z"];

fn verify(text: &str) -> Option<Verified> {
    Verified::from_text(text, &key().public().verifier().unwrap()).ok()
}

#[test]
fn every_spelling_verifies_and_gives_the_same_canonical_text() {
    for seed in SEEDS {
        let mut dice = Dice(seed);
        let (signed, payload) = dice.signed();
        let fields = Envelope { payload: Json::default(), ..Envelope::clone(&signed) };
        let text = dice.spell(&serde_json::to_value(fields).unwrap(), &payload);
        let verified = verify(&text).unwrap_or_else(|| panic!("seed {seed}: {text}"));
        assert_eq!(verified.text(), signed.text(), "seed {seed}");
    }
}

#[test]
fn a_changed_character_is_refused_unless_it_only_changes_the_spelling() {
    for seed in SEEDS {
        let mut dice = Dice(seed);
        let (signed, _) = dice.signed();
        for _ in 0..5 {
            let mut text: Vec<_> = signed.text().text().chars().collect();
            let at = dice.below(text.len());
            text[at] = dice.pick(&['a', 'A', '1', ' ', '"', '\\', '{', ']', 'é']);
            if let Some(verified) = verify(&text.into_iter().collect::<String>()) {
                assert_eq!(verified.text(), signed.text(), "seed {seed}");
            }
        }
    }
}
