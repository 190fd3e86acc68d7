//! A signature covers all that its signer said, and nothing that was said for another purpose.

use fastrand::Rng;
use hivebus_protocol::{Envelope, EnvelopeError, Json, Purpose, SecretKey, Time, Verified, json};

use crate::support::{envelope, key, noon};

const PURPOSES: [Purpose; 7] = [
    Purpose::Login,
    Purpose::Stop,
    Purpose::Charter,
    Purpose::Checkpoint,
    Purpose::Rotation,
    Purpose::Enrolment,
    Purpose::Packet,
];

/// Each changes one field of an envelope to the word, or otherwise, and leaves it valid.
const CHANGES: [fn(&mut Envelope, String); 22] = [
    |it, word| it.message_id = word,
    |it, word| it.thread_id = word,
    |it, word| it.from = word,
    |it, word| it.to.push(word),
    |it, _| it.visibility = other(&it.visibility, ["inband", "offband"]),
    |it, word| it.recipient = word,
    |it, _| it.kind = other(&it.kind, ["query", "a.b"]),
    |it, word| it.capability = word,
    |it, word| it.payload = Json::of(&word),
    |it, word| it.artifact_ids.push(word),
    |it, word| it.reply_to = word,
    |it, word| (it.reply_policy, it.reply_target) = ("reply_to_target".into(), word),
    |it, _| it.deadline = it.deadline.xor(Some(Time::MAX)),
    |it, _| it.sent_at = it.sent_at + std::time::Duration::from_nanos(1),
    |it, word| it.idempotency_key = word,
    |it, word| it.trace.correlation_id = word,
    |it, word| it.trace.span_id = word,
    |it, word| it.trace.model = word,
    |it, _| it.trace.verified ^= true,
    |it, _| it.trace.promotion_status = other(&it.trace.promotion_status, ["passed", "failed"]),
    |it, word| it.security.nonce = word,
    |it, _| it.security.scheme.push(' '),
];

fn other(present: &str, choices: [&str; 2]) -> String {
    choices[usize::from(present == choices[0])].into()
}

fn word(dice: &mut Rng) -> String {
    let letters = ['a', '"', '\\', '<', '\0', '\n', 'é', '\u{2028}', '😀'];
    let middle: String = (0..dice.u8(..6)).filter_map(|_| dice.choice(letters)).collect();
    format!("w{middle}{}", dice.u64(..))
}

#[test]
fn an_envelope_verifies_as_it_was_signed_and_with_no_field_changed() {
    for seed in 0..40 {
        let mut dice = Rng::with_seed(seed);
        let key = SecretKey::from_seed(&std::array::from_fn(|_| dice.u8(..)));
        let (verifier, mut plain) = (key.public().verifier().unwrap(), envelope(Json::default()));
        for _ in 0..dice.u8(..30) {
            dice.choice(CHANGES).unwrap()(&mut plain, word(&mut dice));
        }
        let signed = plain.sign(&key).unwrap();
        let verified = Verified::from_text(signed.text().text(), &verifier).unwrap();
        assert_eq!(json::compact(&**verified), signed.text().text(), "seed {seed}");
        assert_eq!(
            Envelope::clone(&verified).sign(&key).unwrap().text(),
            signed.text(),
            "seed {seed}"
        );

        let by_another = Envelope::clone(&signed).verify(&self::key().public().verifier().unwrap());
        assert_eq!(by_another.unwrap_err(), EnvelopeError::BadSignature, "seed {seed}");
        for (number, change) in CHANGES.iter().enumerate() {
            let mut changed = Envelope::clone(&signed);
            change(&mut changed, word(&mut dice));
            let refusal = Verified::from_text(&json::compact(&changed), &verifier).err();
            assert_eq!(refusal, Some(EnvelopeError::BadSignature), "seed {seed}, change {number}");
        }
    }
}

#[test]
fn a_signature_holds_for_one_purpose_and_one_division_of_its_parts() {
    let key = key();
    for seed in 0..100 {
        let mut dice = Rng::with_seed(seed);
        let bytes = Vec::from_iter((0..dice.u8(1..20)).map(|_| dice.u8(..2)));
        let (cut, own) = (dice.usize(..bytes.len()), dice.usize(..PURPOSES.len()));
        let parts = |cut| <[&[u8]; 2]>::from(bytes.split_at(cut));
        let signature = key.sign(PURPOSES[own], &parts(cut));
        let holds = |purpose, parts: &[&[u8]]| key.public().signed(purpose, parts, &signature);
        for (number, purpose) in PURPOSES.into_iter().enumerate() {
            assert_eq!(holds(purpose, &parts(cut)), number == own, "seed {seed}, {purpose:?}");
        }
        assert!(!holds(PURPOSES[own], &parts(cut + 1)), "seed {seed}");
        assert!(!holds(PURPOSES[own], &[&bytes]), "seed {seed}");
    }
}

#[test]
fn no_purpose_signs_an_envelope_and_no_envelope_a_purpose() {
    let (key, plain) = (key(), Envelope::untyped("me", "a.b", Json::default(), noon()));
    let signed = plain.sign(&key).unwrap();
    let (bytes, own) = (signed.signed_bytes(), signed.security.signature.parse().unwrap());
    for purpose in PURPOSES {
        assert!(!key.public().signed(purpose, &[bytes.as_bytes()], &own));
        let mut forged = Envelope::clone(&signed);
        forged.security.signature = key.sign(purpose, &[bytes.as_bytes()]).to_string();
        assert!(forged.verify(&key.public().verifier().unwrap()).is_err(), "{purpose:?}");
    }
}
