//! Settings files as trees of keys, whichever their format.

use jail_sys::files::{self, FileError};

use serde_json::Value;
use std::path::Path;

pub type Table = serde_json::Map<String, Value>;

pub const MAX_BYTES: u64 = 16 << 20;

/// Says nothing of what is wrong, because the text there may be a secret.
pub fn parse(file: &str, bytes: &[u8]) -> Option<Table> {
    let text = str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}');
    if file.ends_with(".toml") {
        return toml::from_str(text).ok();
    }
    // Plain JSON is the common case, and much the quicker.
    serde_json::from_str(text).ok().or_else(|| {
        let value: Option<Table> =
            jsonc_parser::parse_to_serde_value(text, &Default::default()).ok()?;
        Some(value.unwrap_or_default())
    })
}

/// What `home/file` holds: nothing if it is absent, and `None` if it is unusable.
pub fn read(home: &Path, file: &str) -> Option<Table> {
    match files::read(&home.join(file), MAX_BYTES).ok()? {
        Some(bytes) => parse(file, &bytes),
        None => Some(Table::new()),
    }
}

/// An empty table leaves no file, since an agent may take an empty login file for a login.
pub fn write(home: &Path, file: &str, table: &Table) -> Result<(), FileError> {
    if table.is_empty() {
        return remove(home, file.as_ref());
    }
    let text = if file.ends_with(".toml") {
        toml::to_string(table).map_err(std::io::Error::other)
    } else {
        serde_json::to_string_pretty(table).map_err(std::io::Error::other)
    };
    let text = text.map_err(FileError::at("write", &home.join(file)))?;
    files::write(home, file.as_ref(), text.as_bytes(), 0o600)
}

/// Removes a file, following no link. Where a link or a folder is in the way, it is gone already.
pub fn remove(home: &Path, relative: &Path) -> Result<(), FileError> {
    use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, openat2, unlinkat};
    use rustix::io::Errno;
    let path = home.join(relative);
    let (flags, resolve) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
    let removed = openat2(CWD, path.parent().unwrap_or(home), flags, Mode::empty(), resolve)
        .and_then(|dir| unlinkat(dir, path.file_name().unwrap_or_default(), AtFlags::empty()));
    match removed {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ISDIR) => Ok(()),
        other => other.map_err(FileError::at("remove", &path)),
    }
}

pub fn get<'a>(table: &'a Table, key: &str) -> Option<&'a Value> {
    match key.split_once('.') {
        Some((first, rest)) => get(table.get(first)?.as_object()?, rest),
        None => table.get(key),
    }
}

/// A table that holds only `value`, at `key`.
pub fn nest(key: &str, value: Value) -> Table {
    match key.split_once('.') {
        Some((first, rest)) => Table::from_iter([(first.into(), nest(rest, value).into())]),
        None => Table::from_iter([(key.into(), value)]),
    }
}

/// Moves what `key` matches out of `table`, into a table of the same shape.
pub fn extract(table: &mut Table, key: &str, project: &str) -> Table {
    let (first, rest) =
        key.split_once('.').map_or((key, None), |(first, rest)| (first, Some(rest)));
    let first = if first == "{project}" { project } else { first };
    let mut taken = Table::new();
    table.retain(|name, value| match (rest, value) {
        _ if first != "*" && first != name => true,
        (None, value) => {
            taken.insert(name.clone(), value.take());
            false
        }
        (Some(rest), Value::Object(inner)) => {
            let part = extract(inner, rest, project);
            let is_emptied = inner.is_empty() && !part.is_empty();
            if !part.is_empty() {
                taken.insert(name.clone(), part.into());
            }
            !is_emptied
        }
        _ => true,
    });
    taken
}

pub fn overlay(table: &mut Table, top: &Table) {
    carry(table, &Table::new(), top);
}

/// Makes in `table` the changes that lead from `old` to `new`. Its own changes to other keys stay.
pub fn carry(table: &mut Table, old: &Table, new: &Table) {
    let nothing = Table::new();
    for (name, was) in old.iter().filter(|(name, _)| !new.contains_key(*name)) {
        let is_gone = match (table.get_mut(name), was) {
            (Some(Value::Object(inner)), Value::Object(was)) => {
                carry(inner, was, &nothing);
                inner.is_empty()
            }
            (value, was) => value.is_some_and(|value| value == was),
        };
        if is_gone {
            table.remove(name);
        }
    }
    for (name, now) in new.iter().filter(|(name, now)| old.get(*name) != Some(now)) {
        match (table.get_mut(name), now) {
            (Some(Value::Object(inner)), Value::Object(now)) => {
                carry(inner, old.get(name).and_then(Value::as_object).unwrap_or(&nothing), now);
            }
            _ => {
                table.insert(name.clone(), now.clone());
            }
        }
    }
}

/// Each value that `key` matches.
pub fn find<'a>(table: &'a Table, key: &str) -> Vec<&'a Value> {
    let (first, rest) = key.split_once('.').unwrap_or((key, ""));
    let matching = table.iter().filter(|(name, _)| first == "*" || first == *name);
    let values = matching.map(|(_, value)| value);
    if rest.is_empty() {
        return values.collect();
    }
    values.filter_map(Value::as_object).flat_map(|inner| find(inner, rest)).collect()
}

/// Each string in `value`, with the nearest key above it.
pub fn strings<'a>(key: &'a str, value: &'a Value) -> Vec<(&'a str, &'a str)> {
    match value {
        Value::String(text) => vec![(key, text)],
        Value::Array(items) => items.iter().flat_map(|item| strings(key, item)).collect(),
        Value::Object(table) => table.iter().flat_map(|(key, it)| strings(key, it)).collect(),
        _ => Vec::new(),
    }
}

/// Rewrites every string, and every key.
pub fn rewrite(table: &Table, change: &impl Fn(&str) -> String) -> Table {
    fn within(value: &Value, change: &impl Fn(&str) -> String) -> Value {
        match value {
            Value::String(text) => change(text).into(),
            Value::Array(items) => items.iter().map(|item| within(item, change)).collect(),
            Value::Object(table) => rewrite(table, change).into(),
            other => other.clone(),
        }
    }
    table.iter().map(|(name, value)| (change(name), within(value, change))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(text: &str) -> Table {
        parse("a.json", text.as_bytes()).unwrap()
    }

    #[test]
    fn the_hosts_changes_arrive_and_the_agents_stay() {
        let old = table(r#"{"a":1,"b":1,"gone":1,"edited":1,"t":{"x":1,"y":1}}"#);
        let new = table(r#"{"a":1,"b":2,"t":{"x":1,"y":2}} // a comment"#);
        let mut own = table(r#"{"a":3,"b":3,"gone":1,"edited":3,"t":{"x":3,"y":1},"own":3}"#);
        carry(&mut own, &old, &new);
        assert_eq!(own, table(r#"{"a":3,"b":2,"edited":3,"t":{"x":3,"y":2},"own":3}"#));
    }

    #[test]
    fn a_key_can_name_the_project_or_anything() {
        let mut all = table(r#"{"p":{"/a.b":{"x":1,"y":1},"/c":{"x":2}}}"#);
        assert_eq!(extract(&mut all, "p.{project}.x", "/a.b"), table(r#"{"p":{"/a.b":{"x":1}}}"#));
        assert_eq!(extract(&mut all, "p.*.x", ""), table(r#"{"p":{"/c":{"x":2}}}"#));
        assert_eq!(all, table(r#"{"p":{"/a.b":{"y":1}}}"#));
    }

    #[test]
    fn endless_nesting_is_no_document() {
        for (file, start) in [("a.json", "{\"a\":"), ("a.toml", "a=")] {
            assert_eq!(parse(file, (start.to_owned() + &"[".repeat(1 << 20)).as_bytes()), None);
        }
    }
}
