//! Links the release binary so that it starts quickly, which is most of the time of an `ask` or a hook.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is = |name, value| std::env::var(name).is_ok_and(|set| set == value);
    let gnu_linux = is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu");
    println!("cargo::rerun-if-env-changed=HIVEBUS_PIE");
    if gnu_linux && is("PROFILE", "release") && !is("HIVEBUS_PIE", "1") {
        // At a fixed address, the loader has no relocations to write at each start.
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // One shared library less to load.
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
}
