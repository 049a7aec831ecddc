//! Hears from the kernel which folders have changed, so that a scan can pass over all the others.
//!
//! Linux's fanotify does this for any user. Unlike inotify it has a quota that editors and test
//! runners do not draw on, so every file can be watched, which is the only way to hear of a hard link.

use bstr::BString;

/// What has happened since the sentry was last asked.
pub enum Heard {
    /// Nothing changed but the entries of these folders, and the files in them.
    Only(Vec<BString>),
    Anything,
}

pub use system::Sentry;

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "no safe wrapper of fanotify reads file handles")]
mod system {
    use std::collections::{HashMap, HashSet};
    use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
    use std::sync::Mutex;

    use bstr::{BStr, ByteSlice};
    use rustix::io::Errno;
    use rustix::path::Arg;

    use super::*;
    use crate::repo::lock;

    /// A write through a mapping is reported when its file is closed, at the latest as its process ends.
    const OF_FOLDERS: u64 = libc::FAN_MODIFY
        | libc::FAN_CLOSE_WRITE
        | libc::FAN_ATTRIB
        | libc::FAN_CREATE
        | libc::FAN_DELETE
        | libc::FAN_MOVE
        | libc::FAN_ONDIR
        | libc::FAN_EVENT_ON_CHILD;
    /// A new link is reported only to the file itself, as a change of its attributes.
    const OF_FILES: u64 = libc::FAN_ATTRIB | libc::FAN_DELETE_SELF;

    /// The bytes of a `struct file_handle`, by which events name a file or folder.
    type Handle = Vec<u8>;
    const HANDLE_HEADER: usize = 8;

    pub struct Sentry {
        group: OwnedFd,
        folders: Mutex<HashMap<Handle, BString>>,
    }

    impl Sentry {
        pub fn new() -> Option<Self> {
            let flags = libc::FAN_CLOEXEC | libc::FAN_NONBLOCK | libc::FAN_REPORT_FID | libc::FAN_REPORT_DIR_FID;
            // SAFETY: the call takes no pointer.
            let group = unsafe { libc::fanotify_init(flags, 0) };
            // SAFETY: on success the descriptor is new and ours.
            (group >= 0).then(|| Self { group: unsafe { OwnedFd::from_raw_fd(group) }, folders: Mutex::default() })
        }

        /// False if it cannot be watched, as on some file systems or past the quota.
        pub fn watch_folder(&self, folder: BorrowedFd, path: &BStr) -> bool {
            let Some(handle) = handle_of(folder) else { return false };
            lock(&self.folders).insert(handle, path.to_owned());
            self.mark(OF_FOLDERS, folder, ".".into())
        }

        pub fn watch_file(&self, folder: BorrowedFd, name: &BStr) -> bool {
            self.mark(OF_FILES, folder, name)
        }

        fn mark(&self, events: u64, folder: BorrowedFd, name: &BStr) -> bool {
            let (group, flags) = (self.group.as_raw_fd(), libc::FAN_MARK_ADD | libc::FAN_MARK_DONT_FOLLOW);
            // SAFETY: both descriptors are open, and the name ends in a zero.
            let mark = |name: &std::ffi::CStr| unsafe {
                Ok(libc::fanotify_mark(group, flags, events, folder.as_raw_fd(), name.as_ptr()))
            };
            name.as_bytes().into_with_c_str(mark) == Ok(0)
        }

        pub fn listen(&self) -> Heard {
            let mut events = HashMap::<Handle, u64>::new();
            let mut buffer = [0; 16 << 10];
            let is_whole = loop {
                match rustix::io::read(&self.group, &mut buffer) {
                    Ok(length) => {
                        let mut unread = &buffer[..length];
                        while let Some((handle, mask, rest)) = first_event(unread) {
                            *events.entry(handle.to_vec()).or_default() |= mask;
                            unread = rest;
                        }
                    }
                    Err(error) => break error == Errno::AGAIN,
                }
            };
            let (folders, mut changed) = (lock(&self.folders), HashSet::new());
            for (handle, mask) in events {
                match folders.get(&handle) {
                    Some(path) => _ = changed.insert(path.clone()),
                    // A file that is no more has left its folder, and that folder has said so.
                    None if mask & libc::FAN_DELETE_SELF != 0 => {}
                    // A file has gained or lost a link, or events were dropped.
                    None => return Heard::Anything,
                }
            }
            if is_whole { Heard::Only(changed.into_iter().collect()) } else { Heard::Anything }
        }
    }

    /// The first handle of an event, what happened, and the events after it. The handle is that of
    /// the folder where there is one. An overflow has none.
    fn first_event(bytes: &[u8]) -> Option<(&[u8], u64, &[u8])> {
        const HANDLE_AT: usize =
            size_of::<libc::fanotify_event_metadata>() + size_of::<libc::fanotify_event_info_fid>();
        let length = u32::from_ne_bytes(*bytes.first_chunk()?) as usize;
        let (event, rest) = bytes.split_at_checked(length)?;
        let mask = event.get(std::mem::offset_of!(libc::fanotify_event_metadata, mask)..)?.first_chunk()?;
        Some((event.get(HANDLE_AT..).and_then(leading_handle).unwrap_or_default(), u64::from_ne_bytes(*mask), rest))
    }

    fn leading_handle(bytes: &[u8]) -> Option<&[u8]> {
        bytes.get(..HANDLE_HEADER + u32::from_ne_bytes(*bytes.first_chunk()?) as usize)
    }

    fn handle_of(folder: BorrowedFd) -> Option<Handle> {
        let mut words = [0u32; (HANDLE_HEADER + libc::MAX_HANDLE_SZ as usize) / 4];
        words[0] = libc::MAX_HANDLE_SZ as u32;
        let (handle, mut mount) = (words.as_mut_ptr().cast(), 0);
        // SAFETY: the handle is aligned, and has the room that its first field claims.
        let status = unsafe {
            libc::name_to_handle_at(folder.as_raw_fd(), c"".as_ptr(), handle, &mut mount, libc::AT_EMPTY_PATH)
        };
        leading_handle(words.map(u32::to_ne_bytes).as_flattened()).filter(|_| status == 0).map(Vec::from)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::os::fd::BorrowedFd;

    pub enum Sentry {}

    impl Sentry {
        pub fn new() -> Option<Self> {
            None
        }

        pub fn watch_folder(&self, _: BorrowedFd, _: &bstr::BStr) -> bool {
            match *self {}
        }

        pub fn watch_file(&self, _: BorrowedFd, _: &bstr::BStr) -> bool {
            match *self {}
        }

        pub fn listen(&self) -> super::Heard {
            match *self {}
        }
    }
}
