//! Names for refs and files, made from ids that may hold anything.

use crate::version::digest;

const LONGEST: usize = 80;
pub const LONGEST_ID: usize = 200;

pub fn is_usable_id(id: &str) -> bool {
    !id.trim().is_empty() && id.len() <= LONGEST_ID && !id.contains(char::is_control)
}

/// `id` itself if git and every file system take it, or else a likeness with a hash of the id.
pub fn slug(id: &str) -> String {
    let likeness = likeness(id);
    if likeness == id { likeness } else { format!("{likeness}-{}", &digest(&id)[..8]) }
}

/// A name that no other id shares, even where case is ignored. It holds no dot or slash.
pub fn key(id: &str) -> String {
    format!("{}-{}", likeness(id).replace('.', "-"), &digest(&id)[..10])
}

fn likeness(id: &str) -> String {
    let safe = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
    let text: String = id.chars().map(|c| if safe(c) { c } else { '-' }).collect();
    let text = text[..text.floor_char_boundary(LONGEST)].replace("..", "-").replace(".lock", "-lock");
    match text.trim_matches(['.', '-']) {
        "" => "task".to_owned(),
        trimmed => trimmed.to_owned(),
    }
}

/// The two kinds of branch that show a task's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shelf {
    Node,
    Quarantine,
}

/// Branch names for a task, best first. Later ones serve when earlier ones belong to someone else.
pub fn branches(shelf: Shelf, plan_key: &str, id: &str) -> Vec<String> {
    let shelf = match shelf {
        Shelf::Node => "node",
        Shelf::Quarantine => "quarantine",
    };
    let (slug, mark) = (slug(id), &digest(&(plan_key, id))[..6]);
    let mut names = vec![format!("{shelf}/{slug}"), format!("{shelf}/{slug}-{mark}")];
    names.extend((1..=3).map(|n| format!("{shelf}-{mark}-{n}/{slug}")));
    names
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn ordinary_ids_are_their_own_slug() {
        for id in ["export", "ENG-12", "v1.2", "7", "выгрузка"] {
            assert_eq!(slug(id), id);
        }
    }

    #[test]
    fn awkward_ids_get_safe_names_of_their_own() {
        let long = "x".repeat(200);
        let ids = ["a/b#3", "a-b-3", "..", "...", ".", "-rf", "x.lock", "a b", "@{", "A", "a", &long];
        let keys: HashSet<_> = ids.iter().map(|id| key(id).to_lowercase()).collect();
        let slugs: HashSet<_> = ids.iter().map(|id| slug(id)).collect();
        assert_eq!((keys.len(), slugs.len()), (ids.len(), ids.len()));
        for name in slugs {
            assert!(!name.contains(['/', ' ', '#', '@']) && !name.contains(".."), "{name}");
            assert!(!name.starts_with(['.', '-']) && !name.ends_with(".lock") && name.len() < 100, "{name}");
        }
    }
}
