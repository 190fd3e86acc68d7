//! The files of a checkout that are read without the git program.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use hivebus_checkout::{Checkout, locate, quote_path};

use crate::support::{Seeds, git, put, repository, seeds};

/// An input's first byte chooses which of these it replaces.
const FILES: [&str; 6] =
    [".git/index", ".git/HEAD", ".git/packed-refs", ".git/config", ".gitattributes", ".gitmodules"];

static DAMAGED: LazyLock<PathBuf> = LazyLock::new(|| {
    let root = repository("damaged", &["a", "src/b.rs", "src/deep/c", FILES[4], FILES[5]]);
    put("damaged/a", "changed\r\n");
    put("damaged/.gitattributes", "* text=auto eol=lf\n[attr]m -diff ident\nsrc/** m\n");
    put("damaged/.gitmodules", "[submodule \"s\"]\n\tpath = s\n\tignore = dirty\n");
    git(&root, "remote add origin https://example.com/a/b").unwrap();
    git(&root, "pack-refs --all").unwrap();
    root
});

pub(super) fn damaged() -> Seeds {
    let seed = |(file, which)| [vec![which], fs::read(DAMAGED.join(file)).unwrap()].concat();
    seeds(FILES.into_iter().zip(0..).map(seed))
}

/// A damaged file gives an answer or an error.
pub(super) fn git_files(input: &[u8]) -> Option<()> {
    let (which, content) = input.split_first()?;
    let file = DAMAGED.join(FILES.get(usize::from(*which))?);
    let sound = fs::read(&file).unwrap();
    fs::write(&file, content).unwrap();
    let read = match file.ends_with("config") {
        // Settings can name filters, which a scan would run.
        true => locate(&DAMAGED).ok().flatten().and_then(|found| found.origin_url()).map(drop),
        false => Checkout::open(&DAMAGED).and_then(|mut it| it.changed_files(None)).ok().map(drop),
    };
    fs::write(&file, sound).unwrap();
    read
}

static IGNORING: LazyLock<PathBuf> = LazyLock::new(|| {
    let root = repository("ignoring", &["kept", "src/kept.rs"]);
    for file in
        "a|a.o|B|b c|#d|!e|[f]|g\\|src/a|src/a.o|src/b/a|src/b/c/d.rs|out/x|out/y/a".split('|')
    {
        put(format!("ignoring/{file}"), "");
    }
    root
});

pub(super) fn rules() -> Seeds {
    seeds([
        "*.o\n!src/*.o\n/a\nout/\n",
        "\\#d\r\nb\\ c \n\\!e\n[A-C]\n",
        "**/b/**\n!d.rs\nsrc/**/a\n[[:alpha:]]\n?",
    ])
}

/// The files that ignore rules leave are those that git lists.
pub(super) fn git_ignore(input: &[u8]) -> Option<()> {
    fs::write(IGNORING.join(".gitignore"), input).unwrap();
    let listed = git(&IGNORING, "ls-files -z --others --exclude-standard")?;
    let listed = listed.split(|byte| *byte == 0).filter(|path| !path.is_empty());
    let mut listed = Vec::from_iter(listed.map(quote_path));
    listed.sort();
    assert_eq!(Checkout::open(&IGNORING).unwrap().changed_files(None).unwrap().uncommitted, listed);
    Some(())
}
