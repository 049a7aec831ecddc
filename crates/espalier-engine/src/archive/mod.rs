//! What Espalier keeps in git: every attempt's tree, the receipts, and the branches that show them.

mod branches;
mod receipts;
mod trees;

pub use branches::Branches;
pub use receipts::{Proof, ReadReceipts, Receipts};
pub use trees::{Kept, Label, Trees, subject};
