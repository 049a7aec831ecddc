//! Writes a record as a git index, version 2, as `gitformat-index` describes it. This happens at every
//! checkout, and going through a library's own entries and sort takes several times as long.

use bstr::BString;
use sha1::Digest;

use super::record::{Folder, Node, Stamp, Time};
use crate::{Kind, Oid};

const HEADER: &[u8; 8] = b"DIRC\0\0\0\x02";
/// A longer path has this as its stated length.
const LONG_PATH: usize = 0xfff;

pub fn encode(files: &Folder, hash: gix::hash::Kind) -> Vec<u8> {
    let mut index = Index { bytes: [&HEADER[..], &[0; 4]].concat(), entries: 0, path: Vec::new() };
    index.add_folder(files);
    let Index { mut bytes, entries, .. } = index;
    bytes[HEADER.len()..][..4].copy_from_slice(&entries.to_be_bytes());
    // The sum only guards against damage, so it can do without git's slow search for collisions.
    match hash {
        gix::hash::Kind::Sha1 => bytes.extend(sha1::Sha1::digest(&bytes)),
        _ => bytes.extend(sha2::Sha256::digest(&bytes)),
    }
    bytes
}

struct Index {
    bytes: Vec<u8>,
    entries: u32,
    path: Vec<u8>,
}

impl Index {
    fn add_folder(&mut self, folder: &Folder) {
        /// A folder sorts as its name with a slash after it.
        fn key<'a>(&(name, node): &(&'a BString, &Node)) -> impl Iterator<Item = &'a u8> + use<'a> {
            name.iter().chain(matches!(node, Node::Folder(_)).then_some(&b'/'))
        }
        let mut entries: Vec<_> = folder.entries.iter().collect();
        if entries.iter().any(|(_, node)| matches!(node, Node::Folder(_))) {
            entries.sort_by(|a, b| key(a).cmp(key(b)));
        }
        let above = self.path.len();
        for entry in &entries {
            self.path.extend(key(entry));
            match entry.1 {
                Node::Folder(below) => self.add_folder(below),
                Node::File(file) => self.add(file.leaf().kind, file.id.0, file.stamp.unwrap_or_default()),
                Node::Submodule(commit) => self.add(Kind::Commit, commit.0, Stamp::default()),
            }
            self.path.truncate(above);
        }
    }

    fn add(&mut self, kind: Kind, id: Oid, stamp: Stamp) {
        let time = |time: Time| [(time / 1_000_000_000) as u32, (time % 1_000_000_000) as u32];
        // The device and the owner are left at zero, as `core.checkStat = minimal` passes over them.
        let rest = [[0, stamp.inode as u32], [kind as u32, 0], [0, stamp.size as u32]];
        let fields = [time(stamp.changed), time(stamp.modified), rest[0], rest[1], rest[2]];
        let start = self.bytes.len();
        self.bytes.extend_from_slice(fields.map(|pair| pair.map(u32::to_be_bytes)).as_flattened().as_flattened());
        self.bytes.extend_from_slice(id.as_bytes());
        self.bytes.extend_from_slice(&(self.path.len().min(LONG_PATH) as u16).to_be_bytes());
        self.bytes.extend_from_slice(&self.path);
        self.bytes.resize(start + (self.bytes.len() - start + 1).next_multiple_of(8), 0);
        self.entries += 1;
    }
}
