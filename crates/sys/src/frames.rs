//! Records in a file that only grows. Each has a length and a checksum, so that damage shows.
//! The gate writes them, and `jail diff` and `jail undo` read them. `jail ask` sends one as its request.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io;

pub const HEADER_BYTES: usize = 8;

/// How many bytes follow this header.
pub fn body_length(header: &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(*header.first_chunk()?) as usize)
}

pub fn encode(record: &impl Serialize) -> io::Result<Vec<u8>> {
    let body = postcard::to_stdvec(record).map_err(io::Error::other)?;
    Ok([&(body.len() as u32).to_le_bytes()[..], &checksum(&body).to_le_bytes(), &body].concat())
}

/// Takes one record off the front of `bytes`. At their end or at damage, it leaves them as they are.
pub fn take<T: DeserializeOwned>(bytes: &mut &[u8]) -> Option<T> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (sum, rest) = rest.split_first_chunk()?;
    let (body, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    if checksum(body).to_le_bytes() != *sum {
        return None;
    }
    let record = postcard::from_bytes(body).ok()?;
    *bytes = rest;
    Some(record)
}

/// FNV-1a. It only has to catch damage, because nothing inside the jail can reach these files.
fn checksum(bytes: &[u8]) -> u32 {
    const OFFSET_BASIS: u32 = 0x811c_9dc5;
    const PRIME: u32 = 0x0100_0193;
    bytes.iter().fold(OFFSET_BASIS, |sum, byte| (sum ^ u32::from(*byte)).wrapping_mul(PRIME))
}
