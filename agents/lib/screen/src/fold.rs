//! Text as a model reads it: without invisible characters, and with look-alikes as plain letters.

use std::borrow::Cow;
use std::sync::OnceLock;

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

/// `text` with each character folded.
pub(crate) fn fold(text: &str) -> Cow<'_, str> {
    if plain_prefix(text.as_bytes()) == text.len() {
        return Cow::Borrowed(text);
    }
    let (mut folded, mut rest) = (String::with_capacity(text.len()), text);
    while !rest.is_empty() {
        let (plain, other) = rest.split_at(plain_prefix(rest.as_bytes()));
        folded.push_str(plain);
        let mut letters = other.chars();
        // Text in another script has no long plain stretches to skip.
        letters.by_ref().take(STRETCH).filter_map(folded_char).for_each(|it| folded.push(it));
        rest = letters.as_str();
    }
    Cow::Owned(folded)
}

/// Turns offsets in `fold(text)` into offsets in `text`.
pub(crate) fn unfold<'a>(text: &str, offsets: impl Iterator<Item = &'a mut usize>) {
    let mut offsets = Vec::from_iter(offsets);
    offsets.sort_unstable();
    let (mut letters, mut folded) = (text.chars(), 0);
    for offset in offsets {
        while folded < *offset && !letters.as_str().is_empty() {
            let rest = letters.as_str();
            let plain = plain_prefix(&rest.as_bytes()[..rest.len().min(*offset - folded)]);
            (letters, folded) = (rest[plain..].chars(), folded + plain);
            // No character folds to more than four bytes, so these cannot pass the offset.
            let stretch = (*offset - folded).div_ceil(4).min(STRETCH);
            let read = letters.by_ref().take(stretch).filter_map(folded_char);
            folded += read.map(char::len_utf8).sum::<usize>();
        }
        *offset = text.len() - letters.as_str().len();
    }
}

/// What `letter` reads as, if anything.
#[inline]
pub(crate) fn folded_char(letter: char) -> Option<char> {
    static PAGES: [OnceLock<Box<[Option<char>; 256]>>; 0x200] = [const { OnceLock::new() }; _];
    let code = letter as usize;
    let Some(page) = PAGES.get(code >> 8) else {
        return (!is_invisible(letter)).then_some(letter);
    };
    let of_page = |low| char::from_u32((code & !0xff | low) as u32).and_then(reading);
    page.get_or_init(|| Box::new(std::array::from_fn(of_page)))[code & 0xff]
}

/// Whether a reader sees nothing of it: controls, and Unicode's default-ignorable characters.
pub(crate) fn is_invisible(letter: char) -> bool {
    matches!(letter,
        '\0'..='\x08' | '\x0e'..='\x1f' | '\x7f'..='\u{84}' | '\u{86}'..='\u{9f}' | '\u{ad}'
        | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
        | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
        | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}'
        | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}'
        | '\u{e0000}'..='\u{e0fff}')
}

/// Whether some reader takes it for the end of a line.
pub(crate) fn ends_line(letter: char) -> bool {
    matches!(letter, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// How many bytes at the start surely need no folding.
fn plain_prefix(bytes: &[u8]) -> usize {
    let is_plain = |byte: &u8| matches!(byte, b' '..=b'~' | b'\t' | b'\n' | b'\r');
    // Without an early exit, a stretch takes a few vector instructions.
    let all_plain = |part: &&[u8]| part.iter().fold(true, |all, byte| all & is_plain(byte));
    bytes.chunks(STRETCH).take_while(all_plain).map(<[u8]>::len).sum()
}

fn reading(letter: char) -> Option<char> {
    let counted = |first: char| char::from(b'A' + (letter as u32 - first as u32) as u8);
    match letter {
        ' '..='~' | '\t' | '\n' | '\r' => return Some(letter),
        _ if is_invisible(letter) || is_combining_mark(letter) => return None,
        _ if ends_line(letter) => return Some('\n'),
        '🅐'..='🅩' => return Some(counted('🅐')),
        '🅰'..='🆉' => return Some(counted('🅰')),
        '🇦'..='🇿' => return Some(counted('🇦')),
        // Kana and Hangul would come apart.
        '\u{3040}'..='\u{d7ff}' => return Some(letter),
        _ => {}
    }
    let mut base = None;
    decompose_compatible(letter, |part| base = base.or((part != '(').then_some(part)));
    let base = base.unwrap_or('(');
    if base.is_ascii() {
        return Some(base);
    }
    let group = LOOK_ALIKES.find(base).and_then(|at| LOOK_ALIKES[..at].rsplit(' ').next());
    group.map_or_else(|| base.to_lowercase().next(), |group| group.chars().next())
}

/// Each group is an ASCII character, and then those that pass for it and do not decompose to it.
/// Unicode's full table of confusables would add thousands of relocations to every start.
const LOOK_ALIKES: &str = "AАΑᎪꓮ BВΒᏴꓐ CСϹᏟꓚ DᎠꓓĐ EЕΕᎬꓰ FϜꓝ GԌᏀꓖ HНΗҺᎻꓧ IІΙӀꓲ JЈͿᎫꓙ KКΚᏦꓗ LᏞꓡŁ \
    MМΜᎷꓟ NΝꓠ OОΟՕꓳØ PРΡᏢꓑ QԚ RᎡᏒꓣ SЅՏᏚꓢ TТΤᎢꓔ UՍꓴ VѴᏙꓦ WԜᎳꓪ XХΧꓫ YУΥҮꓬ ZΖᏃꓜ aаαɑᴀ bЬƄʙ cсςᴄ dԁᴅđ \
    eеεєҽᴇ fꜰƒ gɡցɢ hһհʜħ iіιıɩɪ jјϳȷᴊ kκᴋ lӏʟł mᴍ nոηɴ oоοσօᴏø pрρᴘ qԛզǫ rʀ sѕꜱ tτᴛ uυսᴜ vνѵᴠ \
    wԝωѡᴡ xхχ yуγүʏ zᴢ '‘’ʼ′ \"“”„«» -‐‒–—−• /⁄∕ |∣ǀ :∶꞉ <‹〈 >›〉 ,、 .。 [【 ]】";

/// Bytes that are tested at once.
const STRETCH: usize = 32;
