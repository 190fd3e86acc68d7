//! A page of the manual, taken apart.

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub struct Page {
    pub path: PathBuf,
    /// Fenced blocks, and code within a sentence, whose language is [`INLINE`].
    pub code: Vec<Code>,
    /// Each link's target, after the heading that it stands under.
    pub links: Vec<(String, String)>,
    headings: Vec<String>,
}

pub const INLINE: &str = "inline";

pub struct Code {
    /// The file and line.
    pub place: String,
    pub language: String,
    pub text: String,
    /// Whether the page says why it cannot be run.
    excused: bool,
    /// Whether nothing stands between it and the block before.
    follows_block: bool,
}

/// A block to run, and the output that the page shows for it.
pub struct Step {
    pub place: String,
    pub script: String,
    pub shown: String,
}

pub fn top() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

impl Page {
    /// The README, and every page of the manual.
    pub fn all() -> Vec<Self> {
        let docs = top().join("docs").read_dir().unwrap().map(|file| file.unwrap().path());
        let pages = docs.filter(|path| path.extension().is_some_and(|it| it == "md"));
        pages.chain([top().join("README.md")]).map(Self::read).collect()
    }

    pub fn in_docs(name: &str) -> Self {
        Self::read(top().join("docs").join(name))
    }

    pub fn read(path: PathBuf) -> Self {
        let source = std::fs::read_to_string(&path).unwrap();
        let mut page = Self { path, code: vec![], links: vec![], headings: vec![] };
        let (mut words, mut before, mut language) = (String::new(), None, String::new());
        let (mut excused, mut follows_block) = (false, false);
        for (event, range) in Parser::new_ext(&source, Options::ENABLE_TABLES).into_offset_iter() {
            let line = source[..range.start].matches('\n').count() + 1;
            let place = format!("{}:{line}", page.path.strip_prefix(top()).unwrap().display());
            match &event {
                Event::Start(Tag::Heading { .. }) => words.clear(),
                Event::End(TagEnd::Heading(_)) => page.headings.push(words.clone()),
                Event::Text(text) => words += text,
                Event::Code(text) => {
                    words += text;
                    let (language, text) = (INLINE.into(), text.to_string());
                    page.code.push(Code { place, language, text, excused, follows_block: false });
                }
                Event::Html(comment) => {
                    excused = comment.trim().strip_prefix("<!-- not run: ").is_some();
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => {
                    follows_block = before == Some(Event::End(TagEnd::CodeBlock));
                    (words, language) = (String::new(), name.to_string());
                }
                Event::End(TagEnd::CodeBlock) => {
                    let (language, text) = (std::mem::take(&mut language), words.clone());
                    let excused = std::mem::take(&mut excused);
                    page.code.push(Code { place, language, text, excused, follows_block });
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    let heading = page.headings.last().cloned().unwrap_or_default();
                    page.links.push((heading, dest_url.to_string()));
                }
                _ => {}
            }
            before = Some(event);
        }
        page
    }

    pub fn steps(&self) -> Vec<Step> {
        let step = |(at, block): (usize, &Code)| {
            let output =
                self.code.get(at + 1).filter(|it| it.follows_block && it.language == "text");
            let shown = output.map(|output| output.text.clone()).unwrap_or_default();
            Step { place: block.place.clone(), script: block.text.clone(), shown }
        };
        let blocks = self.code.iter().enumerate();
        blocks.filter(|(_, block)| block.language == "sh" && !block.excused).map(step).collect()
    }

    pub fn links_under(&self, heading: &str) -> Vec<String> {
        let under = self.links.iter().filter(|(above, _)| above == heading);
        under.map(|(_, target)| target.clone()).collect()
    }

    /// Whether a heading gets this anchor from GitHub.
    pub fn has_anchor(&self, anchor: &str) -> bool {
        self.headings.iter().any(|heading| {
            let kept = heading.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
            kept.to_lowercase().replace(' ', "-") == anchor
        })
    }
}
