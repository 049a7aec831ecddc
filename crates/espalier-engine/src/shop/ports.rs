//! Ten ports for each workspace in use, so that tests that want a port can run side by side.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::sync::atomic::{AtomicU32, Ordering};

use crate::{Error, Result};

/// Below the range from which systems pick ports for outgoing connections.
const FIRST: u32 = 20_000;
const BLOCKS: u32 = 1_150;
const SIZE: u16 = 10;

pub struct Ports {
    pub first: u16,
    /// Bound just past the block. It is the lock on it, for every process on this machine.
    _guard: UdpSocket,
}

impl Ports {
    pub fn reserve() -> Result<Self> {
        // Moving on each time keeps clear of sockets that the last user's tests left closing.
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let take = |_| {
            let block = NEXT.fetch_add(1, Ordering::Relaxed).wrapping_add(std::process::id().wrapping_mul(97)) % BLOCKS;
            let first = (FIRST + block * u32::from(SIZE + 1)) as u16;
            let guard = UdpSocket::bind((Ipv4Addr::LOCALHOST, first + SIZE)).ok()?;
            let is_taken = |port| {
                TcpListener::bind((Ipv4Addr::LOCALHOST, port))
                    .is_err_and(|error| error.kind() == std::io::ErrorKind::AddrInUse)
            };
            (!(first..first + SIZE).any(is_taken)).then_some(Self { first, _guard: guard })
        };
        (0..BLOCKS).find_map(take).ok_or_else(|| Error::System(format!("cannot find ten free ports from {FIRST} up")))
    }
}
