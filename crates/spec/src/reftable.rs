//! The ref records of one reftable file, as git's `Documentation/technical/reftable` gives them.
//! The bytes are hostile. Logs and indexes are neither read nor written.

use crate::text::hex;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// A ref's name and its value, which is an id in hexadecimal or `ref: NAME`. `None` deletes it.
pub type Entry = (OsString, Option<String>);

const MAX_NAME_BYTES: usize = 4096;
/// Names share their prefixes, so a small file could otherwise fill the memory.
pub const MAX_MEMORY_BYTES: usize = 256 << 20;
const MAX_BLOCK_BYTES: usize = (1 << 24) - 1;
/// The footer repeats the header, and adds five positions and a checksum.
const FOOTER_EXTRA: usize = 5 * 8 + 4;

pub struct Table {
    pub is_sha256: bool,
    /// The highest update index, which orders the tables of a stack.
    pub last_update: u64,
    pub entries: Vec<Entry>,
}

/// Returns `None` if the table is damaged.
pub fn parse(file: &[u8]) -> Option<Table> {
    let header_length = match file.strip_prefix(b"REFT")?.first()? {
        1 => 24,
        2 => 28,
        _ => return None,
    };
    let body = file.get(..file.len().checked_sub(header_length + FOOTER_EXTRA)?)?;
    let is_sha256 = body.get(..header_length)?.get(24..) == Some(b"s256");
    let block_size = number(&body[5..8]) as usize;
    let mut table = Table { is_sha256, last_update: number(&body[16..24]), entries: Vec::new() };
    // The first block starts at the top of the file, and holds the header.
    let (mut start, mut kind_at, mut room) = (0, header_length, MAX_MEMORY_BYTES);
    while body.get(kind_at) == Some(&b'r') {
        let end = start + number(body.get(kind_at + 1..kind_at + 4)?) as usize;
        let (rest, count) = body.get(kind_at + 4..end)?.split_last_chunk::<2>()?;
        let records = &rest[..rest.len().checked_sub(3 * number(count) as usize)?];
        parse_records(records, &mut table, &mut room)?;
        let is_padded = body.get(end) == Some(&0);
        start = if is_padded { end.max(start + block_size) } else { end };
        kind_at = start;
    }
    Some(table)
}

fn parse_records(mut rest: &[u8], table: &mut Table, room: &mut usize) -> Option<()> {
    let id_length = if table.is_sha256 { 32 } else { 20 };
    let mut name = Vec::new();
    while !rest.is_empty() {
        name.truncate(varint(&mut rest)?);
        let suffix_and_kind = varint(&mut rest)?;
        name.extend(rest.split_off(..suffix_and_kind >> 3)?);
        let _update = varint(&mut rest)?;
        let value = match suffix_and_kind & 7 {
            0 => None,
            // An annotated tag has a second id, of what it points at.
            ids @ (1 | 2) => Some(hex(&rest.split_off(..ids * id_length)?[..id_length])),
            3 => {
                let length = varint(&mut rest)?;
                Some(format!("ref: {}", String::from_utf8_lossy(rest.split_off(..length)?)))
            }
            _ => return None,
        };
        if name.len() > MAX_NAME_BYTES {
            return None;
        }
        let entry = (OsString::from_vec(name.clone()), value);
        *room = room.checked_sub(memory_of(&entry))?;
        table.entries.push(entry);
    }
    Some(())
}

pub fn memory_of((name, value): &Entry) -> usize {
    size_of::<Entry>() + name.len() + value.as_ref().map_or(0, String::len)
}

fn number(big_endian: &[u8]) -> u64 {
    big_endian.iter().fold(0, |value, byte| value << 8 | u64::from(*byte))
}

/// Git's variable-length number: seven bits a byte, and one added at each step.
pub fn varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = *rest.split_off_first()?;
        value |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}

fn push_varint(out: &mut Vec<u8>, mut value: usize) {
    let mut reversed = vec![value as u8 & 0x7f];
    while value >= 0x80 {
        value = (value >> 7) - 1;
        reversed.push(value as u8 | 0x80);
    }
    out.extend(reversed.iter().rev());
}

/// A file of one block. The entries must be sorted by name. Returns `None` if they don't fit, or
/// if a value is neither an id nor a name.
pub fn encode(table: &Table) -> Option<Vec<u8>> {
    let mut records = Vec::new();
    for (name, value) in &table.entries {
        let mut encoded = Vec::new();
        let kind = match value.as_deref().map(|value| (value, value.strip_prefix("ref: "))) {
            None => 0,
            Some((id, None)) => {
                for at in (0..if table.is_sha256 { 64 } else { 40 }).step_by(2) {
                    encoded.push(u8::from_str_radix(id.get(at..at + 2)?, 16).ok()?);
                }
                1
            }
            Some((_, Some(target))) => {
                push_varint(&mut encoded, target.len());
                encoded.extend(target.as_bytes());
                3
            }
        };
        // No name shares a prefix with the one before, and all have the table's update index.
        records.push(0);
        push_varint(&mut records, name.len() << 3 | kind);
        records.extend([name.as_bytes(), &[0], &encoded].concat());
    }
    let (version, hash): (u8, &[u8]) = if table.is_sha256 { (2, b"s256") } else { (1, b"") };
    let first_record = 24 + hash.len() + 4;
    let length = first_record + records.len() + 3 + 2;
    if length > MAX_BLOCK_BYTES {
        return None;
    }
    let three_bytes = |value: usize| (value as u32).to_be_bytes()[1..].to_vec();
    let update = table.last_update.to_be_bytes();
    let block_size = three_bytes(length.max(4096));
    let header = [&b"REFT"[..], &[version], &block_size, &update, &update, hash].concat();
    let restarts = [three_bytes(first_record), vec![0, 1]].concat();
    let footer = [&header[..], &[0; FOOTER_EXTRA - 4]].concat();
    let checksum = crc32(&footer).to_be_bytes();
    Some(
        [&header[..], b"r", &three_bytes(length), &records, &restarts, &footer, &checksum].concat(),
    )
}

fn crc32(bytes: &[u8]) -> u32 {
    const POLYNOMIAL: u32 = 0xedb8_8320;
    let shift = |sum: u32, _| (sum >> 1) ^ ((sum & 1) * POLYNOMIAL);
    !bytes.iter().fold(!0, |sum, byte| (0..8).fold(sum ^ u32::from(*byte), shift))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_table_and_survives_any_damage_to_it() {
        let records = [&b"\0\x23HEAD\0\x01x"[..], b"\x01\x09i\0", &[7; 20], b"\0\x08z\0"].concat();
        let length = (24 + 4 + records.len() + 2) as u8;
        let table =
            [&b"REFT\x01"[..], &[0; 19], &[b'r', 0, 0, length], &records, &[0; 2 + 68]].concat();
        let expected = [
            ("HEAD".into(), Some("ref: x".to_owned())),
            ("Hi".into(), Some("07".repeat(20))),
            ("z".into(), None),
        ];
        let parse = |file: &[u8]| Some(parse(file)?.entries);
        assert_eq!(parse(&table).unwrap(), expected);
        for at in 0..table.len() {
            for byte in [0, 1, b'r', 0x80, 0xff] {
                let mut damaged = table.clone();
                damaged[at] = byte;
                assert!(parse(&damaged).is_none_or(|refs| refs.len() <= records.len()));
            }
        }
        assert_eq!(parse(&table[..table.len() - 10]), None);
    }
}
