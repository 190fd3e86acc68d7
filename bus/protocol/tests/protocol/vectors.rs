//! Signing matches the Go implementation byte for byte, on vectors that Go generated.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hivebus_protocol::{Digest, Envelope, PublicKey, SecretKey, Signature, json};
use serde::Deserialize;

#[derive(Deserialize)]
struct Vectors {
    envelopes: Vec<EnvelopeVector>,
    api_keys: Vec<ApiKeyVector>,
}

#[derive(Deserialize)]
struct EnvelopeVector {
    name: String,
    error: Option<String>,
    seed: String,
    public_key: PublicKey,
    wire: String,
    wire_is_canonical: bool,
    signed_bytes: String,
    signed_sha256: Digest,
    signature: String,
}

#[derive(Deserialize)]
struct ApiKeyVector {
    name: String,
    seed: String,
    public_key: PublicKey,
    token: String,
    signed_bytes: String,
}

fn vectors() -> Vectors {
    serde_json::from_str(include_str!("../signing-vectors.json")).unwrap()
}

#[test]
fn every_envelope_gives_gos_bytes_signature_and_verdict() {
    let vectors = vectors().envelopes;
    assert_eq!(vectors.len(), 30);
    for vector in vectors {
        let name = &vector.name;
        let envelope = Envelope::decode(&vector.wire).unwrap();
        assert_eq!(envelope.signed_bytes(), vector.signed_bytes, "{name}");
        assert_eq!(Digest::of(vector.signed_bytes.as_bytes()), vector.signed_sha256, "{name}");
        assert_eq!(json::compact(&envelope) == vector.wire, vector.wire_is_canonical, "{name}");

        let verdict = envelope.clone().verify(&vector.public_key.verifier().unwrap());
        if let Some(want) = vector.error {
            let got = verdict.unwrap_err().to_string();
            assert!(got.starts_with(&want), "{name}: {got}");
            continue;
        }
        let signed = envelope.clone().sign(&vector.seed.parse().unwrap()).unwrap();
        assert_eq!(signed.security.signature, vector.signature, "{name}");
        assert_eq!(signed.text().text(), json::compact(&envelope), "{name}");
        assert_eq!(verdict.unwrap().text(), signed.text(), "{name}");
    }
}

#[test]
fn every_api_key_is_signed_over_its_claims_as_sent() {
    let vectors = vectors().api_keys;
    assert_eq!(vectors.len(), 8);
    for ApiKeyVector { name, seed, public_key, token, signed_bytes } in vectors {
        let [_, claims, signature] = token.split('.').collect::<Vec<_>>()[..] else {
            panic!("{name}")
        };
        let claims = URL_SAFE_NO_PAD.decode(claims).unwrap();
        let signature = <[u8; 64]>::try_from(URL_SAFE_NO_PAD.decode(signature).unwrap()).unwrap();
        let (signature, ours) = (Signature::from(signature), name != "other_issuer");
        assert_eq!(claims, signed_bytes.as_bytes(), "{name}");
        assert_eq!(
            public_key.verifier().unwrap().signed_bytes(&claims, &signature),
            ours,
            "{name}"
        );
        assert_eq!(
            seed.parse::<SecretKey>().unwrap().sign_bytes(&claims) == signature,
            ours,
            "{name}"
        );
    }
}
