//! Walks a script's syntax tree, carrying down what a failure at each place comes to.

mod command;

use std::collections::HashMap;

use tree_sitter::Node;

use super::{Command, Force, Options, Output, flow};
use crate::read::Source;
use crate::read::syntax::{Code, children};
use crate::words::{among, mentions, parts};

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
            for inner in &mut self.commands[body] {
                (inner.force, inner.function) = (inner.force.min(force), name.into());
            }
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

    /// Whether a loop that ends at its first success can still fail the script.
    fn is_retry_judged(&self, success: Node<'_>) -> bool {
        let rest = self.code.0.get(success.end_byte()..).unwrap_or_default();
        self.is_judged_after(success) || parts(rest).all(|word| word == "done")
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
                let heeded = match is_fallback {
                    true => self.passes_on(right),
                    false => {
                        !self.code.text(right).starts_with("break") || self.is_retry_judged(right)
                    }
                };
                self.statement(
                    left,
                    if is_fallback || !heeded { context.heeded_if(heeded) } else { context },
                );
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
}
