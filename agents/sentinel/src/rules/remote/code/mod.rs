//! Follows downloaded and decoded values through code, to where they are run.

mod programs;

use std::collections::HashMap;

use tree_sitter::Node;

use super::Origin;
use crate::facts::Mark;
use crate::read::syntax::{self, Call, Code, Language, children, field, visit};
use crate::read::{Source, Trouble};
use crate::words::{among, ends, fingerprint, mentions, starts};

/// Code is parsed only if it has a word that runs something, and one that brings something in.
const RUNNING_WORDS: &str = "exec eval writeFile Function( runIn Script( subprocess system( popen \
    spawn Command runpy _compile import( loads(";
const FETCHING_WORDS: &str = "urlopen urlretrieve requests. httpx urllib3 fetch( axios got( \
    http.get https.get .request( require('http require(\"http http.Get http.NewRequest reqwest \
    ureq b64decode b32decode b85decode decodebytes fromhex unhexlify codecs.decode decompress \
    atob( base64 'hex' \"hex\" DecodeString fromCharCode socket net.Dial net.connect net.Socket \
    createConnection TcpStream curl wget /dev/tcp import('http import(\"http";

const DOWNLOADS: &str = "urlopen urlretrieve fetch axios got";
const CLIENTS: &str =
    "requests httpx urllib3 axios got http https reqwest ureq session client superagent";
const DECODINGS: &str = "b64decode urlsafe_b64decode standard_b64decode b32decode b85decode \
    a85decode decodebytes fromhex unhexlify decompress atob DecodeString fromCharCode";
const CONNECTIONS: &str = "socket.socket create_connection net.Dial net.connect net.Socket \
    createConnection TcpStream::connect";
const EVALUATIONS: &str = "exec eval execfile builtins.exec Function window.eval global.eval \
    globalThis.eval pickle.loads marshal.loads import vm.Script Script";
const PROCESSES: &str = "system popen Popen check_call check_output getoutput execv execvp execl \
    execlp execSync execFile execFileSync spawn spawnSync execa fork Command CommandContext \
    run_path";
struct Flow<'a, 'b> {
    source: &'a Source<'b>,
    code: Code<'a>,
    language: Language,
    first_line: u32,
    /// Variables, and functions that return such a value.
    names: HashMap<&'a str, Origin>,
    /// The strings and names that say where such a value was saved.
    files: HashMap<&'a str, Origin>,
    /// The strings and names that each variable was made from.
    made_from: HashMap<&'a str, Vec<&'a str>>,
    /// The function that is being read.
    function: &'a str,
    marks: Vec<Mark>,
}

pub(super) fn read(
    source: &Source<'_>,
    language: Language,
    text: &str,
    first_line: u32,
) -> Vec<Mark> {
    if !mentions(text, RUNNING_WORDS) || !mentions(text, FETCHING_WORDS) {
        return Vec::new();
    }
    let is_whole = std::ptr::eq(text, &*source.text);
    let inline = if is_whole { None } else { source.parse(language, text) };
    let Some(root) =
        (if is_whole { source.tree() } else { inline.as_ref().map(|tree| tree.root_node()) })
    else {
        return Vec::new();
    };
    let code = Code(text);
    for line in syntax::errors(root).into_iter().flat_map(|error| code.text(error).lines()) {
        if mentions(line, "eval( exec(") && mentions(line, FETCHING_WORDS) {
            source.note(Trouble::Unclear(fingerprint(line.trim())));
        }
    }
    let (names, files, made_from, marks) = Default::default();
    let mut flow =
        Flow { source, code, language, first_line, names, files, made_from, function: "", marks };
    flow.value(root);
    flow.marks
}

impl<'a> Flow<'a, '_> {
    /// Reads a piece of code, and says where its value came from, if from outside.
    fn value(&mut self, node: Node<'_>) -> Option<Origin> {
        let (kind, text) = (node.kind(), self.code.text(node));
        if let Some(call) = self.code.call(node) {
            return self.call(node, &call);
        }
        let pair = |left, right| Some((field(node, left)?, field(node, right)?));
        let binding = match kind {
            "identifier" => return self.names.get(text).cloned(),
            "variable_declarator" | "var_spec" | "const_spec" => pair("name", "value"),
            "let_declaration" | "let_condition" => pair("pattern", "value"),
            "as_pattern" => field(node, "alias").zip(node.named_child(0)),
            "keyword_argument" | "pair" => return self.value(field(node, "value")?),
            "attribute" | "member_expression" | "selector_expression" | "field_expression" => {
                return self.value(node.named_child(0)?).or_else(|| self.names.get(text).cloned());
            }
            _ if mentions(kind, "assignment short_var for_statement") => pair("left", "right"),
            _ => None,
        };
        if let Some((target, value)) = binding {
            let origin = self.value(value);
            self.bind(target, value, origin.as_ref());
            return field(node, "body").and_then(|body| self.value(body)).or(origin);
        }
        let is_function = mentions(kind, "function_de function_item method_de");
        let outer = self.function;
        if is_function {
            self.function = self.code.field(node, "name");
        }
        self.verify(node);
        let origin =
            children(node).into_iter().fold(None, |origin, child| self.value(child).or(origin));
        if kind.starts_with("return_") && !self.function.is_empty() {
            self.names.extend(origin.clone().map(|origin| (self.function, origin)));
        }
        self.function = outer;
        origin.filter(|_| {
            !is_function && !ends(kind, "statement block body") || kind == "expression_statement"
        })
    }

    fn bind(&mut self, target: Node<'_>, value: Node<'_>, origin: Option<&Origin>) {
        let is_member = mentions(target.kind(), "attribute member subscript");
        let names = if is_member { vec![self.code.text(target)] } else { self.atoms(target) };
        if ends(self.code.text(target), ".Stdin .Stdout") && origin == Some(&Origin::Connection) {
            self.mark(&Origin::Connection, target);
        }
        for name in names.into_iter().filter(|name| !among(name, "err _")) {
            self.made_from.insert(name, self.atoms(value));
            match origin {
                Some(origin) => _ = self.names.insert(name, origin.clone()),
                None => _ = self.names.remove(name),
            }
        }
    }

    /// The first few variables and strings in an expression, less the names of what it calls.
    fn atoms(&self, node: Node<'_>) -> Vec<&'a str> {
        const MAX_NODES: usize = 64;
        let is_module = |node, rest: &str| {
            rest.starts_with('.') && among(self.code.text(node), "os path fs sys subprocess")
        };
        let (mut atoms, mut seen) = (Vec::new(), 0);
        visit(node, |node| {
            let rest = self.code.0.get(node.end_byte()..).unwrap_or_default();
            let string = self.code.string(node);
            seen += 1;
            atoms.extend(
                string.or((among(node.kind(), "identifier shorthand_property_identifier_pattern")
                    && !starts(rest, "( :: !")
                    && !is_module(node, rest))
                .then(|| self.code.text(node))),
            );
            seen < MAX_NODES && (string.is_none() || string.is_some_and(|text| text.contains('{')))
        });
        atoms.retain(|atom| !among(atom, "w wb"));
        atoms
    }

    /// A digest that is compared, with a way out if it differs, vouches for all that came before.
    fn verify(&mut self, node: Node<'_>) {
        if !starts(node.kind(), "if_ assert_") || self.names.is_empty() && self.files.is_empty() {
            return;
        }
        let condition = field(node, "condition").unwrap_or(node);
        let made_from =
            self.atoms(condition).into_iter().flat_map(|atom| self.made_from.get(atom)).flatten();
        let words = made_from
            .fold(self.code.text(condition).to_owned(), |all, atom| all + atom)
            .to_lowercase();
        if mentions(&words, "sha256 sha512 sha384 digest checksum hash verify sum256")
            && mentions(&words, "!= == verify equal compare")
        {
            self.names.clear();
            self.files.clear();
        }
    }

    fn call(&mut self, node: Node<'_>, call: &Call<'_, 'a>) -> Option<Origin> {
        let receiver = self.value(call.callee);
        let (name, root) = (call.name, call.root());
        let own = self.brings_in(call);
        let (mut given, inherited) = (Vec::new(), own.clone().or(receiver.clone()));
        for argument in &call.arguments {
            // A callback gets what the call brings in.
            let parameters = field(*argument, "parameters").or(field(*argument, "parameter"));
            if let (Some(parameters), Some(origin)) = (parameters, &inherited) {
                self.names
                    .extend(self.atoms(parameters).into_iter().map(|name| (name, origin.clone())));
            } else if let (true, Some(origin)) =
                (among(self.code.text(*argument), "eval Function"), &inherited)
            {
                self.mark(origin, node);
            }
            given.push(self.value(*argument));
        }
        let any = given.iter().flatten().next().cloned();
        let is_python = self.language == Language::Python;
        let evaluates = among(call.path, EVALUATIONS) && (is_python || call.path != "exec")
            || starts(name, "runIn _compile");
        let starts_process = among(name, PROCESSES) && self.language != Language::Rust
            || root == "subprocess"
            || call.path.ends_with("Command::new")
            || name == "exec" && (call.path == "exec" || mentions(call.path, "child cp. shell"));
        if evaluates
            && matches!(
                self.language,
                Language::Python | Language::JavaScript | Language::TypeScript | Language::Tsx
            )
        {
            let fetched = call
                .arguments
                .first()
                .and_then(|first| self.code.string(*first))
                .filter(|url| name == "import" && url.starts_with("http"));
            let saved = call.arguments.first().and_then(|first| self.saved(*first));
            any.clone()
                .or(saved)
                .or(fetched.map(Origin::download))
                .inspect(|origin| self.mark(origin, node));
        } else if call.path == "require" {
            call.arguments
                .first()
                .and_then(|first| self.saved(*first))
                .inspect(|origin| self.mark(origin, node));
        } else if starts_process || among(name, "arg args") && call.path.contains("Command::new") {
            self.process(node, call, &given);
        } else if among(name, "dup2 pipe stdin")
            && (any == Some(Origin::Connection)
                || receiver == Some(Origin::Connection) && self.code.text(node).contains("stdin"))
        {
            let is_shell =
                mentions(self.code.0, "/bin/sh /bin/bash cmd.exe \"sh\" 'sh' \"bash\" 'bash'");
            is_shell.then(|| self.mark(&Origin::Connection, node));
        } else if mentions(&name.to_lowercase(), "verify checksum check_hash") {
            self.names.clear();
            self.files.clear();
        }
        self.save(call, own.as_ref().or(any.as_ref()).or(receiver.as_ref()), &given);
        if among(name, "push append extend") && any.is_some() {
            self.names.extend(any.clone().map(|origin| (root, origin)));
        }
        // Parsing it makes data of it.
        own.or(receiver)
            .or(any)
            .filter(|_| !among(name, "json parse Unmarshal len hexdigest digest") && root != "json")
    }

    fn brings_in(&self, call: &Call<'_, '_>) -> Option<Origin> {
        let (name, root, arguments) = (call.name, call.root(), &call.arguments);
        let texts = || arguments.iter().filter_map(|argument| self.code.string(*argument));
        let is_client = among(root, CLIENTS)
            || starts(call.path, "require('http require(\"http")
            || call.path.contains("Client");
        if among(name, DOWNLOADS) && (call.path == name || name != "fetch")
            || is_client && among(name, "get Get post request Do")
        {
            Some(Origin::download(texts().next().unwrap_or_default()))
        } else if among(name, DECODINGS)
            || among(call.path, "Buffer.from Buffer codecs.decode")
                && texts().any(|text| among(text, "base64 hex rot13 rot_13"))
            || name == "decode" && mentions(call.path, "base64 STANDARD hex::")
        {
            Some(Origin::Decoding)
        } else {
            ends(call.path, CONNECTIONS).then_some(Origin::Connection)
        }
    }

    fn mark(&mut self, origin: &Origin, node: Node<'_>) {
        self.marks.push(origin.run(self.first_line + syntax::line(node) - 1));
    }
}
