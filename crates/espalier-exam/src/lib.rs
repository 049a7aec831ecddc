//! The rules by which gates judge a change: which files are judges and which are tests, what a JUnit
//! report says, and whether markers or secrets were added. Trees are read through [`Tree`], and
//! nothing here runs a command or touches a disk.

pub mod audit;
mod awareness;
mod config;
mod conventions;
mod judges;
pub mod junit;
mod old_tests;
pub mod output;
mod python;
mod reach;
pub mod relay;
mod rust;
pub mod scans;
mod test_files;
mod tree;

pub use judges::{Exam, Tampering};
pub use old_tests::OldTests;
pub use reach::Reach;
pub use test_files::{Revision, Source};
pub use tree::{Change, Edit, Kind, Tree};
