//! Hands the target that `HIVEBUS_FUZZ_TARGET` names to libFuzzer.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs, process};

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

use crate::targets::{ALL, Target};
use crate::{mutate, support};

/// How much one change may lengthen a word.
const GROWTH_BYTES: usize = 16;

static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let wanted = env::var("HIVEBUS_FUZZ_TARGET").unwrap_or_default();
    ALL.iter().find(|target| target.name == wanted).unwrap_or_else(|| {
        if !wanted.is_empty() {
            eprintln!("there is no target {wanted:?}; choose from:");
        }
        println!("{}", Vec::from_iter(ALL.iter().map(|target| target.name)).join(" "));
        process::exit((!wanted.is_empty()).into())
    })
});

fuzz_target!(init: sow(), |input: &[u8]| {
    (CHOSEN.check)(input);
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut dice = fastrand::Rng::with_seed(seed.into());
    if dice.u8(..3) == 0 {
        return fuzzer_mutate(data, size, max_size);
    }
    let changed = mutate::one_word(&data[..size], &mut dice, |word| {
        let (before, room) = (word.len(), word.len() + GROWTH_BYTES);
        word.resize(room, 0);
        let after = fuzzer_mutate(word, before, room);
        word.truncate(after);
    });
    let size = changed.len().min(max_size);
    data[..size].copy_from_slice(&changed[..size]);
    size
});

/// Adds the target's seeds to its corpus.
fn sow() {
    support::home();
    let seeds = (CHOSEN.seeds)();
    let corpus = PathBuf::from(env::var_os("HIVEBUS_FUZZ_CORPUS").unwrap());
    fs::create_dir_all(&corpus).unwrap();
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
}
