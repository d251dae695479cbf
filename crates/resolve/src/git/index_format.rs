//! Parses the bytes of a git index, as `gitformat-index(5)` gives them. They are hostile.

use crate::error::IndexDamage;
use std::ops::Range;

/// An entry starts with ten 32-bit fields from `stat`.
const STAT_BYTES: usize = 40;
const EXTENDED_FLAG: u16 = 0x4000;
/// Version 4 can lengthen a path with each entry, so a small file could otherwise take hours.
const MAX_COMPRESSED_PATH: usize = 4096;
/// The mode is the seventh of the fields from `stat`.
const BYTES_BEFORE_MODE: usize = 24;

pub struct IndexEntry<'a> {
    pub path: &'a [u8],
    pub mode: u32,
    pub id: &'a [u8],
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8], IndexDamage> {
        self.0.split_off(..length).ok_or(IndexDamage::Truncated)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], IndexDamage> {
        self.take(N)?.try_into().map_err(|_| IndexDamage::Truncated)
    }

    fn number(&mut self) -> Result<u32, IndexDamage> {
        self.array().map(u32::from_be_bytes)
    }

    /// Git's variable-length number: seven bits a byte, and one added at each step.
    fn varint(&mut self) -> Result<usize, IndexDamage> {
        let mut value = 0;
        loop {
            let [byte] = self.array()?;
            value |= usize::from(byte & 0x7f);
            if byte & 0x80 == 0 {
                return Ok(value);
            }
            if value > MAX_COMPRESSED_PATH {
                return Err(IndexDamage::Path);
            }
            value = (value + 1) << 7;
        }
    }

    fn until_nul(&mut self) -> Result<&'a [u8], IndexDamage> {
        let length = self.0.iter().position(|byte| *byte == 0).ok_or(IndexDamage::Truncated)?;
        Ok(&self.take(length + 1)?[..length])
    }

    /// Reads an EWAH bitmap, of which no bit past `length` may be set.
    fn bitmap(&mut self, length: usize) -> Result<Vec<bool>, IndexDamage> {
        let _bit_count = self.number()?;
        let word_count = self.number()? as usize;
        let mut words = Cursor(self.take(word_count.saturating_mul(8))?);
        let _last_marker = self.number()?;
        let mut bits = vec![false; length];
        let mut set = |position: usize| {
            *bits.get_mut(position).ok_or(IndexDamage::SharedIndexMismatch)? = true;
            Ok(())
        };
        let mut position = 0usize;
        while !words.0.is_empty() {
            // A marker holds one bit, the number of words full of it, and the number that follow.
            let marker = u64::from_be_bytes(words.array()?);
            let run_end =
                position.saturating_add(((marker >> 1) as u32 as usize).saturating_mul(64));
            if marker & 1 == 1 {
                for position in position..run_end {
                    set(position)?;
                }
            }
            position = run_end;
            for _ in 0..marker >> 33 {
                let word = u64::from_be_bytes(words.array()?);
                for bit in (0..64).filter(|bit| word >> bit & 1 == 1) {
                    set(position.saturating_add(bit))?;
                }
                position = position.saturating_add(64);
            }
        }
        Ok(bits)
    }
}

/// What a split index says about the shared index that holds most of its entries.
pub struct Link<'a> {
    pub shared_id: &'a [u8],
    bitmaps: &'a [u8],
    /// The new modes and object ids of the shared entries that are replaced, in order.
    replacements: Vec<(u32, &'a [u8])>,
}

/// Visits the path and object id of each entry. The rest of a split index is behind the link.
pub fn parse<'a>(
    index: &'a [u8],
    id_length: usize,
    visit: &mut impl FnMut(IndexEntry<'_>),
) -> Result<Option<Link<'a>>, IndexDamage> {
    let mut replacements = Vec::new();
    let mut extensions = entries(index, id_length, |path, mode, id| {
        if path.is_empty() {
            replacements.push((mode, id))
        } else {
            visit(IndexEntry { path, mode, id })
        }
    })?;
    let mut link = None;
    while !extensions.0.is_empty() {
        let name = extensions.take(4)?;
        let length = extensions.number()? as usize;
        let mut content = Cursor(extensions.take(length)?);
        if name == b"link" {
            link = Some((content.take(id_length)?, content.0));
        }
    }
    match link {
        // An id of zeros means that no shared index is needed.
        Some((shared_id, bitmaps)) if shared_id.iter().any(|byte| *byte != 0) => {
            Ok(Some(Link { shared_id, bitmaps, replacements }))
        }
        _ if replacements.is_empty() => Ok(None),
        _ => Err(IndexDamage::Path),
    }
}

/// Visits the entries of a shared index, as the link deletes and replaces them.
pub fn parse_shared(
    shared: &[u8],
    link: &Link<'_>,
    visit: &mut impl FnMut(IndexEntry<'_>),
) -> Result<(), IndexDamage> {
    let id_length = link.shared_id.len();
    let mut count = 0;
    entries(shared, id_length, |_, _, _| count += 1)?;
    let mut bitmaps = Cursor(link.bitmaps);
    let (deleted, replaced) = if link.bitmaps.is_empty() {
        (vec![false; count], vec![false; count])
    } else {
        (bitmaps.bitmap(count)?, bitmaps.bitmap(count)?)
    };
    if replaced.iter().filter(|is_set| **is_set).count() != link.replacements.len() {
        return Err(IndexDamage::SharedIndexMismatch);
    }
    let (mut position, mut next_replacement) = (0, 0);
    entries(shared, id_length, |path, mut mode, mut id| {
        if replaced[position] {
            (mode, id) = link.replacements[next_replacement];
            next_replacement += 1;
        }
        if !deleted[position] {
            visit(IndexEntry { path, mode, id });
        }
        position += 1;
    })?;
    Ok(())
}

/// Where the size of the file lies in each entry whose object id `is_wanted`.
pub fn size_fields(
    index: &[u8],
    id_length: usize,
    is_wanted: impl Fn(&[u8]) -> bool,
) -> Result<Vec<Range<usize>>, IndexDamage> {
    let mut fields = Vec::new();
    entries(index, id_length, |_, _, id| {
        if is_wanted(id) {
            // The size is the last of the fields from `stat`, and the id follows it.
            let end = id.as_ptr().addr() - index.as_ptr().addr();
            fields.push(end - size_of::<u32>()..end);
        }
    })?;
    Ok(fields)
}

/// Visits each entry, and returns the extensions that follow the last.
fn entries<'a>(
    index: &'a [u8],
    id_length: usize,
    mut visit: impl FnMut(&[u8], u32, &'a [u8]),
) -> Result<Cursor<'a>, IndexDamage> {
    let mut rest = Cursor(index);
    if rest.take(4)? != b"DIRC" {
        return Err(IndexDamage::Signature);
    }
    let version = rest.number()?;
    if !(2..=4).contains(&version) {
        return Err(IndexDamage::Version(version));
    }
    let mut path = Vec::new();
    for _ in 0..rest.number()? {
        let before = rest.0.len();
        let mode = Cursor(&rest.take(STAT_BYTES)?[BYTES_BEFORE_MODE..]).number()?;
        let id = rest.take(id_length)?;
        if u16::from_be_bytes(rest.array()?) & EXTENDED_FLAG != 0 {
            rest.take(2)?;
        }
        if version == 4 {
            // Each path is given as what to cut from the one before, and what to add.
            path.truncate(path.len().checked_sub(rest.varint()?).ok_or(IndexDamage::Path)?);
            path.extend(rest.until_nul()?);
            if path.len() > MAX_COMPRESSED_PATH {
                return Err(IndexDamage::Path);
            }
            visit(&path, mode, id);
        } else {
            visit(rest.until_nul()?, mode, id);
            let length = before - rest.0.len();
            rest.take(length.next_multiple_of(8) - length)?;
        }
    }
    // The file ends with a checksum, which git doesn't verify either when it reads an index.
    let length = rest.0.len().checked_sub(id_length).ok_or(IndexDamage::Truncated)?;
    Ok(Cursor(rest.take(length)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A version 4 index, given each entry's bytes from its path on.
    fn index(count: u32, paths: &[&[u8]]) -> Vec<u8> {
        let mut bytes = [*b"DIRC", 4u32.to_be_bytes(), count.to_be_bytes()].concat();
        for path in paths {
            bytes.extend([0; STAT_BYTES + 20 + 2]);
            bytes.extend(*path);
        }
        bytes.extend([0; 20]);
        bytes
    }

    fn damage(bytes: &[u8]) -> Option<IndexDamage> {
        parse(bytes, 20, &mut |_| {}).err()
    }

    #[test]
    fn hostile_input_gets_a_typed_error() {
        let sound = index(2, &[b"\0ab\0", b"\x01c\0"]);
        assert!(damage(&sound).is_none());
        for length in 0..sound.len() {
            assert!(matches!(damage(&sound[..length]), Some(IndexDamage::Truncated)), "{length}");
        }
        assert!(matches!(damage(b"not an index"), Some(IndexDamage::Signature)));
        assert!(matches!(damage(b"DIRC\0\0\0\x05"), Some(IndexDamage::Version(5))));
        assert!(matches!(damage(&index(u32::MAX, &[b"\0a\0"])), Some(IndexDamage::Truncated)));
        let too_long = [&b"\0"[..], &[b'a'; 5000], b"\0"].concat();
        for path in [&b"\x01a\0"[..], &[0xff; 20], &too_long, b"\0\0"] {
            assert!(matches!(damage(&index(1, &[path])), Some(IndexDamage::Path)));
        }
    }

    #[test]
    fn a_bitmap_cant_reach_past_the_shared_index() {
        let endless_ones = u64::from(u32::MAX) << 1 | 1;
        let bytes = [&[0, 0, 0, 0, 0, 0, 0, 1], &endless_ones.to_be_bytes()[..], &[0; 4]].concat();
        assert!(matches!(Cursor(&bytes).bitmap(3), Err(IndexDamage::SharedIndexMismatch)));
    }
}
