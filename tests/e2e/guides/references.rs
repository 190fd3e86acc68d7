//! What the pages mention exists: commands, flags, settings, files and headings.

use std::collections::BTreeMap;

use hivebus_contracts::policy::Policy;

use super::page::{INLINE, Page, top};
use crate::world::World;

/// Asks the program itself which commands and flags it has.
struct Help {
    world: World,
    known: BTreeMap<String, Option<String>>,
}

impl Help {
    fn new() -> Self {
        Self { world: World::new(), known: BTreeMap::new() }
    }

    fn of(&mut self, command: &str) -> Option<String> {
        let ask = || self.world.run(&format!("help {command}"));
        let ask = || Some(ask()).filter(|ran| ran.code == Some(0)).map(|ran| ran.stdout);
        self.known.entry(command.into()).or_insert_with(ask).clone()
    }

    /// What is wrong with these words, which follow `hivebus`.
    fn fault_in(&mut self, words: &[&str]) -> Option<String> {
        let is_name = |word: &&&str| {
            word.starts_with(|c: char| c.is_ascii_lowercase())
                && word.chars().all(|c| c.is_ascii_lowercase() || c == '-')
        };
        let (mut command, mut help) = (String::new(), "--help --version <COMMAND>".to_owned());
        for word in words.iter().take_while(is_name) {
            match self.of(&format!("{command} {word}")) {
                Some(found) => (command, help) = (format!("{command} {word}"), found),
                None if help.contains("Arguments:") => break,
                None => return Some(format!("hivebus{command} has no command {word}")),
            }
        }
        let flags = words.iter().filter_map(|word| word.trim_start_matches('[').split('=').next());
        let mut flags = flags.filter(|word| word.starts_with('-')).flat_map(|it| it.split('|'));
        let unknown = flags.find(|flag| !defines(&help, flag.trim_end_matches([']', ','])))?;
        Some(format!("hivebus{command} has no flag {unknown}"))
    }
}

/// Whether `flag` is one of the help's own, and not just mentioned in a sentence there.
fn defines(help: &str, flag: &str) -> bool {
    let lines = help.lines().map(str::trim);
    let heads = lines.filter(|line| line.starts_with('-') || line.contains("[alias"));
    let mut words = heads.flat_map(|line| line.split([' ', ',', '[', ']']));
    flag == "-" || words.any(|word| word == flag)
}

/// The words after each `hivebus` that is run in this shell text, up to the end of its command.
fn commands_in(text: &str) -> Vec<Vec<&str>> {
    let ends = ["--", "|", "||", "&", "&&", "#", ">"];
    let (mut found, mut open) = (Vec::<Vec<_>>::new(), false);
    for line in text.lines() {
        let (mut before, mut quoted) = ("", false);
        for word in line.split_whitespace() {
            let starts = before.is_empty() || before.ends_with(['$', '|', '&', ';', ':']);
            if (word == "hivebus" && (starts || before.contains('='))) || word.ends_with("(hivebus")
            {
                (open, quoted) = (true, false);
                found.push(Vec::new());
            } else if ends.contains(&word) && !quoted {
                open = false;
            } else if let Some(command) = found.last_mut().filter(|_| open) {
                command.extend((!quoted).then(|| word.trim_end_matches([';', ')'])));
                quoted ^= word.matches(['"', '\'']).count() % 2 == 1;
                open = quoted || !word.ends_with([';', ')']);
            }
            before = word;
        }
        open &= line.ends_with('\\');
    }
    found
}

#[test]
fn every_command_and_flag_that_a_page_mentions_exists() {
    let (mut help, mut faults, mut checked) = (Help::new(), Vec::new(), 0);
    for code in Page::all().iter().flat_map(|page| &page.code) {
        let mut commands = commands_in(&code.text);
        // Tables leave out the program's name, as in `pr list --all`.
        let first = code.text.split(' ').next().unwrap_or_default();
        let short = format!("hivebus {}", code.text);
        if code.language == INLINE
            && code.text.contains(" -")
            && first.chars().all(|c| c.is_ascii_lowercase())
            && help.of(&format!(" {first}")).is_some()
        {
            commands.extend(commands_in(&short));
        }
        checked += commands.len();
        let found = commands.iter().filter_map(|words| help.fault_in(words));
        faults.extend(found.map(|fault| format!("{}: {fault}", code.place)));
    }
    assert!(faults.is_empty() && checked > 300, "of {checked}:\n{}", faults.join("\n"));
}

#[test]
fn a_wrong_command_or_flag_is_noticed() {
    let mut help = Help::new();
    for (line, fault) in [
        ("hivebus frobnicate", "hivebus has no command frobnicate"),
        ("hub$ hivebus pr undo", "hivebus pr has no command undo"),
        ("id=$(hivebus say 'a | b' \\\n --too ann)", "hivebus say has no flag --too"),
        ("git log | hivebus screen --fram", "hivebus screen has no flag --fram"),
    ] {
        assert_eq!(help.fault_in(&commands_in(line)[0]).as_deref(), Some(fault));
    }
}

#[test]
fn every_sample_of_settings_is_understood() {
    let pages = Page::all();
    let samples = pages.iter().flat_map(|page| &page.code).filter(|code| code.language == "toml");
    let check = |sample: &super::page::Code| {
        let policy = toml_edit::de::from_str::<Policy>(&sample.text);
        policy.unwrap_or_else(|error| panic!("{}: {error}", sample.place))
    };
    assert!(samples.map(check).count() > 5);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in Page::all() {
        for (_, link) in page.links.iter().filter(|(_, link)| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target =
                if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            if !(target.exists() && (anchor.is_empty() || Page::read(target).has_anchor(anchor))) {
                broken.push(format!("{}: {link}", page.path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

#[test]
fn the_contents_list_every_page() {
    let contents = Page::in_docs("README.md");
    let listed: Vec<_> = contents.links.iter().map(|(_, to)| top().join("docs").join(to)).collect();
    for Page { path, .. } in Page::all() {
        assert!(path.ends_with("README.md") || listed.contains(&path), "{}", path.display());
    }
}
