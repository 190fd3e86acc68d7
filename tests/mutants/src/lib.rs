//! Seeded histories and damaged inputs, for tests of what no public call reaches.

#![allow(clippy::unwrap_used, reason = "a panic is how a test reports")]

#[path = "../../fuzz/src/mutate.rs"]
mod mutate;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use fastrand::Rng;

/// Enough to damage each word of an input in many ways, and few enough for a debug build.
const MUTANTS: u64 = 3000;

/// Runs `test` with each of `count` seeds, and names the one that it fails on.
pub fn seeds(count: u64, mut test: impl FnMut(&mut Rng)) {
    for seed in 0..count {
        explained(|| test(&mut Rng::with_seed(seed)), || format!("seed {seed}"));
    }
}

/// Gives `check` the `valid` inputs, and then mutants of them.
///
/// `check` says whether the input was taken. All valid ones must be, and some mutants must not.
pub fn mutants(valid: &[impl AsRef<[u8]>], mut check: impl FnMut(&[u8], &mut Rng) -> bool) {
    let shown = |input: &[u8]| format!("input {}", input.escape_ascii());
    for input in valid.iter().map(AsRef::as_ref) {
        assert!(check(input, &mut Rng::with_seed(0)), "refused the valid {}", shown(input));
    }
    let mut refused = false;
    seeds(MUTANTS, |dice| {
        let mut input = dice.choice(valid).unwrap().as_ref().to_vec();
        for _ in 0..dice.u8(1..=2) {
            input = damaged(&input, dice);
        }
        explained(|| refused |= !check(&input, dice), || shown(&input));
    });
    assert!(refused, "every mutant was taken");
}

/// `input` with one word or line changed as the fuzzer would, or a bit flipped, or a part cut out.
fn damaged(input: &[u8], dice: &mut Rng) -> Vec<u8> {
    let (mut bytes, at) = (input.to_vec(), dice.usize(..=input.len()));
    match dice.u8(..6) {
        0 => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1 << dice.u8(..8)),
        1 => _ = bytes.drain(at..dice.usize(at..=input.len())),
        _ => return mutate::one_word(input, dice, |word| word.reverse()),
    }
    bytes
}

fn explained(test: impl FnOnce(), cause: impl FnOnce() -> String) {
    if let Err(panic) = catch_unwind(AssertUnwindSafe(test)) {
        eprintln!("failed on {}", cause());
        resume_unwind(panic);
    }
}
