//! Languages that have no grammar here, read a line at a time.

use std::collections::HashMap;

use super::Origin;
use crate::facts::Mark;
use crate::paths::is_for_tests;
use crate::words::{among, base_name, extension, mentions, starts};

const EXTENSIONS: &str = "rb rake gemspec php pl pm ps1 psm1 bat cmd lua groovy gradle kts java \
    kt cs c cc cpp swift ex exs r tf hcl nix cmake service spec";

const DOWNLOADS: &str = "downloadstring invoke-webrequest invoke-restmethod iwr irm net::http \
    uri.open open-uri file_get_contents(\"http file_get_contents('http curl_exec lwp:: \
    open(\"http open('http tourl().text downloadfile start-bitstransfer";
const DECODINGS: &str =
    "base64_decode decode64 frombase64string decode_base64 gzinflate decodebase64";
const EVALUATIONS: &str =
    "eval( invoke-expression iex( |iex instance_eval class_eval loadstring( shell_exec( evaluate(";

/// Gradle runs a script that it is told to apply.
const REMOTE_PLUGINS: &str = "applyfrom:'http applyfrom:\"http apply(from=\"http";

/// The words with which PowerShell runs a file.
const LAUNCHERS: &str = "& . start-process powershell pwsh import-module";

pub(super) fn reads(path: &str) -> bool {
    let is_code = among(&extension(path).to_lowercase(), EXTENSIONS)
        || among(base_name(path), "Rakefile Vagrantfile Gemfile CMakeLists.txt");
    is_code && !is_for_tests(path)
}

pub(super) fn read(text: &str) -> Vec<Mark> {
    let (mut marks, mut variables) = (Vec::new(), HashMap::new());
    let mut saved = HashMap::new();
    for (line, number) in text.lines().zip(1..) {
        let line = line.trim().to_lowercase();
        if starts(&line, "# // /* * -- :: rem puts echo print write- system.out log") {
            continue;
        }
        let words: Vec<_> =
            line.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).collect();
        let has = |list: &str| {
            list.split_ascii_whitespace().any(|item| {
                if item.len() > 3 { line.contains(item) } else { words.contains(&item) }
            })
        };
        let address = || {
            Origin::download(
                line.split(['"', '\'', ' ']).find(|word| word.contains("://")).unwrap_or_default(),
            )
        };
        let own =
            has(DOWNLOADS).then(address).or_else(|| has(DECODINGS).then_some(Origin::Decoding));
        if mentions(&line, "get-filehash get-authenticodesignature") {
            saved.clear();
        }
        marks.extend(
            launched(&line)
                .and_then(|file| saved.get(file))
                .map(|origin: &Origin| origin.run(number)),
        );
        saved.extend(destination(&line).map(String::from).zip(own.clone()));
        let origin = own.or_else(|| words.iter().find_map(|word| variables.get(*word).cloned()));
        let bare = line.replace(' ', "");
        let into_shell = line.split('|').skip(1).any(|stage| {
            let mut words = stage
                .split([' ', '"', '\'', '`'])
                .filter(|word| !word.is_empty() && *word != "sudo");
            words.next().is_some_and(|program| among(program, "sh bash zsh python python3"))
        });
        if mentions(&line, "/dev/tcp/ fsockopen tcpsocket sockaddr_in")
            && mentions(&line, "/bin/sh /bin/bash bash")
        {
            marks.push(Origin::Connection.run(number));
        } else if into_shell && mentions(&line, "curl wget") || starts(&bare, REMOTE_PLUGINS) {
            marks.push(address().run(number));
        } else if let Some(origin) = origin {
            if mentions(&bare, EVALUATIONS)
                || words.first().is_some_and(|word| among(word, "eval iex"))
            {
                marks.push(origin.run(number));
            } else if let Some((name, _)) = bare.split_once('=') {
                variables.insert(name.trim_start_matches('$').to_owned(), origin);
            }
        }
    }
    marks
}

/// The name of the file that a line of PowerShell downloads to.
fn destination(line: &str) -> Option<&str> {
    let option = ["-outfile ", "-destination "].iter().find_map(|name| line.split_once(name));
    let (_, rest) = option.or_else(|| line.split_once("downloadfile(")?.1.split_once(','))?;
    rest.split_whitespace().next().map(file_name)
}

/// The name of the file that a line of PowerShell runs.
fn launched(line: &str) -> Option<&str> {
    let mut words = line.split_whitespace();
    let first = words.next()?;
    match among(first, LAUNCHERS) {
        true => words.find(|word| !word.starts_with('-') && *word != "bypass").map(file_name),
        false => starts(first, ".\\ ./").then(|| file_name(first)),
    }
}

fn file_name(word: &str) -> &str {
    let path = word.trim_matches(['"', '\'', ')', ';']);
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
