//! Parses the refs out of one reftable, as git's `technical/reftable` gives it. The bytes are hostile.

use jail_spec::text::hex;

const REF_BLOCK: u8 = b'r';
const FOOTER_AFTER_HEADER: usize = 44;
const MAX_NAME_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Object(String),
    Symbolic(Vec<u8>),
}

/// Each ref with its target, or with `None` if this table deletes it. The result is `None` if the
/// table is damaged, or if its names need more memory than is left in `room`.
pub fn parse(table: &[u8], room: &mut usize) -> Option<Vec<(Vec<u8>, Option<Target>)>> {
    let (header_length, id_length) = match (table.get(..5)?, table.get(24..28)?) {
        (b"REFT\x01", _) => (24, 20),
        (b"REFT\x02", b"sha1") => (28, 20),
        (b"REFT\x02", b"s256") => (28, 32),
        _ => return None,
    };
    let blocks = table.get(..table.len().checked_sub(header_length + FOOTER_AFTER_HEADER)?)?;
    let block_size = big_endian(&table[5..8]);
    let mut refs = Vec::new();
    // The first block's length includes the file's header.
    let (mut start, mut at) = (0, header_length);
    while blocks.get(at) == Some(&REF_BLOCK) {
        let end = start + big_endian(blocks.get(at + 1..at + 4)?);
        let restarts = big_endian(blocks.get(end.checked_sub(2)?..end)?);
        let records = blocks.get(at + 4..end.checked_sub(2 + 3 * restarts)?)?;
        parse_records(records, id_length, &mut refs, room)?;
        // Git looks only at the first byte of the padding, so the rest mustn't hide the next block.
        start = if blocks.get(end) == Some(&0) { end.max(start + block_size) } else { end };
        at = start;
    }
    Some(refs)
}

fn parse_records(
    mut rest: &[u8],
    id_length: usize,
    refs: &mut Vec<(Vec<u8>, Option<Target>)>,
    room: &mut usize,
) -> Option<()> {
    let mut name = Vec::new();
    while !rest.is_empty() {
        // Each name is given as what to keep of the one before, and what to add.
        let (kept, length_and_kind) = (varint(&mut rest)?, varint(&mut rest)?);
        name = [name.get(..kept)?, rest.split_off(..length_and_kind >> 3)?].concat();
        if name.len() > MAX_NAME_BYTES {
            return None;
        }
        let _update_index = varint(&mut rest)?;
        let target = match length_and_kind & 7 {
            0 => None,
            1 => Some(Target::Object(hex(rest.split_off(..id_length)?))),
            // A tag comes with the object that it peels to.
            2 => Some(Target::Object(hex(&rest.split_off(..2 * id_length)?[..id_length]))),
            3 => {
                let length = varint(&mut rest)?;
                Some(Target::Symbolic(rest.split_off(..length)?.to_vec()))
            }
            _ => return None,
        };
        // Names share their prefixes, so a small file could otherwise fill the memory.
        *room = room.checked_sub(size_of::<(Vec<u8>, Option<Target>)>() + name.len())?;
        refs.push((name.clone(), target));
    }
    Some(())
}

fn big_endian(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |value, byte| value << 8 | usize::from(*byte))
}

/// Git's variable-length number: seven bits a byte, and one added at each step.
fn varint(rest: &mut &[u8]) -> Option<usize> {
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
            (b"HEAD".to_vec(), Some(Target::Symbolic(b"x".to_vec()))),
            (b"Hi".to_vec(), Some(Target::Object("07".repeat(20)))),
            (b"z".to_vec(), None),
        ];
        assert_eq!(parse(&table, &mut 100), None, "three refs need more room");
        let parse = |table: &[u8]| parse(table, &mut 4096);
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
