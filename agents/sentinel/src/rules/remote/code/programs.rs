//! Files that hold an outside value, and the programs that are started on them.

use tree_sitter::Node;

use super::Flow;
use crate::read::shell::{self, Options, SHELLS};
use crate::read::syntax::{self, Call};
use crate::rules::remote::{self, Origin};
use crate::words::{among, base_name, mentions, starts};

const WRITES: &str = "write write_bytes write_text writeFile writeFileSync WriteFile write_all \
    Write copyfileobj Copy copy pipe pipeline";

impl<'a> Flow<'a, '_> {
    /// Notes the file that a call writes an outside value to.
    pub(super) fn save(
        &mut self,
        call: &Call<'_, 'a>,
        origin: Option<&Origin>,
        given: &[Option<Origin>],
    ) {
        let Some(origin) =
            origin.filter(|_| among(call.name, WRITES) || call.name == "urlretrieve")
        else {
            return;
        };
        let skipped = usize::from(call.name == "urlretrieve");
        let places =
            call.arguments.iter().zip(given).skip(skipped).filter(|(_, origin)| origin.is_none());
        let places = places
            .map(|(node, _)| *node)
            .chain(call.callee.named_child(0).filter(|_| skipped == 0));
        for atom in places.flat_map(|place| self.atoms(place)).collect::<Vec<_>>() {
            let made_from = self.made_from.get(atom).into_iter().flatten().copied();
            self.files
                .extend(made_from.chain([atom]).map(|atom| (base_name(atom), origin.clone())));
        }
    }

    pub(super) fn saved(&self, node: Node<'_>) -> Option<Origin> {
        self.atoms(node).into_iter().find_map(|atom| self.files.get(base_name(atom)).cloned())
    }

    /// Judges a call that starts a program.
    pub(super) fn process(
        &mut self,
        node: Node<'_>,
        call: &Call<'_, 'a>,
        given: &[Option<Origin>],
    ) {
        let is_builder = among(call.name, "arg args");
        let mut words = if is_builder { self.atoms(call.callee) } else { Vec::new() };
        words.extend(call.arguments.iter().flat_map(|argument| self.atoms(*argument)));
        words.retain(|word| *word != "ctx");
        let whole = self.code.text(node);
        let is_interpreter = |word: &str| {
            among(base_name(word), SHELLS) || starts(word, "python node perl ruby executable")
        };
        let interprets = words.first().is_some_and(|first| is_interpreter(first))
            || mentions(whole, "sys.executable process.execPath");
        let first_operand = words
            .iter()
            .find(|word| !word.starts_with('-') && !is_interpreter(word) && **word != "process");
        let script = if interprets { first_operand } else { words.first() };
        let saved = script
            .and_then(|script| self.files.get(base_name(script)).or(self.names.get(script)))
            .cloned();
        let is_direct =
            call.arguments.first().is_some_and(|first| self.code.call(*first).is_some());
        let takes_code =
            interprets && (first_operand.is_none() || mentions(whole, "-c -e input")) || is_direct;
        let passed = given.iter().flatten().next().filter(|_| takes_code).cloned();
        saved.or(passed).inspect(|origin| self.mark(origin, node));
        let constants = words.iter().flat_map(|word| self.made_from.get(word)).flatten();
        let scripts: Vec<_> =
            words.iter().chain(constants).filter(|word| word.contains(' ')).copied().collect();
        let is_printed = words.first().is_some_and(|first| among(first, "echo grep git"));
        for script in scripts.into_iter().filter(|_| !is_printed) {
            let mut commands = Vec::new();
            shell::read(
                self.source,
                script,
                self.first_line + syntax::line(node) - 1,
                Options::default(),
                &mut commands,
            );
            let program = |command: &shell::Command| {
                self.files
                    .get(base_name(
                        &command
                            .operands()
                            .next()
                            .filter(|_| is_interpreter(command.program()))
                            .or(command.words.first())?
                            .text,
                    ))
                    .cloned()
            };
            commands.iter().find_map(program).inspect(|origin| self.mark(origin, node));
            self.marks.extend(remote::shell::read(self.source, &commands));
        }
    }
}
