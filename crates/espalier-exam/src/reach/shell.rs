//! Reads shell text as the list of simple commands that it may run.

use std::collections::HashMap;

use tree_sitter::{Node, Parser};

use crate::conventions::CONDUITS;
use crate::tree::{ROOT, folder_of, name_of, resolve};

/// Stands for text that cannot be known without running something. As a pattern, it matches any.
pub const UNKNOWN: &str = "*";

const DEEPEST: usize = 200;
const LONGEST_WORD: usize = 128 << 10;

#[derive(Clone, Debug, Default)]
pub struct Invocation {
    /// With quotes removed and known variables filled in.
    pub words: Vec<String>,
    /// Where it runs, from the root.
    pub folder: String,
    /// The file that it reads as standard input.
    pub input: Option<String>,
    /// Something else decides by its output, or it is expected to fail.
    pub examined: bool,
    output: Option<String>,
}

pub type Variables = HashMap<String, String>;

pub fn invocations(text: &str, folder: &str, variables: &Variables) -> Vec<Invocation> {
    let mut parser = Parser::new();
    let parsed = parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok().and_then(|()| parser.parse(text, None));
    let mut walk = Walk { text, folder: folder.to_owned(), variables: variables.clone(), found: Vec::new(), depth: 0 };
    parsed.inspect(|tree| walk.statement(tree.root_node(), false));
    let mut found = walk.found;
    let mut read_later = std::collections::HashSet::new();
    for invocation in found.iter_mut().rev() {
        invocation.examined |= invocation.output.as_ref().is_some_and(|file| read_later.contains(file));
        // Showing a log after a failure is not judging by it.
        if invocation.words.first().is_some_and(|program| !CONDUITS.contains(&name_of(program)) && program != "rm") {
            read_later.extend(invocation.words.iter().skip(1).chain(&invocation.input).cloned());
        }
    }
    found
}

struct Walk<'a> {
    text: &'a str,
    folder: String,
    variables: Variables,
    found: Vec<Invocation>,
    depth: usize,
}

fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

fn field<'t>(node: Node<'t>, name: &str) -> Vec<Node<'t>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

impl Walk<'_> {
    fn source(&self, node: Node) -> &str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    fn statement(&mut self, node: Node, examined: bool) {
        // A long `a && b && …` nests to the left, and must not count as depth.
        let (mut first, mut rest) = (node, Vec::new());
        while let ("list", [left, right @ ..]) = (first.kind(), &children(first)[..]) {
            rest.extend(right.iter().rev().copied());
            first = *left;
        }
        if self.depth < DEEPEST {
            self.depth += 1;
            [first].into_iter().chain(rest.into_iter().rev()).for_each(|node| self.part(node, examined));
            self.depth -= 1;
        }
    }

    fn part(&mut self, node: Node, examined: bool) {
        match node.kind() {
            "command" => self.command(node, examined),
            "pipeline" => self.pipeline(node, examined),
            "negated_command" | "command_substitution" | "process_substitution" => self.each_child(node, true),
            "variable_assignment" => self.assign(node, "name"),
            "for_statement" => {
                self.assign(node, "variable");
                field(node, "body").into_iter().for_each(|body| self.statement(body, examined));
            }
            "subshell" => {
                let folder = self.folder.clone();
                self.each_child(node, examined);
                self.folder = folder;
            }
            "redirected_statement" => {
                field(node, "body").into_iter().for_each(|body| self.statement(body, examined));
                self.redirect(node);
            }
            "test_command" => {
                let words = self
                    .source(node)
                    .split_whitespace()
                    .map(|word| word.trim_matches(['"', '\'']).to_owned())
                    .collect();
                self.each_child(node, true);
                self.found.push(Invocation { words, folder: self.folder.clone(), ..Invocation::default() });
            }
            _ => self.each_child(node, examined),
        }
    }

    fn each_child(&mut self, node: Node, examined: bool) {
        children(node).into_iter().for_each(|child| self.statement(child, examined));
    }

    fn assign(&mut self, node: Node, name_field: &str) {
        let values: Vec<_> = field(node, "value").into_iter().map(|value| self.word(value)).collect();
        if let Some(name) = node.child_by_field_name(name_field) {
            let value = if let [one] = &values[..] { one.clone() } else { format!("{{{}}}", values.join(",")) };
            self.variables.insert(self.source(name).to_owned(), value);
        }
    }

    fn command(&mut self, node: Node, examined: bool) {
        let mut words = Vec::new();
        for part in field(node, "name").into_iter().flat_map(children).chain(field(node, "argument")) {
            let word = self.word(part);
            match part.kind() {
                // An unquoted variable may hold several words.
                "simple_expansion" | "expansion" => words.extend(word.split_whitespace().map(str::to_owned)),
                _ => words.push(word),
            }
        }
        if let [program, arguments @ ..] = &words[..]
            && matches!(&**program, "cd" | "pushd")
            && let Some(folder) = arguments.last().filter(|it| *it != UNKNOWN).and_then(|it| resolve(&self.folder, it))
        {
            self.folder = folder;
        }
        self.found.push(Invocation { words, folder: self.folder.clone(), examined, ..Invocation::default() });
        self.redirect(node);
    }

    /// Applies the redirections of `node` to the command that was found last.
    fn redirect(&mut self, node: Node) {
        let Some(last) = self.found.len().checked_sub(1) else { return };
        for redirect in field(node, "redirect") {
            let operator = self.source(redirect).trim_start_matches(['1', '&']).chars().next();
            let mut words =
                field(redirect, "destination").into_iter().map(|word| self.word(word)).collect::<Vec<_>>().into_iter();
            match (redirect.kind(), operator) {
                ("file_redirect", Some('<')) => self.found[last].input = words.next(),
                ("file_redirect", Some('>')) => {
                    self.found[last].output = words.next().filter(|file| file != "/dev/null" && file.len() > 1)
                }
                ("file_redirect", _) => _ = words.next(),
                _ => self.each_child(redirect, false),
            }
            self.found[last].words.extend(words);
        }
    }

    fn pipeline(&mut self, node: Node, examined: bool) {
        let mut earlier = self.found.len()..self.found.len();
        for stage in children(node) {
            self.statement(stage, examined);
            let (before, current) = self.found.split_at_mut(earlier.end);
            if let Some(reader) = current.last_mut() {
                let feeders = &mut before[earlier.start..];
                if let Some([program, file]) = feeders.last().map(|feeder| &feeder.words[..])
                    && program == "cat"
                {
                    reader.input = Some(file.clone());
                }
                if reader.words.first().is_some_and(|program| !CONDUITS.contains(&name_of(program))) {
                    // In `a && b | grep`, the parser may put `a` inside the pipeline too.
                    let last_stage = feeders
                        .iter()
                        .rposition(|it| it.words.first().is_some_and(|it| !CONDUITS.contains(&name_of(it))));
                    last_stage.inspect(|at| feeders[*at].examined = true);
                }
            }
            earlier.end = self.found.len();
        }
    }

    fn word(&mut self, node: Node) -> String {
        if self.depth >= DEEPEST {
            return UNKNOWN.to_owned();
        }
        self.depth += 1;
        let source = self.source(node).to_owned();
        let word = match node.kind() {
            "raw_string" => source.trim_matches('\'').to_owned(),
            "word" => source.replace('\\', ""),
            "string" | "concatenation" => self.pieces(node),
            "simple_expansion" | "expansion" => self.variable(&source),
            "command_substitution" | "process_substitution" => self.substitution(node),
            _ => source,
        };
        self.depth -= 1;
        if word.len() > LONGEST_WORD { UNKNOWN.to_owned() } else { word }
    }

    /// A word made of several parts, with the literal text between them.
    fn pieces(&mut self, node: Node) -> String {
        let quote = usize::from(node.kind() == "string");
        let (mut word, mut at) = (String::new(), node.start_byte() + quote);
        let literal = |text: Option<&str>| text.unwrap_or_default().replace("\\\"", "\"").replace("\\$", "$");
        for part in children(node).into_iter().filter(|part| part.kind() != "string_content") {
            word += &literal(self.text.get(at..part.start_byte()));
            word += &self.word(part);
            at = part.end_byte();
        }
        word + &literal(self.text.get(at..node.end_byte().saturating_sub(quote)))
    }

    fn variable(&self, source: &str) -> String {
        let inner = source.trim().trim_start_matches(['$', '{']).trim_end_matches('}');
        let (name, rest) =
            inner.split_at(inner.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(inner.len()));
        let value = match name {
            "PWD" => Some(self.here()),
            "BASH_SOURCE" => self.variables.get("0").cloned(),
            _ => self.variables.get(name).cloned(),
        };
        match (value, rest) {
            (Some(value), "%/*") => folder_of(&value).to_owned(),
            (Some(value), _) => value,
            (None, _) => rest.strip_prefix(":-").or(rest.strip_prefix(":=")).unwrap_or(UNKNOWN).to_owned(),
        }
    }

    fn here(&self) -> String {
        format!("{ROOT}/{}", self.folder)
    }

    /// The few commands whose output is a path that can be known.
    fn substitution(&mut self, node: Node) -> String {
        let (folder, start) = (self.folder.clone(), self.found.len());
        self.each_child(node, true);
        let words: Vec<_> =
            self.found[start..].last().iter().flat_map(|last| &last.words).map(String::as_str).collect();
        let output = match words[..] {
            ["pwd", ..] => self.here(),
            ["dirname", .., path] => Some(folder_of(path)).filter(|it| !it.is_empty()).unwrap_or(".").to_owned(),
            ["realpath" | "readlink" | "echo", .., path] => path.to_owned(),
            ["git", "rev-parse", "--show-toplevel"] => ROOT.to_owned(),
            _ => UNKNOWN.to_owned(),
        };
        self.folder = folder;
        output
    }
}
