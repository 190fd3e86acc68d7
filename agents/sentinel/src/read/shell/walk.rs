//! Walks a script's syntax tree, carrying down what a failure at each place comes to.

use std::collections::HashMap;

use tree_sitter::Node;

use super::{Command, Force, Options, Output, SHELLS, Word, flow};
use crate::read::syntax::{self, Code, children, field};
use crate::read::{Source, Trouble};
use crate::words::{among, base_name, mentions};

/// Each shell that a script starts costs another parse of what is handed to it.
const MAX_NESTED_SHELLS: u8 = 6;

pub(super) struct Walk<'a, 'b> {
    source: &'a Source<'b>,
    code: Code<'a>,
    first_line: u32,
    options: Options,
    commands: &'a mut Vec<Command>,
    /// See [`flow::last_verdict`].
    last_verdict: usize,
    sets_errexit: bool,
    /// Each function's name, with the commands of its body.
    functions: Vec<(&'a str, std::ops::Range<usize>)>,
}

/// What surrounds a statement.
#[derive(Clone, Copy)]
struct Context {
    /// The most that anything here can come to.
    most: Force,
    /// Whether this statement's own status is acted on.
    heeded: bool,
    conditions: usize,
}

impl Context {
    fn at_most(self, force: Force) -> Self {
        Self { most: self.most.min(force), ..self }
    }

    fn heeded_if(self, heeded: bool) -> Self {
        if heeded { Self { heeded, ..self } } else { self.at_most(Force::Ignored) }
    }

    /// Under a condition. One about the script's own arguments only chooses what was asked for.
    fn given(self, condition: &str) -> Self {
        match flow::is_never(condition) {
            true => self.at_most(Force::Off),
            false if mentions(condition, "$1 ${1 $# $?") => self,
            false => Self { conditions: self.conditions + 1, ..self },
        }
    }
}

impl<'a, 'b> Walk<'a, 'b> {
    pub(super) fn new(
        source: &'a Source<'b>,
        code: Code<'a>,
        first_line: u32,
        options: Options,
        commands: &'a mut Vec<Command>,
    ) -> Self {
        let sets_errexit = code.0.contains("errexit") || code.0.contains("set -e");
        let (last_verdict, functions) = Default::default();
        Self { source, code, first_line, options, commands, last_verdict, sets_errexit, functions }
    }

    pub(super) fn script(mut self, root: Node<'_>) {
        let start = self.commands.len();
        self.last_verdict = flow::last_verdict(root, self.code);
        self.block(&children(root), Context { most: Force::Binding, heeded: true, conditions: 0 });
        let mut calls = HashMap::new();
        for command in &self.commands[start..] {
            for word in &command.words {
                let best = calls.entry(word.text.clone()).or_insert(Force::Off);
                *best = command.force.max(*best);
            }
        }
        // A file of nothing but functions is a library, and `"$@"` may call any of them.
        let is_library = children(root).last().is_some_and(|n| n.kind() == "function_definition");
        let uncalled =
            if is_library || calls.contains_key("$@") { Force::Binding } else { Force::Off };
        for (name, body) in self.functions {
            let force = calls.get(name).copied().unwrap_or(uncalled);
            self.commands[body].iter_mut().for_each(|inner| inner.force = inner.force.min(force));
        }
    }

    fn block(&mut self, statements: &[Node<'_>], mut context: Context) {
        for (index, &statement) in statements.iter().enumerate() {
            let next = statements.get(index + 1).map(|next| self.code.text(*next));
            let saved = next.is_some_and(|next| {
                let passed_on = next == "exit" || next == "return";
                passed_on || mentions(next, "$? PIPESTATUS") && self.is_judged_after(statement)
            });
            let outer = self.options.pipefail;
            let inspected = saved && next.is_some_and(|next| next.contains("PIPESTATUS"));
            self.options.pipefail |= inspected;
            let rest = self.code.0.get(statement.end_byte()..).unwrap_or_default();
            let detached = rest.trim_start_matches(' ').starts_with('&') && !rest.contains("wait ");
            let heeded = saved || self.options.errexit || next.is_none() && context.heeded;
            let own = Context { heeded, ..context };
            self.statement(statement, if detached { own.heeded_if(false) } else { own });
            if inspected {
                self.options.pipefail = outer;
            }
            context = self.after(statement, context);
        }
    }

    /// What a statement leaves for those that follow it.
    fn after(&self, statement: Node<'_>, context: Context) -> Context {
        let text = self.code.text(statement);
        match statement.kind() {
            _ if flow::is_exit(statement, self.code) => context.at_most(Force::Off),
            "command" if text.starts_with("trap ") && text.contains("exit 0") => {
                context.heeded_if(!mentions(text, "EXIT ERR"))
            }
            "if_statement" | "list" if flow::succeeds(statement, self.code) => {
                context.given(text.lines().next().unwrap_or_default())
            }
            _ => context,
        }
    }

    fn is_judged_after(&self, node: Node<'_>) -> bool {
        self.last_verdict >= node.end_byte()
    }

    /// Whether `handler`, which runs on a failure, passes that failure on.
    fn passes_on(&self, handler: Node<'_>) -> bool {
        flow::fails(handler, self.code) || flow::remembers(handler) && self.is_judged_after(handler)
    }

    fn statement(&mut self, node: Node<'_>, context: Context) {
        let inner = children(node);
        match (node.kind(), &inner[..]) {
            ("command" | "declaration_command" | "test_command", _) => self.command(node, context),
            ("variable_assignment", _) => self.command(node, context),
            ("list", &[left, right]) => {
                let between = self.code.0.get(left.end_byte()..right.start_byte());
                let is_test = left.kind() == "test_command"
                    || among(self.code.field(left, "name"), "test true false command which");
                let given = if is_test { context.given(self.code.text(left)) } else { context };
                let is_fallback = between.is_some_and(|operator| operator.contains("||"));
                let heeded = context.heeded_if(!is_fallback || self.passes_on(right));
                self.statement(left, if is_fallback { heeded } else { context });
                self.statement(right, given);
            }
            ("pipeline", stages) => self.pipeline(stages, None, context),
            ("redirected_statement", _) => self.redirected(node, context),
            ("negated_command", _) => self.block(&inner, context),
            ("if_statement" | "elif_clause" | "while_statement", [condition, body @ ..]) => {
                let is_loop = node.kind() == "while_statement";
                self.statement(*condition, context.heeded_if(is_loop || self.passes_on(node)));
                let given =
                    if is_loop { context } else { context.given(self.code.text(*condition)) };
                let is_branch = |node: &Node<'_>| node.kind().ends_with("_clause");
                let (then, others) =
                    body.split_at(body.iter().take_while(|n| !is_branch(n)).count());
                self.block(then, given);
                others.iter().for_each(|other| self.statement(*other, context));
            }
            ("case_statement", items) => items.iter().for_each(|n| self.statement(*n, context)),
            ("function_definition", [.., body]) => {
                let (start, outer) = (self.commands.len(), self.options);
                // It runs later, under whatever the script has set by then.
                self.options.errexit |= self.sets_errexit;
                self.statement(
                    *body,
                    Context { most: Force::Binding, heeded: true, conditions: 0 },
                );
                self.options = outer;
                self.functions.push((self.code.field(node, "name"), start..self.commands.len()));
            }
            _ => self.block(&inner, context),
        }
    }

    fn pipeline(&mut self, stages: &[Node<'_>], mut from: Option<usize>, context: Context) {
        for (index, stage) in stages.iter().enumerate() {
            let (start, is_last) = (self.commands.len(), index + 1 == stages.len());
            let own =
                if is_last || self.options.pipefail { context } else { context.heeded_if(false) };
            self.statement(*stage, own);
            let mut added = self.commands[start..].iter_mut();
            if let Some(first) =
                added.find(|c| c.output != Output::Passed || c.piped_from.is_none())
            {
                first.piped_from = first.piped_from.or(from);
            }
            if let Some(last) = self.commands[start..].last_mut() {
                last.piped_from = last.piped_from.or(from);
            }
            if !is_last {
                self.send(start, &Output::Passed);
            }
            from = self.commands.len().checked_sub(1);
        }
    }

    /// Sends on the output of the commands from `start`, where it has no other place to go.
    fn send(&mut self, start: usize, output: &Output) {
        let shown = self.commands[start..].iter_mut().filter(|c| c.output == Output::Shown);
        shown.for_each(|command| command.output = output.clone());
    }

    fn redirected(&mut self, node: Node<'_>, context: Context) {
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

    fn command(&mut self, node: Node<'_>, context: Context) {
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
        super::read(self.source, &script.text, outer.line, options, self.commands);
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
