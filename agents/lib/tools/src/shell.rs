//! Finds every command in a line of shell. Where that cannot be done, it finds an unknown one.

use tree_sitter::{Node, Parser};

use crate::call::{Deed, patched};

type Word = Option<String>;

/// What `script` does, the scripts that it hands to `sh -c` or `eval` included.
pub(crate) fn deeds(script: &str) -> Vec<Deed> {
    let mut found = Found { deeds: Vec::new(), scripts: vec![script.into()] };
    let mut left = SCRIPT_BYTES;
    while let Some(script) = found.scripts.pop() {
        let fits = left.checked_sub(script.len()).inspect(|rest| left = *rest).is_some();
        if !fits || found.read(&script).is_none() {
            found.unknown();
        }
    }
    found.deeds
}

struct Found {
    deeds: Vec<Deed>,
    /// Still to be read.
    scripts: Vec<String>,
}

impl Found {
    fn unknown(&mut self) {
        self.deeds.extend([Deed::Run(vec![None]), Deed::Edit(None)]);
    }

    fn read(&mut self, script: &str) -> Option<()> {
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
        let tree = parser.parse(script, None)?;
        let mut sound = !tree.root_node().has_error() && !splits_differently(script);
        let mut nodes = vec![tree.root_node()];
        while let Some(node) = nodes.pop() {
            sound &= !hides_a_command(node, script);
            match node.kind() {
                "command" => self.command(node, script),
                "file_redirect" => self.redirect(node, script),
                kind if PLAIN.contains(&kind) => {}
                _ => self.deeds.push(Deed::Syntax),
            }
            nodes.extend(node.named_children(&mut node.walk()));
        }
        sound.then_some(())
    }

    fn command(&mut self, node: Node, script: &str) {
        let name = node.child_by_field_name("name").and_then(|name| name.named_child(0));
        let nodes = name.into_iter().chain(field(node, "argument"));
        let mut words: Vec<_> = nodes.map(|node| word(node, script)).collect();
        self.deeds.push(Deed::Run(words.clone()));
        self.look_into(&words, script);
        let first = match program(&words) {
            "find" => words.iter().position(|it| it.as_deref().is_some_and(is_find_action)),
            name => WRAPPERS.contains(&name).then_some(0),
        };
        let Some(first) = first else { return };
        if words.len() > WRAPPED_WORDS {
            return self.unknown();
        }
        // Both add words of their own.
        let (given, adds) = (words.len(), ["find", "xargs"].map(|it| Some(it.to_owned())));
        if words.iter().any(|word| adds.contains(word)) {
            words.push(None);
        }
        for start in first + 1..given {
            self.deeds.push(Deed::MayRun(words[start..].to_vec()));
            self.look_into(&words[start..], script);
        }
    }

    /// Some commands take a script as an argument.
    fn look_into(&mut self, words: &[Word], script: &str) {
        let args = words.get(1..).unwrap_or_default();
        let known: Vec<_> = args.iter().flatten().cloned().collect();
        let option = |letter| known.iter().any(|arg| is_short_option(arg, letter));
        let mut operands = known.iter().filter(|arg| !arg.starts_with(['-', '+'])).cloned();
        let all_known = known.len() == args.len();
        match program(words) {
            "apply_patch" => self.deeds.extend(patched(script)),
            "eval" | "watch" if all_known => self.scripts.push(known.join(" ")),
            "trap" if all_known => self.scripts.extend(operands.next()),
            "env" if option('S') || known.iter().any(|it| it.starts_with("--s")) => self.unknown(),
            "alias" | "eval" | "trap" | "watch" => self.unknown(),
            shell if !SHELLS.contains(&shell) => {}
            _ if all_known && option('c') => self.scripts.extend(operands),
            // What is in a file is as far out of sight as what is in any other program.
            _ if all_known
                && !option('s')
                && !option('o')
                && operands.next().is_some_and(|it| !it.starts_with("/dev/")) => {}
            _ => self.unknown(),
        }
    }

    fn redirect(&mut self, node: Node, script: &str) {
        let operator = node.children(&mut node.walk()).find(|part| !part.is_named());
        let operator = operator.map_or("", |operator| operator.kind());
        for target in field(node, "destination") {
            let file = word(target, script);
            let stream = operator.ends_with('&') && target.kind() == "number";
            if !stream
                && !matches!(file.as_deref(), Some("/dev/null" | "/dev/stderr" | "/dev/stdout"))
            {
                let deed = if operator == "<" { Deed::Read } else { Deed::Edit };
                self.deeds.push(deed(file.filter(|it| !it.starts_with('~')).map(Into::into)));
            }
        }
    }
}

/// The program's name without its folder, or nothing if it is not known.
fn program(words: &[Word]) -> &str {
    words.first().and_then(|word| word.as_deref()?.rsplit('/').next()).unwrap_or_default()
}

/// The word that the command gets, if nothing in it is expanded.
fn word(node: Node, script: &str) -> Word {
    let text = &script[node.byte_range()];
    let braces = node.kind() == "concatenation"
        && text.contains('{')
        && (text.contains(',') || text.contains(".."));
    if braces || !is_literal(node, script) {
        return None;
    }
    let [word] = shlex::split(text)?.try_into().ok()?;
    Some(word)
}

fn is_literal(node: Node, script: &str) -> bool {
    let mut cursor = node.walk();
    match node.kind() {
        "raw_string" | "string_content" => true,
        "word" | "number" => !script[node.byte_range()].contains(['*', '?', '[', '$', '`']),
        "string" => node.named_children(&mut cursor).all(|part| part.kind() == "string_content"),
        "concatenation" => node.children(&mut cursor).all(|part| is_literal(part, script)),
        _ => false,
    }
}

/// Whether a shell would find something here that the grammar does not.
fn hides_a_command(node: Node, script: &str) -> bool {
    let (text, before) = (&script[node.byte_range()], &script[..node.start_byte()]);
    let substitutes = || text.replace("\\\\", "").replace("\\`", "").replace("\\$", "");
    let substitutes = || substitutes().contains('`') || substitutes().contains("$(");
    match node.kind() {
        "comment" => {
            let earlier = before.strip_suffix([' ', '\t', '\n', ';']);
            !before.is_empty() && earlier.is_none_or(|earlier| earlier.ends_with('\\'))
        }
        "command_substitution" => text.starts_with('`') && text.contains('\\'),
        // It takes the words after a redirection for further targets.
        "file_redirect" => field(node, "destination").len() > 1,
        "heredoc_redirect" => {
            let start = node.children(&mut node.walk()).find(|it| it.kind() == "heredoc_start");
            let quoted =
                start.is_some_and(|it| script[it.byte_range()].contains(['\'', '"', '\\']));
            !field(node, "argument").is_empty() || (!quoted && substitutes())
        }
        "word" => text.contains('\n') || substitutes(),
        "string_content" | "regex" | "extglob_pattern" => substitutes(),
        // Quotes mean less in these, and a subscript is evaluated.
        "expansion" | "arithmetic_expansion" | "subscript" => substitutes(),
        _ => false,
    }
}

/// The grammar ends a word at any space or continued line, where a shell does not.
fn splits_differently(script: &str) -> bool {
    let odd = |c: char| (c.is_control() || c.is_whitespace()) && !" \t\n".contains(c);
    let mut continued = script.match_indices("\\\n").map(|(at, _)| &script[..at]);
    script.contains(odd) || continued.any(|before| !before.ends_with([' ', '\t']))
}

fn field<'a>(node: Node<'a>, name: &str) -> Vec<Node<'a>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

fn is_short_option(word: &str, letter: char) -> bool {
    word.starts_with('-') && !word.starts_with("--") && word.contains(letter)
}

fn is_find_action(word: &str) -> bool {
    word.starts_with("-exec") || word.starts_with("-ok")
}

/// Syntax that only arranges commands and their words.
const PLAIN: [&str; 31] = [
    "ansi_c_string",
    "command_name",
    "command_substitution",
    "comment",
    "concatenation",
    "do_group",
    "elif_clause",
    "else_clause",
    "file_descriptor",
    "heredoc_body",
    "heredoc_content",
    "heredoc_end",
    "heredoc_redirect",
    "heredoc_start",
    "herestring_redirect",
    "if_statement",
    "list",
    "negated_command",
    "number",
    "pipeline",
    "process_substitution",
    "program",
    "raw_string",
    "redirected_statement",
    "simple_expansion",
    "special_variable_name",
    "string",
    "string_content",
    "subshell",
    "variable_name",
    "word",
];

/// Commands that run the rest of their words.
const WRAPPERS: [&str; 18] = [
    "builtin", "busybox", "command", "coproc", "doas", "env", "exec", "flock", "ionice", "nice",
    "nohup", "npx", "setsid", "stdbuf", "sudo", "time", "timeout", "xargs",
];

const SHELLS: [&str; 7] = [".", "bash", "dash", "ksh", "sh", "source", "zsh"];

/// More than a model writes in one call. It bounds the time that one call costs the worker.
const SCRIPT_BYTES: usize = 128 << 10;

/// Each word after a wrapper may start a command, so the work grows with the square of this.
const WRAPPED_WORDS: usize = 64;
