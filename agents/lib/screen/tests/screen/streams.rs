//! Chunks, encodings, binary files and awkward input.

use hivebus_screen::{Screen, Tally};

use crate::{key_block, mixed};

fn streamed(input: &[u8], chunk: usize) -> (Vec<u8>, Tally) {
    let (mut redactor, mut clean) = (Screen::default().redactor(), Vec::new());
    input.chunks(chunk).for_each(|chunk| redactor.push(chunk, &mut clean));
    let tally = redactor.finish(&mut clean);
    (clean, tally)
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

#[test]
fn a_secret_is_found_across_every_border() {
    let (begin, lines, end) = key_block("PRIVATE KEY");
    let (token, password, key) = (format!("ghp_{}", mixed(36)), mixed(14), lines.join("\n"));
    let record = |[a, b, c]: [&str; 3]| format!("{a} --password {b}\n{begin}\n{c}\n{end}\n");
    let dirty = record([&token, &password, &key]);
    let clean =
        record(["[REDACTED:github-token]", "[REDACTED:password]", "[REDACTED:private-key]"]);
    // The redactor's own first border moves through the whole record.
    let after = " ".repeat(140 << 10);
    for shift in 0..dirty.len() {
        let before = " ".repeat((256 << 10) - shift);
        let (output, _) = streamed([&before[..], &dirty, &after].concat().as_bytes(), 1 << 16);
        assert!(output == [&before[..], &clean, &after].concat().as_bytes(), "at {shift}");
    }
    for chunk in [1, 4099, usize::MAX] {
        let (output, tally) = streamed(dirty.repeat(2500).as_bytes(), chunk);
        assert!(output == clean.repeat(2500).as_bytes(), "in chunks of {chunk}");
        assert_eq!(tally.to_string(), "2500 github-token, 2500 password, 2500 private-key");
    }
}

#[test]
fn utf16_stays_utf16_with_or_without_its_mark() {
    let (token, password) = (format!("ghp_{}", mixed(36)), format!("{}é9", mixed(8)));
    let line = |token: &str, password: &str| format!("日本語{token}\r\nPASSWORD={password}\r\n");
    let masked = line(&format!("{:*<40}", "[REDACTED:github-token]"), &"*".repeat(10));
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        // The last is a UTF-8 log to which PowerShell appended.
        for start in [utf16("\u{feff}", order), Vec::new(), b"odd".to_vec()] {
            let file = |line: &str| [start.clone(), utf16(&line.repeat(7000), order)].concat();
            let (output, tally) = streamed(&file(&line(&token, &password)), 4097);
            assert!(output == file(&masked));
            assert_eq!(tally.total(), 14_000);
        }
    }
}

#[test]
fn a_binary_file_keeps_its_length_and_all_else() {
    let mut noise = vec![0; 1 << 20];
    fastrand::Rng::with_seed(1).fill(&mut noise[1..]);
    let file = |middle: &str| [&noise[..], b"\0", middle.as_bytes(), b"\0", &noise].concat();
    let (output, tally) = streamed(&file(&format!("npm_{}", mixed(36))), 1 << 16);
    assert!(output == file(&format!("{:*<40}", "[REDACTED:npm-token]")));
    assert_eq!(tally.total(), 1);
}

#[test]
fn any_jumble_of_keywords_streams_as_it_reads_whole() {
    let (begin, _, end) = key_block("PRIVATE KEY");
    let long = mixed(40);
    let pieces = "password|TOKEN|=|: |\"|\\|'|://|@|eyJ|.|-|sk-|ghs_| |\n|é|cookie|bearer |--|/|;";
    let pieces: Vec<_> = pieces.split('|').chain([&begin[..], &end, &long]).collect();
    let mut random = fastrand::Rng::with_seed(2);
    let mut jumble = |count| (0..count).flat_map(|_| random.choice(&pieces)).copied().collect();
    let mut texts: Vec<String> = (0..5000).map(|index| jumble(index % 12)).collect();
    texts.push(jumble(200_000));
    for text in texts {
        let mut expected = text.clone();
        for finding in Screen::default().find(&text).into_iter().rev() {
            expected.replace_range(finding.range, &format!("[REDACTED:{}]", finding.kind));
        }
        assert!(streamed(text.as_bytes(), 1000).0 == expected.as_bytes(), "{text:.200}");
    }
}
