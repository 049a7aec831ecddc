//! The hidden line by which a write is found again.

use espalier_core::version::digest;

const OPENING: &str = "<!-- espalier:";

/// Something that was posted on an item.
pub struct Post {
    pub account: String,
    pub body: String,
    pub url: String,
}

pub struct Marker(String);

impl Marker {
    pub fn new(key: &impl serde::Serialize) -> Self {
        Self(format!("{OPENING}{} -->", digest(key)))
    }

    /// A marker for one part of this write.
    pub fn part(&self, part: &impl serde::Serialize) -> Self {
        Self::new(&(&self.0, part))
    }

    pub fn sign(&self, text: &str) -> String {
        format!("{}\n\n{}", text.trim_end(), self.0)
    }

    /// Anyone can copy a marker, so it counts only from our own account, and only where we put it: at the end.
    pub fn find<'a>(&self, posts: &'a [Post], me: &str) -> Option<&'a Post> {
        posts.iter().find(|post| post.account.eq_ignore_ascii_case(me) && post.body.trim_end().ends_with(&self.0))
    }
}

pub fn is_signed(body: &str) -> bool {
    body.trim_end().lines().last().is_some_and(|line| line.starts_with(OPENING))
}
