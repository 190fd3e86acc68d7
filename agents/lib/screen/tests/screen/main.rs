//! Every secret here is made at run time, so that no file looks as if it held one.

mod canary;
mod framing;
mod quiet;
mod rules;
mod secrets;
mod streams;

/// `length` characters from `alphabet`, the same for the same arguments.
fn made(alphabet: &str, length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(length as u64);
    (0..length).flat_map(|_| random.choice(alphabet.bytes())).map(char::from).collect()
}

fn mixed(length: usize) -> String {
    made("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", length)
}

fn hex(length: usize) -> String {
    made("0123456789abcdef", length)
}

/// The opening line, the lines and the closing line of a key.
fn key_block(label: &str) -> (String, Vec<String>, String) {
    let edge = |word| format!("-----{word} {label}-----");
    (edge("BEGIN"), [64, 65, 66, 11].map(mixed).into(), edge("END"))
}
