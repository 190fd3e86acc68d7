//! One simple command: its words, its redirections, and the scripts that it hands on.

use tree_sitter::Node;

use super::{Context, Walk};
use crate::read::Trouble;
use crate::read::shell::{self, Command, Force, Options, Output, SHELLS, Word};
use crate::read::syntax::{self, children, field};
use crate::words::{among, base_name};

/// Each shell that a script starts costs another parse of what is handed to it.
const MAX_NESTED_SHELLS: u8 = 6;

impl Walk<'_, '_> {
    pub(super) fn redirected(&mut self, node: Node<'_>, context: Context) {
        let body = field(node, "body");
        let redirects: Vec<_> = children(node).into_iter().filter(|n| Some(*n) != body).collect();
        // What a redirection substitutes must come before the command that it feeds.
        let mut plumbing = Command::default();
        let mut later = Vec::new();
        for redirect in redirects {
            self.redirect(redirect, &mut plumbing, &mut later, context);
        }
        let mut start = self.commands.len();
        body.into_iter().for_each(|body| self.statement(body, context));
        if body.is_some_and(|body| body.kind() == "list") {
            start = start.max(self.commands.len().saturating_sub(1));
        }
        self.send(start, &plumbing.output);
        if let Some(last) = self.commands[start..].last_mut() {
            last.fed.append(&mut plumbing.fed);
            last.words.append(&mut plumbing.words);
            last.reads = plumbing.reads;
        }
        if let Some(last) = self.commands[start..].last().cloned() {
            let is_shell = among(last.program(), SHELLS) || last.program() == "ssh";
            last.fed.iter().filter(|_| is_shell).for_each(|fed| self.nested(fed, &last));
        }
        for rest in later {
            if rest.kind() == "pipeline" {
                self.send(start, &Output::Passed);
                self.pipeline(&children(rest), self.commands.len().checked_sub(1), context);
            } else {
                self.statement(rest, context);
            }
        }
    }

    /// The grammar puts what follows a here-document's marker inside it. That goes to `later`.
    fn redirect<'t>(
        &mut self,
        node: Node<'t>,
        command: &mut Command,
        later: &mut Vec<Node<'t>>,
        context: Context,
    ) {
        let (text, mut inner) = (self.code.text(node), children(node));
        inner.retain(|n| !matches!(n.kind(), "file_descriptor" | "heredoc_start" | "heredoc_end"));
        match (node.kind(), &inner[..]) {
            ("file_redirect", [target, arguments @ ..]) => {
                let word = self.word(*target, context);
                if text.starts_with('<') && target.kind() == "process_substitution" {
                    command.fed.push(word);
                } else if text.starts_with('<') || word.text.starts_with("/dev/tcp") {
                    command.reads = Some(word.text);
                } else if !text.starts_with(['0', '2'])
                    && !among(&word.text, "1 2 /dev/stderr /dev/stdout")
                {
                    command.output = Output::File(word.text);
                }
                command.words.extend(arguments.iter().map(|node| self.word(*node, context)));
            }
            ("herestring_redirect", [text, ..]) => command.fed.push(self.word(*text, context)),
            _ => inner.into_iter().for_each(|part| match part.kind() {
                "heredoc_body" => {
                    let text = self.code.text(part).into();
                    command.fed.push(Word { text, ..self.word(part, context) });
                }
                "file_redirect" => self.redirect(part, command, later, context),
                _ => later.push(part),
            }),
        }
    }

    pub(super) fn command(&mut self, node: Node<'_>, context: Context) {
        let mut command = Command {
            line: self.first_line + syntax::line(node) - 1,
            force: context.most.min(if context.heeded { Force::Binding } else { Force::Ignored }),
            conditions: context.conditions,
            traced: self.options.xtrace,
            ..Command::default()
        };
        let parts = if node.kind() == "variable_assignment" { vec![node] } else { children(node) };
        let keyword = match node.kind() {
            "test_command" => Some("test"),
            "declaration_command" if !parts.iter().any(|n| n.kind().starts_with("variable")) => {
                self.code.text(node).split(' ').next()
            }
            _ => None,
        };
        command.words.extend(keyword.map(|text| Word { text: text.into(), ..Word::default() }));
        let is_test = keyword == Some("test") || self.code.field(node, "name") == "test";
        for part in parts {
            if part.kind() == "variable_assignment" {
                let value = field(part, "value").map(|value| self.word(value, context));
                command
                    .assigns
                    .push((self.code.field(part, "name").into(), value.unwrap_or_default()));
            } else if part.kind().ends_with("_redirect") {
                self.redirect(part, &mut command, &mut Vec::new(), context);
            } else {
                let own = if is_test { context } else { context.heeded_if(false) };
                command.words.push(self.word(part, own));
            }
        }
        self.set_options(&command);
        self.commands.push(command.clone());
        inline_scripts(&command).for_each(|script| self.nested(script, &command));
    }

    fn set_options(&mut self, command: &Command) {
        let mut on = true;
        for word in command.arguments().iter().filter(|_| command.program() == "set") {
            let letters = word.text.strip_prefix(['-', '+']);
            on = letters.map_or(on, |_| word.text.starts_with('-'));
            let sets = |letter, name| letters.map_or(word.text == name, |all| all.contains(letter));
            let Options { errexit, pipefail, xtrace, .. } = &mut self.options;
            let all =
                [(errexit, 'e', "errexit"), (pipefail, '|', "pipefail"), (xtrace, 'x', "xtrace")];
            all.into_iter().filter(|(_, c, name)| sets(*c, *name)).for_each(|(set, ..)| *set = on);
        }
    }

    /// Reads a script that `outer` hands to another shell.
    fn nested(&mut self, script: &Word, outer: &Command) {
        let depth = self.options.depth + 1;
        if depth > MAX_NESTED_SHELLS {
            return self.source.note(Trouble::Unread("it nests too many shells".into()));
        } else if !script.substituted.is_empty() {
            return;
        }
        let start = self.commands.len();
        let options = Options { errexit: outer.has_option("-e"), depth, ..Options::default() };
        shell::read(self.source, &script.text, outer.line, options, self.commands);
        for inner in &mut self.commands[start..] {
            inner.force = inner.force.min(outer.force);
            inner.conditions += outer.conditions;
        }
    }

    fn word(&mut self, node: Node<'_>, context: Context) -> Word {
        let (mut word, start) = (Word::default(), self.commands.len());
        self.spell(node, &mut word, context);
        Word { substituted: start..self.commands.len(), ..word }
    }

    fn spell(&mut self, node: Node<'_>, word: &mut Word, context: Context) {
        let (text, inner) = (self.code.text(node), children(node));
        match node.kind() {
            "command_substitution" | "process_substitution" => {
                let start = self.commands.len();
                self.block(&inner, context);
                self.send(start, &Output::Passed);
                word.text.push_str("$(...)");
            }
            "simple_expansion" | "expansion" => {
                let name = inner.first().map_or("", |name| self.code.text(*name));
                word.text.extend([&text[..text.find('$').unwrap_or(0)], "$", name]);
                // Its length, or whether it is set, is not its value.
                if !text.contains("${#") && !text.contains(":+") {
                    word.variables.push(name.into());
                }
            }
            "raw_string" => word.text.push_str(text.trim_matches('\'')),
            "word" => word.text.extend(text.chars().filter(|c| *c != '\\')),
            "string_content" => word.text.push_str(&text.replace("\\\"", "\"")),
            "string" if inner.is_empty() => word.text.push_str(text.trim_matches('"')),
            _ if inner.is_empty() => word.text.push_str(text),
            _ => {
                let mut end = None;
                for part in inner {
                    let gap = end.and_then(|end| self.code.0.get(end..part.start_byte()));
                    word.text.push_str(gap.unwrap_or_default());
                    self.spell(part, word, context);
                    end = Some(part.end_byte());
                }
            }
        }
    }
}

/// The arguments that are scripts themselves, as in `sh -c SCRIPT`.
fn inline_scripts(command: &Command) -> impl Iterator<Item = &Word> {
    let after_flag = command.words.windows(3).filter_map(|words| {
        let is_flag = words[1].text.starts_with('-') && words[1].text.ends_with('c');
        (is_flag && among(base_name(&words[0].text), SHELLS)).then_some(&words[2])
    });
    let takes_script = among(command.program(), "eval ssh su concurrently");
    after_flag.chain(command.operands().filter(move |word| takes_script && word.text.contains(' ')))
}
