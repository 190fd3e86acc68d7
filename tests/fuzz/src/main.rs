//! Fuzzes the parsers that read bytes from outside. `tests/fuzz/run` builds and starts it.
//!
//! Without the `libfuzzer` feature it gives each target its seeds, and a few changes to each.

#![cfg_attr(feature = "libfuzzer", no_main)]
#![allow(clippy::unwrap_used, reason = "a panic is how a target reports")]

#[cfg(feature = "libfuzzer")]
mod engine;
mod mutate;
mod support;
mod targets;

#[cfg(not(feature = "libfuzzer"))]
fn main() {
    /// Enough to run every target's checks on bad input too, and few enough to be quick.
    const SEEDS_TRIED: usize = 12;

    support::home();
    let mut dice = fastrand::Rng::with_seed(1);
    for targets::Target { name, seeds, check } in targets::ALL {
        println!("{name}");
        let seeds = seeds();
        let tried: Vec<_> = seeds.iter().step_by(seeds.len().div_ceil(SEEDS_TRIED)).collect();
        let taken = tried.iter().filter_map(|seed| check(seed)).count();
        assert!(2 * taken > tried.len(), "{name} reads only {taken} of {} seeds", tried.len());
        for seed in tried {
            check(&mutate::one_word(seed, &mut dice, |word| word.reverse()));
        }
    }
}
