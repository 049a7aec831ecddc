//! Finds the tests inside a Rust source file, and moves them between versions of it.
//! It works on tokens, so code that does not compile can still be taken apart.

use std::collections::HashSet;
use std::ops::Range;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

const DEEPEST: usize = 16;

#[derive(Debug, Default)]
pub struct Items {
    /// What the items were cut from: a file, or the inside of a module's braces.
    range: Range<usize>,
    items: Vec<Item>,
}

#[derive(Debug)]
struct Item {
    range: Range<usize>,
    /// Its keyword and name, as in `mod tests`.
    title: String,
    /// Marked `#[cfg(test)]`, or a test itself.
    for_tests: bool,
    is_test: bool,
    /// Under some other `cfg` than `test` alone, so perhaps never compiled.
    is_conditional: bool,
    /// The contents of an inline module.
    inner: Option<Items>,
}

pub struct File {
    text: String,
    root: Items,
}

impl File {
    /// A file that cannot be read as tokens has no items.
    pub fn new(text: String) -> Self {
        let tokens = text.parse().unwrap_or_default();
        let root = Items::of(tokens, 0..text.len(), 0);
        // Each parse is otherwise kept until the thread ends.
        proc_macro2::extra::invalidate_current_thread_spans();
        Self { text, root }
    }

    /// Each item that exists only for tests, without regard to spacing.
    pub fn test_items(&self) -> Vec<String> {
        self.root.select(&|item| item.for_tests, false).iter().map(|item| self.spelling(item)).collect()
    }

    /// Each test function, likewise.
    pub fn tests(&self) -> HashSet<String> {
        self.root.select(&|item| item.is_test, true).iter().map(|item| self.spelling(item)).collect()
    }

    /// The name and spelling of each test function that no `cfg` can leave out.
    pub fn sure_tests(&self) -> Vec<(&str, String)> {
        let found = self.root.select(&|item| item.is_test || item.is_conditional, true).into_iter();
        found
            .filter(|item| !item.is_conditional)
            .map(|item| (item.title.trim_start_matches("fn "), self.spelling(item)))
            .collect()
    }

    pub fn test_names(&self) -> HashSet<&str> {
        self.root.select(&|item| item.is_test, true).iter().map(|item| item.title.trim_start_matches("fn ")).collect()
    }

    /// Whether the program itself, and not just a module of tests, is different when testing.
    pub fn has_test_doubles(&self) -> bool {
        self.root
            .select(&|item| item.for_tests, false)
            .iter()
            .any(|item| !item.is_test && !item.title.starts_with("mod "))
    }

    /// The modules that it declares in other files, as `mod name`.
    pub fn modules(&self) -> Vec<&str> {
        let declared = self
            .root
            .items
            .iter()
            .filter(|item| item.title.starts_with("mod ") && item.inner.is_none() && !item.for_tests);
        declared.map(|item| item.title.as_str()).collect()
    }

    fn spelling(&self, item: &Item) -> String {
        self.text[item.range.clone()].split_whitespace().collect()
    }

    /// This file's program with `donor`'s tests in place of its own, less those that are `left_out`.
    pub fn with_tests_of(&self, donor: &Self, left_out: &HashSet<String>) -> String {
        self.graft(&self.root, donor, &donor.root, left_out)
    }

    fn graft(&self, host: &Items, donor: &Self, given: &Items, left_out: &HashSet<String>) -> String {
        let mut unplaced: Vec<&Item> =
            given.items.iter().filter(|item| item.for_tests || item.inner.is_some()).collect();
        let (mut text, mut at) = (String::new(), host.range.start);
        for item in &host.items {
            let twin = unplaced
                .iter()
                .position(|it| it.title == item.title && it.for_tests == item.for_tests)
                .map(|at| unplaced.remove(at));
            let (range, replacement) = match &item.inner {
                _ if item.for_tests => {
                    (&item.range, twin.map(|twin| donor.without(twin, left_out)).unwrap_or_default())
                }
                Some(inner) => (
                    &inner.range,
                    self.graft(
                        inner,
                        donor,
                        twin.and_then(|it| it.inner.as_ref()).unwrap_or(&Items::default()),
                        left_out,
                    ),
                ),
                None => continue,
            };
            // No blank lines are left where an item was, as a gate may check the formatting.
            let leaves_a_gap = replacement.is_empty() && self.text[range.end..].starts_with('\n');
            let before = &self.text[at..range.start];
            text += if leaves_a_gap { before.trim_end() } else { before };
            text += &replacement;
            at = range.end;
        }
        text += &self.text[at..host.range.end];
        for item in unplaced {
            match &item.inner {
                _ if item.for_tests => text += &format!("\n{}\n", donor.without(item, left_out)),
                Some(inner) => match self.graft(&Items::default(), donor, inner, left_out) {
                    tests if tests.trim().is_empty() => {}
                    tests => text += &format!("\n{} {{{tests}}}\n", item.title),
                },
                None => {}
            }
        }
        text
    }

    /// The text of `item` less the tests that are `left_out`, or nothing if that is all of them.
    fn without(&self, item: &Item, left_out: &HashSet<String>) -> String {
        let tests = item.inner.as_ref().map_or_else(|| vec![item], |inner| inner.select(&|it| it.is_test, true));
        let gone: Vec<_> = tests.iter().filter(|test| left_out.contains(&self.spelling(test))).collect();
        if !gone.is_empty() && gone.len() == tests.len() {
            return String::new();
        }
        let mut text = self.text[item.range.clone()].to_owned();
        gone.iter().rev().for_each(|test| {
            text.replace_range(test.range.start - item.range.start..test.range.end - item.range.start, "")
        });
        text
    }
}

impl Items {
    fn of(tokens: TokenStream, range: Range<usize>, depth: usize) -> Self {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let (mut rest, mut items) = (&tokens[..], Vec::new());
        while !rest.is_empty() {
            let (item, length) = Item::first_of(rest, depth);
            items.extend(item);
            rest = &rest[length..];
        }
        Self { range, items }
    }

    fn select(&self, wanted: &dyn Fn(&Item) -> bool, inside_tests_too: bool) -> Vec<&Item> {
        let each = self.items.iter().flat_map(|item| match &item.inner {
            _ if wanted(item) => vec![item],
            Some(inner) if inside_tests_too || !item.for_tests => inner.select(wanted, inside_tests_too),
            _ => Vec::new(),
        });
        each.collect()
    }
}

fn is_punct(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}

/// The identifiers in an attribute, nested ones included, with everything under `not` left out.
fn attribute_words(tokens: TokenStream, depth: usize) -> Vec<String> {
    let mut words = Vec::new();
    for token in tokens {
        match token {
            TokenTree::Ident(word) => words.push(word.to_string()),
            TokenTree::Group(group) if depth < 3 && words.last().is_none_or(|last| last != "not" && last != "any") => {
                let is_cfg = depth > 0 || words.first().is_some_and(|first| first == "cfg");
                words.extend(if is_cfg { attribute_words(group.stream(), depth + 1) } else { Vec::new() });
            }
            _ => {}
        }
    }
    words
}

impl Item {
    /// The item that `tokens` start with, and how many of them it takes. An inner attribute is none.
    fn first_of(tokens: &[TokenTree], depth: usize) -> (Option<Self>, usize) {
        if matches!(tokens, [hash, bang, TokenTree::Group(_), ..] if is_punct(hash, '#') && is_punct(bang, '!')) {
            return (None, 3);
        }
        let (mut at, mut for_tests, mut is_test, mut is_conditional) = (0, false, false, false);
        while let [hash, TokenTree::Group(attribute), ..] = &tokens[at..]
            && is_punct(hash, '#')
        {
            let words = attribute_words(attribute.stream(), 0);
            match words.first().map(String::as_str) {
                Some("cfg") => {
                    for_tests |= words.iter().any(|word| word == "test");
                    is_conditional |= words != ["cfg", "test"];
                }
                _ => {
                    is_test |= words
                        .last()
                        .is_some_and(|last| ["test", "rstest", "test_case", "quickcheck"].contains(&&**last))
                }
            }
            at += 2;
        }
        let idents = tokens[at..]
            .iter()
            .take(8)
            .take_while(|token| !matches!(token, TokenTree::Punct(_)))
            .filter(|it| matches!(it, TokenTree::Ident(_)));
        let words: Vec<_> = idents.map(ToString::to_string).collect();
        let keyword = |wanted: &[&str]| words.iter().position(|word| wanted.contains(&&**word));
        let braced = keyword(&["fn", "mod", "impl", "trait", "struct", "enum"]);
        let ends_at_brace = braced.is_some() || keyword(&["use", "const", "static", "type"]).is_none();
        let is_end = |token: &TokenTree| {
            is_punct(token, ';')
                || ends_at_brace && matches!(token, TokenTree::Group(it) if it.delimiter() == Delimiter::Brace)
        };
        let last = tokens[at..].iter().position(is_end).map_or(tokens.len() - 1, |offset| at + offset);
        let title = words[braced.unwrap_or_default()..].iter().take(2).cloned().collect::<Vec<_>>().join(" ");
        let inner = match &tokens[last] {
            TokenTree::Group(body) if title.starts_with("mod ") && depth < DEEPEST => Some(Items::of(
                body.stream(),
                body.span_open().byte_range().end..body.span_close().byte_range().start,
                depth + 1,
            )),
            _ => None,
        };
        let range = tokens[0].span().byte_range().start..tokens[last].span().byte_range().end;
        (Some(Self { range, title, for_tests: for_tests || is_test, is_test, is_conditional, inner }), last + 1)
    }
}
