//! Adds entries to an administrator's JSON or TOML file, and takes them out again. The rest of the
//! file keeps its order and its comments.

use super::agents::{Edit, is_ours};
use crate::error::ContentError;
use crate::inspect;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;
use std::ops::Range;
use std::path::Path;
use toml_edit::{DocumentMut, Item, TableLike};

pub const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    Toml,
}

impl Format {
    pub fn of(path: impl AsRef<Path>) -> Self {
        if path.as_ref().extension().is_some_and(|ending| ending == "toml") {
            Format::Toml
        } else {
            Format::Json
        }
    }

    pub fn parse(self, text: &str) -> Result<Value, ContentError> {
        let text = text.trim_start_matches(BYTE_ORDER_MARK);
        let value = match self {
            Format::Json => json_root(text)?.to_serde_value().unwrap_or(serde_json::json!({})),
            Format::Toml => toml::from_str(text).map_err(|error| toml_error(text, error.span()))?,
        };
        if value.is_object() { Ok(value) } else { Err(ContentError::NotAnObject) }
    }

    fn edit(self, text: &str, keys: &[&str], change: &Change<'_>) -> Result<String, ContentError> {
        let body = text.trim_start_matches(BYTE_ORDER_MARK);
        let edited = match self {
            Format::Json => {
                let root = json_root(body)?;
                edit_json(&root.object_value_or_set(), keys, change).map(|()| root.to_string())
            }
            Format::Toml => {
                let mut root: DocumentMut = body
                    .parse()
                    .map_err(|error: toml_edit::TomlError| toml_error(body, error.span()))?;
                edit_toml(root.as_table_mut(), keys, change).map(|()| root.to_string())
            }
        };
        let edited = edited.ok_or_else(|| ContentError::UnexpectedType { key: keys.join(".") })?;
        Ok(format!("{}{edited}", &text[..text.len() - body.len()]))
    }
}

fn json_root(text: &str) -> Result<CstRootNode, ContentError> {
    let options = jsonc_parser::ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..Default::default()
    };
    CstRootNode::parse(text, &options).map_err(|error| ContentError::Json {
        line: error.line_display(),
        column: error.column_display(),
    })
}

fn toml_error(text: &str, span: Option<Range<usize>>) -> ContentError {
    let before = span.and_then(|span| text.get(..span.start)).unwrap_or("");
    ContentError::Toml { line: before.matches('\n').count() + 1 }
}

/// `None` if the file is absent or can't be parsed, which is reported elsewhere.
pub fn load(path: &Path) -> Option<Value> {
    Format::of(path).parse(&inspect::read_start(path).ok()?).ok()
}

pub fn get<'a>(root: &'a Value, keys: &[&str]) -> Option<&'a Value> {
    keys.iter().try_fold(root, |value, key| value.get(key))
}

pub fn holds(root: &Value, edit: &Edit) -> bool {
    match edit {
        Edit::Append(keys, item) => {
            get(root, keys).and_then(Value::as_array).is_some_and(|items| items.contains(item))
        }
        Edit::Set(keys, value) => get(root, keys) == Some(value),
        Edit::Fill(keys, _) | Edit::Offer(keys, _) => get(root, keys).is_some(),
    }
}

pub fn add(format: Format, text: &str, edits: &[Edit]) -> Result<String, ContentError> {
    let root = format.parse(text)?;
    let mut text = text.to_owned();
    for edit in edits.iter().filter(|edit| !holds(&root, edit)) {
        text = match edit {
            Edit::Append(keys, item) => format.edit(&text, keys, &Change::Append(item))?,
            Edit::Set(keys, value) if get(&root, keys).is_some() => {
                return Err(ContentError::ConflictingValue {
                    key: keys.join("."),
                    needed: value.clone(),
                });
            }
            Edit::Set(keys, value) | Edit::Fill(keys, value) | Edit::Offer(keys, value) => {
                format.edit(&text, keys, &Change::Set(value))?
            }
        };
    }
    // A key that appears twice would have the agent read another list than the one just changed.
    let root = format.parse(&text)?;
    if edits.iter().all(|edit| holds(&root, edit)) {
        Ok(text)
    } else {
        Err(ContentError::DuplicateKey)
    }
}

/// Takes out what `add` put into `original`, and keeps whatever else has changed since.
pub fn subtract(
    format: Format,
    text: &str,
    edits: &[Edit],
    original: &str,
) -> Result<String, ContentError> {
    let original = format.parse(original)?;
    let mut text = text.to_owned();
    for edit in edits {
        let (Edit::Append(keys, _) | Edit::Set(keys, _) | Edit::Offer(keys, _)) = edit else {
            continue;
        };
        let root = format.parse(&text)?;
        if matches!(edit, Edit::Offer(_, value) if get(&root, keys) == Some(value)) {
            text = format.edit(&text, keys, &Change::Drop)?;
        }
        let items = get(&root, keys).and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        for (index, _) in items.iter().enumerate().rev().filter(|(_, item)| is_ours(item)) {
            text = format.edit(&text, keys, &Change::DropItem(index))?;
        }
        let is_our_switch = matches!(edit, Edit::Set(..)) && holds(&root, edit);
        for length in (1..=keys.len()).rev() {
            let (keys, root) = (&keys[..length], format.parse(&text)?);
            let is_left_over = get(&root, keys).is_some_and(|value| match value {
                Value::Array(items) => items.is_empty(),
                Value::Object(map) => map.is_empty(),
                _ => is_our_switch,
            });
            if is_left_over && get(&original, keys).is_none() {
                text = format.edit(&text, keys, &Change::Drop)?;
            }
        }
    }
    Ok(text)
}

enum Change<'a> {
    Append(&'a Value),
    Set(&'a Value),
    DropItem(usize),
    Drop,
}

/// `None` if a value on the way has another type than the change needs.
fn edit_json(object: &CstObject, keys: &[&str], change: &Change<'_>) -> Option<()> {
    let (key, deeper) = keys.split_first()?;
    match change {
        _ if !deeper.is_empty() => edit_json(&object.object_value_or_create(key)?, deeper, change)?,
        Change::Append(item) => {
            object.array_value_or_create(key)?.append(to_json(item));
        }
        Change::Set(value) => {
            object.append(key, to_json(value));
        }
        Change::DropItem(index) => {
            object.array_value(key)?.elements().into_iter().nth(*index)?.remove()
        }
        Change::Drop => object.get(key)?.remove(),
    }
    Some(())
}

fn to_json(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(value) => CstInputValue::Number(value.to_string()),
        Value::String(value) => CstInputValue::String(value.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_json).collect()),
        Value::Object(map) => CstInputValue::Object(
            map.iter().map(|(key, item)| (key.clone(), to_json(item))).collect(),
        ),
    }
}

/// `None` if a value on the way has another type than the change needs.
fn edit_toml(table: &mut dyn TableLike, keys: &[&str], change: &Change<'_>) -> Option<()> {
    let (key, deeper) = keys.split_first()?;
    if !deeper.is_empty() {
        if !table.contains_key(key) {
            let mut inner = toml_edit::Table::new();
            inner.set_implicit(true);
            table.insert(key, Item::Table(inner));
        }
        return edit_toml(table.get_mut(key)?.as_table_like_mut()?, deeper, change);
    }
    if matches!(change, Change::Append(_)) && !table.contains_key(key) {
        table.insert(key, toml_edit::array());
    }
    match (change, table.get_mut(key)) {
        (Change::Append(item), Some(Item::ArrayOfTables(list))) => {
            list.push(Item::Value(to_toml(item)?).into_table().ok()?);
        }
        (Change::Append(item), list) => list?.as_array_mut()?.push(to_toml(item)?),
        (Change::DropItem(index), Some(Item::ArrayOfTables(list))) => {
            list.remove(*index);
        }
        (Change::DropItem(index), list) => {
            list?.as_array_mut()?.remove(*index);
        }
        (Change::Set(value), _) => {
            table.insert(key, Item::Value(to_toml(value)?));
        }
        (Change::Drop, _) => {
            table.remove(key);
        }
    }
    Some(())
}

fn to_toml(value: &Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(value) => (*value).into(),
        Value::Number(value) => value.as_i64()?.into(),
        Value::String(value) => value.into(),
        Value::Array(items) => {
            items.iter().map(to_toml).collect::<Option<toml_edit::Array>>()?.into()
        }
        Value::Object(map) => {
            let pairs = map.iter().map(|(key, value)| Some((key, to_toml(value)?)));
            pairs.collect::<Option<toml_edit::InlineTable>>()?.into()
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::enforce::agents::managed_settings;

    fn edits(index: usize) -> Vec<Edit> {
        managed_settings("/usr/bin/jail".as_ref()).swap_remove(index).edits
    }

    #[test]
    fn adds_once_keeps_comments_and_takes_back_only_its_own() {
        let json = [
            "",
            "\u{feff}{\r\n  // kept\r\n  \"model\": \"m\"\r\n}\r\n",
            r#"{"hooks":{"PreToolUse":[{"matcher":"Bash","hooks":[{"command":"lint"}]}]}}"#,
            r#"{"disableAllHooks":false,"hooks":{},"env":{"A":"b"},"policyHelper":{"path":"/own"}}"#,
        ];
        let toml = [
            "",
            "# kept\nallowed_sandbox_modes = [\"read-only\"]\n",
            "[[hooks.PreToolUse]]\n[[hooks.PreToolUse.hooks]]\ncommand = \"lint\"\n[features]\nx = true\n",
            "hooks = { PreToolUse = [{ hooks = [{ command = \"lint\" }] }] }\nfeatures.x = true\n",
        ];
        for (format, edits, texts) in
            [(Format::Json, edits(0), json), (Format::Toml, edits(1), toml)]
        {
            for original in texts {
                let added = add(format, original, &edits).unwrap();
                assert_eq!(added.matches("verify || exit 2").count(), 2, "{added}");
                assert_eq!(added.contains("kept"), original.contains("kept"));
                assert_eq!(add(format, &added, &edits).unwrap(), added);
                let removed = subtract(format, &added, &edits, original).unwrap();
                assert_eq!(format.parse(&removed), format.parse(original), "{removed}");
            }
        }
    }

    #[test]
    fn refuses_a_file_that_it_cannot_merge_with() {
        for (text, problem) in [
            ("{\n\"key\": sk-secret}", "line 2"),
            ("[]", "object"),
            (r#"{"hooks":[]}"#, "unexpected type"),
            (r#"{"hooks":{},"hooks":{}}"#, "twice"),
            (r#"{"disableAllHooks":true}"#, "`disableAllHooks` to be false"),
        ] {
            let error = add(Format::Json, text, &edits(0)).unwrap_err().to_string();
            assert!(error.contains(problem) && !error.contains("secret"), "{error}");
        }
    }
}
