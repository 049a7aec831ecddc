//! Adds one member to a JSON file, or takes one out, and leaves every other byte where it is.
//! Each is the exact inverse of the other, which an editor that tidies as it goes cannot promise.

use std::ops::Range;

use jsonc_parser::ast::Value as Node;
use jsonc_parser::common::Ranged;
use jsonc_parser::tokens::{Token, TokenAndRange};
use jsonc_parser::{CollectOptions, CommentCollectionStrategy, ParseOptions};
use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{PrettyFormatter, Serializer};

use crate::text;

const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

pub struct Document<'a> {
    text: &'a str,
    pub root: Option<Node<'a>>,
    tokens: Vec<TokenAndRange<'a>>,
}

/// An element of an array, or a key with its value.
#[derive(Clone)]
pub struct Member<'d> {
    pub key: Option<&'d str>,
    pub value: &'d Node<'d>,
    pub span: Range<usize>,
}

pub fn members<'d>(container: &'d Node<'d>) -> Vec<Member<'d>> {
    let member = |key, start, value: &'d Node<'d>| Member { key, value, span: start..value.end() };
    match container {
        Node::Object(object) => {
            object.properties.iter().map(|it| member(Some(it.name.as_str()), it.name.start(), &it.value)).collect()
        }
        Node::Array(array) => array.elements.iter().map(|value| member(None, value.start(), value)).collect(),
        _ => Vec::new(),
    }
}

/// Of a key that is given twice, the CLIs read the last.
pub fn member<'d>(object: &'d Node<'d>, key: &str) -> Option<Member<'d>> {
    members(object).into_iter().rfind(|member| member.key == Some(key))
}

impl<'a> Document<'a> {
    /// Reads JSON that may have comments and trailing commas.
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let collect = CollectOptions { comments: CommentCollectionStrategy::AsTokens, tokens: true };
        let allowed = ParseOptions {
            allow_comments: true,
            allow_trailing_commas: true,
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            allow_bare_decimal_point_numbers: false,
            allow_non_finite_numbers: false,
            allow_extended_string_escapes: false,
        };
        let parsed =
            jsonc_parser::parse_to_ast(text, &collect, &allowed).map_err(|error| format!("is not JSON: {error}"))?;
        Ok(Self { text, root: parsed.value, tokens: parsed.tokens.unwrap_or_default() })
    }

    pub fn has_comment(&self, span: &Range<usize>) -> bool {
        self.tokens.iter().any(|token| is_comment(token) && span.contains(&token.range.start))
    }

    /// The text of a document that has no value, with `value`.
    pub fn with_root(&self, value: &Value, line_break: &str) -> String {
        (pretty(value, "  ") + "\n").replace('\n', line_break) + self.text
    }

    pub fn without_root(&self, root: &Node) -> String {
        let rest = &self.text[root.end()..];
        [&self.text[..root.start()], rest.strip_prefix(text::line_break(rest.as_bytes())).unwrap_or(rest)].concat()
    }

    /// The text with a last member in `container`, laid out like its neighbours.
    /// If that spreads an empty container over lines, also the space that it had before its closing bracket.
    pub fn with(&self, container: &Node, key: Option<&str>, value: &Value) -> (String, Option<String>) {
        let gap = self.space_before(container.end() - 1);
        let last = members(container).pop().map(|member| member.span);
        let is_spread = self.text[gap.clone()].contains('\n');
        let spreads = last.is_none() && !is_spread && !self.is_one_full_line();
        let line_break = text::line_break(self.text.as_bytes());
        let (outer, unit) = (self.indent_at(container.start()), self.indent_unit());
        let key = key.map(|key| format!("{}: ", Value::from(key))).unwrap_or_default();

        let mut addition = if is_spread || spreads {
            let indent = last.as_ref().map_or(format!("{outer}{unit}"), |last| self.indent_at(last.start).to_owned());
            format!("\n{key}{}", pretty(value, unit)).replace('\n', &format!("{line_break}{indent}"))
        } else {
            format!("{}{key}{value}", if last.is_some() { " " } else { "" })
        };
        let has_trailing_comma = last.as_ref().is_some_and(|last| self.comma_after(last.end).is_some());
        if has_trailing_comma {
            addition.push(',');
        }

        let mut text = self.text.to_owned();
        if spreads {
            text.replace_range(gap.clone(), &format!("{line_break}{outer}"));
        }
        text.insert_str(gap.start, &addition);
        if let Some(last) = last.filter(|_| !has_trailing_comma) {
            text.insert(last.end, ',');
        }
        (text, spreads.then(|| self.text[gap].to_owned()))
    }

    /// The text without the member at `span`. `gap` is what [`Self::with`] gave.
    pub fn without(&self, container: &Node, span: &Range<usize>, gap: Option<&str>) -> String {
        let before = &self.tokens[..self.tokens.partition_point(|token| token.range.start < span.start)];
        let (comma_after, mut text) = (self.comma_after(span.end), self.text.to_owned());
        let ends_a_comment = before.last().is_some_and(|token| matches!(token.token, Token::CommentLine(_)));

        let rest = self.space_before(span.start).start..container.end() - 1;
        if let Some(gap) = gap.filter(|_| members(container).len() == 1 && !ends_a_comment && !self.has_comment(&rest))
        {
            text.replace_range(rest, gap);
            return text;
        }
        // Edits go from the end to the start, so that offsets stay true.
        if let Some(comma) = comma_after {
            text.remove(comma);
        }
        let ends_its_line = text[span.end..].trim_start_matches([' ', '\t']).starts_with(['\r', '\n']);
        let start = if ends_a_comment && !ends_its_line { span.start } else { rest.start };
        text.replace_range(start..span.end, "");
        let comma_before = before.iter().rfind(|token| !is_comment(token)).filter(|it| it.token == Token::Comma);
        if let Some(comma) = comma_before.filter(|_| comma_after.is_none()) {
            text.remove(comma.range.start);
        }
        text
    }

    fn comma_after(&self, offset: usize) -> Option<usize> {
        let next = self.tokens.iter().find(|token| token.range.start >= offset && !is_comment(token))?;
        (next.token == Token::Comma).then_some(next.range.start)
    }

    fn space_before(&self, offset: usize) -> Range<usize> {
        self.text[..offset].trim_end_matches(SPACE).len()..offset
    }

    fn indent_at(&self, offset: usize) -> &str {
        let line = self.text[..offset].rsplit('\n').next().unwrap_or_default();
        &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
    }

    fn indent_unit(&self) -> &str {
        let first = self.root.as_ref().and_then(|root| members(root).into_iter().next());
        first.map(|first| self.indent_at(first.span.start)).filter(|indent| !indent.is_empty()).unwrap_or("  ")
    }

    fn is_one_full_line(&self) -> bool {
        self.root.as_ref().is_some_and(|root| !members(root).is_empty() && !self.text[span_of(root)].contains('\n'))
    }
}

pub fn span_of(node: &Node) -> Range<usize> {
    node.start()..node.end()
}

fn is_comment(token: &TokenAndRange) -> bool {
    matches!(token.token, Token::CommentLine(_) | Token::CommentBlock(_))
}

fn pretty(value: &Value, indent: &str) -> String {
    let mut bytes = Vec::new();
    let formatter = PrettyFormatter::with_indent(indent.as_bytes());
    value.serialize(&mut Serializer::with_formatter(&mut bytes, formatter)).expect("memory takes any JSON value");
    String::from_utf8_lossy(&bytes).into_owned()
}
