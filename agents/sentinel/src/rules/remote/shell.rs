//! Follows downloads through a script's pipes, variables and files, to where they are run.

use std::collections::{HashMap, HashSet};

use super::{Origin, code};
use crate::facts::Mark;
use crate::read::Source;
use crate::read::shell::{Command, Force, Output, SHELLS, Word, file_key};
use crate::read::syntax::Language;
use crate::words::{among, base_name, mentions, parts, starts};

const FETCHERS: &str = "curl wget fetch aria2c iwr irm Invoke-WebRequest Invoke-RestMethod";
const CONNECTORS: &str = "nc ncat netcat telnet socat";
const INTERPRETERS: &str = "python perl ruby node php lua deno bun pwsh powershell Rscript";

/// Programs that pass on what they are given. Others, such as `jq`, make data of it.
const CONDUITS: &str =
    "cat tee echo printf tr sed gunzip zcat gzip xz bzip2 rev head tail grep envsubst tac";

#[derive(Default)]
struct Flow {
    variables: HashMap<String, Origin>,
    /// The text of the variables that hold plain text.
    values: HashMap<String, String>,
    files: HashMap<String, Origin>,
    /// The files among those that can be run by their bare names.
    on_path: HashSet<String>,
    /// The functions that download.
    functions: HashSet<String>,
    /// The folders that a download was unpacked into.
    folders: HashMap<String, Origin>,
    /// For each command, where its output came from.
    outputs: Vec<Option<Origin>>,
}

pub(super) fn read(source: &Source<'_>, commands: &[Command]) -> Vec<Mark> {
    let (mut flow, mut marks) = (Flow::default(), Vec::new());
    for (index, command) in commands.iter().enumerate() {
        let piped = command.piped_from.and_then(|from| commands.get(from));
        let input = flow.input(command);
        marks.extend(
            flow.runs(command, input.as_ref(), piped).map(|origin| origin.run(command.line)),
        );
        marks.extend(inline_code(source, command));
        let on_descriptor = command.reads.as_ref().is_some_and(|file| file.parse::<u8>().is_ok());
        if on_descriptor && among(command.program(), SHELLS) && source.text.contains("/dev/tcp/") {
            marks.push(Origin::Connection.run(command.line));
        }
        flow.follow(command, input);
        flow.verify(command, piped, &commands[index + 1..]);
    }
    marks
}

impl Flow {
    fn origin(&self, word: &Word) -> Option<Origin> {
        let substituted =
            word.substituted.clone().last().and_then(|last| self.outputs.get(last)?.as_ref());
        substituted
            .or_else(|| word.variables.iter().find_map(|name| self.variables.get(name)))
            .cloned()
    }

    fn key(&self, path: &str) -> String {
        let key = file_key(path);
        key.strip_prefix('$')
            .and_then(|name| self.values.get(name))
            .map_or(key.clone(), |value| file_key(value))
    }

    fn file(&self, path: &str) -> Option<Origin> {
        let unpacked = || path.rsplit('/').skip(1).find_map(|folder| self.folders.get(folder));
        self.files.get(&self.key(path)).or_else(unpacked).cloned()
    }

    fn input(&self, command: &Command) -> Option<Origin> {
        let piped = command.piped_from.and_then(|from| self.outputs.get(from)?.clone());
        let fed = || command.fed.iter().find_map(|word| self.origin(word));
        piped.or_else(fed).or_else(|| self.file(command.reads.as_ref()?))
    }

    /// Where the code that a command runs came from, if from outside.
    fn runs(
        &self,
        command: &Command,
        input: Option<&Origin>,
        piped: Option<&Command>,
    ) -> Option<Origin> {
        let (program, first) = (command.program(), command.unwrapped().first()?);
        let is_shell = among(program, SHELLS);
        let is_interpreter = is_shell
            || among(
                program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'),
                INTERPRETERS,
            );
        let texts = || command.arguments().iter().map(|word| &*word.text);
        if opens_shell(command, piped) {
            return Some(Origin::Connection);
        }
        if among(program, "eval iex Invoke-Expression") {
            return command
                .arguments()
                .iter()
                .find_map(|word| self.origin(word))
                .or(input.cloned());
        } else if among(program, "pwsh powershell")
            && texts().any(|text| among(&text.to_lowercase(), "-enc -encodedcommand"))
        {
            return Some(Origin::Decoding);
        } else if !is_interpreter && !among(program, "source .") {
            let is_whole = first.text == "$(...)"
                || self.variables.contains_key(first.text.trim_start_matches('$'));
            let is_path = first.text.contains(['/', '$']) || self.on_path.contains(program);
            return self
                .origin(first)
                .filter(|_| is_whole)
                .or_else(|| self.file(&first.text).filter(|_| is_path));
        }
        let inline = command.values(if is_shell { "-c" } else { "-c -e -r -p --eval -m -ne -pe" });
        if let Some((code, word)) = inline.first() {
            let evaluates = mentions(code, "exec( eval(") && code.contains("stdin");
            let is_whole = is_shell || starts(code, "$");
            return self.origin(word).filter(|_| is_whole).or(input.filter(|_| evaluates).cloned());
        }
        let mut script =
            command.arguments().iter().take_while(|word| !among(&word.text, "- -s --"));
        match script.find(|word| !word.text.starts_with('-') && !among(&word.text, "run pipefail"))
        {
            Some(script) if script.text != "/dev/stdin" => self
                .origin(script)
                .filter(|_| script.text == "$(...)")
                .or_else(|| self.file(&script.text)),
            _ => input.cloned(),
        }
    }

    fn follow(&mut self, command: &Command, input: Option<Origin>) {
        for (name, value) in &command.assigns {
            match self.origin(value) {
                Some(origin) => _ = self.variables.insert(name.clone(), origin),
                None => _ = self.variables.remove(name),
            }
            if value.substituted.is_empty() {
                self.values.insert(name.clone(), value.text.clone());
            }
        }
        let program = command.program();
        let operands: Vec<_> = command.operands().map(|word| &*word.text).collect();
        let mut saved = Vec::from_iter(if let Output::File(file) = &command.output {
            Some(file.clone())
        } else {
            None
        });
        let given = || {
            command.arguments().iter().find_map(|word| {
                self.origin(word)
                    .or_else(|| self.file(&word.text).filter(|_| !among(program, "echo printf")))
            })
        };
        let output = if among(program, FETCHERS) {
            let address = operands
                .iter()
                .find(|word| word.contains("://"))
                .or(operands.last())
                .copied()
                .unwrap_or_default();
            saved.extend(self.saved_by(command, address));
            self.functions.extend(Some(command.function.clone()).filter(|name| !name.is_empty()));
            Some(Origin::download(address))
        } else if self.functions.contains(program) && !operands.is_empty() {
            let (addresses, files): (Vec<&str>, _) =
                operands.iter().partition(|word| mentions(&word.to_lowercase(), ":// url"));
            saved.extend(files.into_iter().map(String::from));
            Some(Origin::download(addresses.first().unwrap_or(&"")))
        } else if decodes(command) {
            saved.extend(
                command.values("-o -out --output").iter().map(|(file, _)| (*file).to_owned()),
            );
            Some(input.or_else(given).unwrap_or(Origin::Decoding))
        } else if among(program, CONNECTORS) || operands.contains(&"s_client") {
            Some(Origin::Connection)
        } else if among(program, "tar unzip") {
            if let Some(origin) = input.or_else(given) {
                self.folders.extend(unpacked_into(command).map(|name| (name, origin.clone())));
            }
            None
        } else if among(program, "mv cp install") {
            saved.extend(operands.last().map(|target| (*target).to_owned()));
            operands.iter().rev().skip(1).find_map(|file| self.file(file))
        } else {
            saved.extend(
                operands.first().filter(|_| program == "tee").map(|file| (*file).to_owned()),
            );
            input.or_else(given).filter(|_| among(program, CONDUITS))
        };
        for file in saved.iter().filter(|file| !among(file, "- /dev/null")) {
            self.on_path.extend(file.contains("bin/").then(|| self.key(file)));
            self.files.extend(output.clone().map(|origin| (self.key(file), origin)));
        }
        self.outputs.push(output);
    }

    /// The file that a download goes to.
    fn saved_by(&self, command: &Command, address: &str) -> Option<String> {
        let is_curl = command.program() == "curl";
        let named =
            command.values(if is_curl { "-o --output" } else { "-O --output-document -OutFile" });
        let by_address = if is_curl {
            command.has_option("-O --remote-name")
        } else {
            !command.arguments().iter().any(|word| word.text.ends_with("O-"))
        };
        let own_name = || {
            by_address.then(|| self.key(address).split('?').next().unwrap_or_default().to_owned())
        };
        named.first().map(|(file, _)| (*file).to_owned()).or_else(own_name)
    }

    /// Clears the files that a command checks against a signature or a pinned digest.
    fn verify(&mut self, command: &Command, piped: Option<&Command>, later: &[Command]) {
        let program = command.program();
        let words = || {
            command
                .arguments()
                .iter()
                .chain(&command.fed)
                .chain(piped.into_iter().flat_map(Command::arguments))
        };
        let is_digest = among(program, "sha256sum sha512sum sha384sum shasum b2sum b3sum")
            || words().any(|word| word.text == "dgst");
        let is_signature = among(program, "gpg gpgv cosign minisign signify gh slsa-verifier")
            && (program == "gpgv" || words().any(|word| mentions(&word.text, "verify -V")));
        let named: Vec<_> = words()
            .flat_map(|word| word.text.split_whitespace())
            .map(|name| self.key(name.trim_start_matches('*')))
            .collect();
        let is_compared = |test: &Command| {
            test.force == Force::Binding && among(test.program(), "test grep diff cmp")
        };
        if is_digest && command.has_option("-c --check") {
            let list = command.operands().find(|word| word.text.parse::<u32>().is_err());
            let is_pinned = list.is_none_or(|list| self.file(&list.text).is_none())
                && words().all(|word| self.origin(word).is_none())
                && command
                    .piped_from
                    .is_none_or(|from| self.outputs.get(from).is_none_or(Option::is_none));
            if is_pinned && command.force == Force::Binding {
                // A list that is kept in the repository names its files there.
                self.files.retain(|file, _| list.is_none() && !named.contains(file));
            }
        } else if is_signature && command.force == Force::Binding
            || is_digest && later.iter().take(6).any(is_compared)
        {
            self.files.retain(|file, _| !named.contains(file));
        } else if parts(program).any(|part| among(part, "verify checksum sha256"))
            && command.force == Force::Binding
        {
            self.files.retain(|file, _| !named.contains(file));
        }
    }
}

/// Whether a command joins a shell to a socket.
fn opens_shell(command: &Command, piped: Option<&Command>) -> bool {
    let program = command.program();
    let on_socket = command.reads.as_ref().is_some_and(|file| starts(file, "/dev/tcp/ /dev/udp/"));
    let is_program = |word: &Word| starts(&word.text.to_lowercase(), "exec: system:");
    let is_prompt = |from: &Command| among(from.program(), SHELLS) && from.has_option("-i");
    let serves = command.has_option("-e -c --exec --sh-exec")
        || command.arguments().iter().any(is_program)
        || piped.is_some_and(is_prompt);
    among(program, SHELLS) && on_socket || among(program, CONNECTORS) && serves
}

/// The folders that an archive's files are likely to land in: the one given, or one named like it.
fn unpacked_into(command: &Command) -> impl Iterator<Item = String> {
    let given = command.values("-C -d --directory").into_iter().map(|(folder, _)| folder);
    let names = command.operands().map(|word| base_name(&word.text));
    let stems = names.filter_map(|name| Some(name.split_once(".t").or(name.split_once(".zip"))?.0));
    given.chain(stems).map(file_key).filter(|name| !among(name, ". tmp bin local"))
}

fn decodes(command: &Command) -> bool {
    match command.program() {
        "base64" | "base32" | "basenc" | "openssl" => {
            command.has_option("-d -D --decode")
                && !command.arguments().iter().any(|word| word.text == "dgst")
        }
        "xxd" => command.has_option("-r"),
        program => program == "uudecode",
    }
}

/// Reads a script in another language that is given on the command line or in a here-document.
fn inline_code(source: &Source<'_>, command: &Command) -> Vec<Mark> {
    let program = command.program();
    let given =
        command.values("-c -e -r --eval --script -Command").into_iter().map(|(code, _)| code);
    let scripts = given.chain(command.fed.iter().map(|word| &*word.text));
    let read = |script: &str| match program {
        _ if program.starts_with("python") => {
            code::read(source, Language::Python, script, command.line)
        }
        "node" | "uses" => code::read(source, Language::JavaScript, script, command.line),
        "ruby" | "perl" | "php" | "pwsh" | "powershell" => super::lines::read(script)
            .into_iter()
            .map(|mark| Mark { line: command.line, ..mark })
            .collect(),
        _ => Vec::new(),
    };
    scripts.flat_map(read).collect()
}
