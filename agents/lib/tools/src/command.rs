//! The pattern in `shell(...)`. It is read narrowly to allow a command, and widely to hold one back.

use globset::{Glob, GlobMatcher};

/// A program and some of its arguments, each of which may hold wildcards.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    program: GlobMatcher,
    args: Vec<GlobMatcher>,
}

/// Whether a rule covers a deed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    No,
    /// That depends on something that is not known until it runs.
    Maybe,
    Yes,
}

impl Pattern {
    pub(crate) fn new(text: &str) -> Result<Self, String> {
        let mut words = shlex::split(text).ok_or("a quote is not closed")?;
        if words.iter().any(|word| ["|", "||", "&&", "&"].contains(&&**word) || word.ends_with(';'))
        {
            return Err("each command of a line is judged alone, so name just one".into());
        }
        if text.ends_with(":*") {
            return Err("leave out the :*, since further arguments always match".into());
        }
        if words.len() > 1 {
            words.pop_if(|last| last == "*");
        }
        let globs = words.iter().map(|word| Glob::new(word).map(|glob| glob.compile_matcher()));
        let globs = globs.collect::<Result<Vec<_>, _>>().map_err(|it| it.kind().to_string())?;
        let (program, args) = globs.split_first().ok_or("name a command, or leave out the ()")?;
        Ok(Self { program: program.clone(), args: args.into() })
    }

    /// Whether the command starts with exactly these words.
    pub(crate) fn begins(&self, words: &[Option<String>]) -> bool {
        let mut words = words.iter();
        let mut globs = [&self.program].into_iter().chain(&self.args);
        globs.all(|glob| words.next().is_some_and(|word| fit(glob, word) == Fit::Yes))
    }

    /// Whether it is this program from any folder, with this subcommand and these words anywhere.
    pub(crate) fn catches(&self, words: &[Option<String>]) -> Fit {
        let Some((Some(program), args)) = words.split_first() else { return Fit::Maybe };
        let name = program.rsplit('/').next().unwrap_or(program);
        if !self.program.is_match(program) && !self.program.is_match(name) {
            return Fit::No;
        }
        let fits = self.args.iter().enumerate().map(|(place, glob)| {
            let plain = glob.glob().glob().chars().all(|c| c.is_alphanumeric() || c == '-');
            let subcommand = place == 0 && plain && !glob.glob().glob().starts_with('-');
            let among = if subcommand { up_to_subcommand(args) } else { args };
            among.iter().map(|arg| fit(glob, arg)).max().unwrap_or(Fit::No)
        });
        fits.min().unwrap_or(Fit::Yes)
    }
}

/// Up to the first word that can be neither an option nor an option's value.
fn up_to_subcommand(args: &[Option<String>]) -> &[Option<String>] {
    let may_be_option = |at: usize| args[at].as_ref().is_none_or(|arg| arg.starts_with(['-', '+']));
    let first =
        (0..args.len()).find(|&at| !may_be_option(at) && !may_be_option(at.saturating_sub(1)));
    first.map_or(args, |at| &args[..=at])
}

fn fit(glob: &GlobMatcher, word: &Option<String>) -> Fit {
    word.as_ref().map_or(Fit::Maybe, |word| glob.is_match(word).into())
}

impl From<bool> for Fit {
    fn from(fits: bool) -> Self {
        if fits { Self::Yes } else { Self::No }
    }
}
