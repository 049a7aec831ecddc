//! The gates that only read the change: conflict markers, scope and secrets.

use std::collections::HashMap;

use bstr::ByteSlice;
use espalier_core::globs::Globs;
use espalier_core::secrets::Secret;

use crate::tree::{Change, Edit};

/// The files with conflict markers that the starting commit did not have. `conflicts` are the files
/// in which the base has markers that end in `label`, which never count as already there.
pub fn new_markers(change: &Change, conflicts: &[String], label: &str) -> Vec<String> {
    let edited = change.edits.iter().map(|edit| edit.path.as_bstr());
    let mut paths: Vec<_> = edited.chain(conflicts.iter().map(|path| path.as_bytes().as_bstr())).collect();
    paths.sort();
    paths.dedup();
    let after: Vec<_> = paths.iter().map(|path| markers(change.result.read(path))).collect();
    if after.iter().all(Vec::is_empty) {
        return Vec::new();
    }
    // One pool for all files, so that a fixture can be renamed or moved.
    let mut known: HashMap<Vec<u8>, usize> = HashMap::new();
    for path in &paths {
        let is_conflicted = conflicts.iter().any(|conflict| conflict.as_bytes() == *path);
        for line in
            markers(change.base.read(path)).into_iter().filter(|line| !is_conflicted || !line.contains_str(label))
        {
            *known.entry(line).or_default() += 1;
        }
    }
    let mut marked = Vec::new();
    for (path, lines) in paths.iter().zip(after) {
        let mut has_new = false;
        for line in lines {
            match known.get_mut(&line) {
                Some(left @ 1..) => *left -= 1,
                _ => has_new = true,
            }
        }
        marked.extend(has_new.then(|| path.to_string()));
    }
    marked
}

/// A line of `=======` alone is also how Markdown underlines a heading, so it does not count.
fn markers(file: Option<Vec<u8>>) -> Vec<Vec<u8>> {
    let text = file.filter(|bytes| !bytes[..bytes.len().min(8000)].contains(&0)).unwrap_or_default();
    let is_marker = |line: &&[u8]| {
        let run = line.iter().take_while(|byte| **byte == line[0]).count();
        let is_labelled = line.get(run) == Some(&b' ');
        // Longer runs are decoration, unless `conflict-marker-size` made Espalier write them.
        line.first().is_some_and(|first| b"<>".contains(first))
            && (run == 7 && (is_labelled || line.len() == 7) || run > 7 && line.contains_str("(espalier)"))
    };
    text.lines().filter(is_marker).map(<[u8]>::to_vec).collect()
}

pub fn outside_scope(change: &Change, scope: &Globs) -> Vec<String> {
    let outside = change.edits.iter().filter(|edit| !scope.is_empty() && !scope.matches(&edit.name));
    outside.map(|edit| edit.name.clone()).collect()
}

/// Each secret that the change writes into a file or its name, with the first such file.
pub fn leaks<'a>(change: &'a Change, secrets: &'a [Secret]) -> Vec<(&'a Secret, &'a Edit)> {
    let mut found: Vec<(&Secret, &Edit)> = Vec::new();
    for edit in change.edits.iter().filter(|edit| edit.new.is_some() && !secrets.is_empty()) {
        let contents = change.result.read(edit.path.as_ref()).unwrap_or_default();
        for secret in
            secrets.iter().filter(|secret| contents.contains_str(&secret.value) || edit.name.contains(&secret.value))
        {
            if found.iter().all(|(known, _)| *known != secret) {
                found.push((secret, edit));
            }
        }
    }
    found
}
