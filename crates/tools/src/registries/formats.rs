//! Reads and writes the package managers' settings files, as trees of keys.

use crate::document::Table;
use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// `key=value`, and `key[]=value` for a list.
    Npmrc,
    /// `key "value"`, as Yarn 1 has it.
    Yarnrc,
    /// Python's, with sections and indented further lines.
    Ini,
    Toml,
    Yaml,
}

impl Format {
    /// Says nothing of what is wrong, because the text there may be a secret.
    pub fn parse(self, text: &str) -> Option<Table> {
        let text = text.trim_start_matches('\u{feff}');
        let lines = text
            .lines()
            .filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';']));
        match self {
            Format::Npmrc => Some(npmrc(lines)),
            Format::Yarnrc => Some(lines.filter_map(yarnrc_line).collect()),
            Format::Ini => ini(lines),
            Format::Toml => toml::from_str::<toml::Table>(text).ok().map(from_toml),
            Format::Yaml => {
                serde_yaml_ng::from_str::<Option<Table>>(text).ok().map(Option::unwrap_or_default)
            }
        }
    }

    pub fn render(self, table: &Table) -> Option<String> {
        let bare = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
        let line = |(key, value): (&String, &Value)| match (self, value) {
            (Format::Npmrc, Value::Array(items)) => {
                items.iter().map(|item| format!("{key}[]={item}\n")).collect()
            }
            (Format::Npmrc, Value::String(text)) if text.contains(['#', ';']) => {
                format!("{key}={value}\n")
            }
            (Format::Npmrc, _) => format!("{key}={}\n", bare(value)),
            (Format::Ini, Value::Object(section)) => {
                let entry =
                    |(key, value)| format!("{key} = {}\n", bare(value).replace('\n', "\n  "));
                format!("[{key}]\n{}", section.iter().map(entry).collect::<String>())
            }
            _ => format!("{} {value}\n", Value::from(key.as_str())),
        };
        match self {
            Format::Toml => toml::to_string(table).ok(),
            Format::Yaml => serde_yaml_ng::to_string(table).ok(),
            _ => Some(table.iter().map(line).collect()),
        }
    }
}

/// A date becomes text, which is how uv also takes it.
fn from_toml(table: toml::Table) -> Table {
    fn convert(value: toml::Value) -> Value {
        match value {
            toml::Value::Datetime(date) => date.to_string().into(),
            toml::Value::Array(items) => items.into_iter().map(convert).collect(),
            toml::Value::Table(table) => from_toml(table).into(),
            other => serde_json::to_value(other).unwrap_or_default(),
        }
    }
    table.into_iter().map(|(key, value)| (key, convert(value))).collect()
}

fn unquoted(text: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

fn npmrc<'a>(lines: impl Iterator<Item = &'a str>) -> Table {
    let mut table = Table::new();
    for line in lines.take_while(|line| !line.starts_with('[')) {
        // A bare key turns a switch on. Any other bare word may be a token that was pasted there.
        let word = line.trim();
        let is_switch = word == "offline"
            || word.contains('-') && word.chars().all(|c| c.is_ascii_lowercase() || c == '-');
        let Some((key, value)) = line.split_once('=').or(is_switch.then_some((word, "true")))
        else {
            continue;
        };
        let (key, value) = (unquoted(key.trim()).unwrap_or(key.trim()), value.trim());
        let before_comment = || value.split(['#', ';']).next().unwrap_or_default().trim();
        let value =
            unquoted(value).or_else(|| unquoted(before_comment())).unwrap_or_else(before_comment);
        match key.strip_suffix("[]") {
            Some(key) => match table.entry(key).or_insert(Value::Array(Vec::new())) {
                Value::Array(items) => items.push(value.into()),
                other => *other = vec![value].into(),
            },
            None => _ = table.insert(key.into(), value.into()),
        }
    }
    table
}

fn yarnrc_line(line: &str) -> Option<(String, Value)> {
    let (key, value) = line.trim().split_once([' ', '\t'])?;
    let value = value.split(" #").next().unwrap_or_default().trim();
    let key = key.trim_end_matches(':');
    Some((unquoted(key).unwrap_or(key).into(), serde_json::from_str(value).unwrap_or(value.into())))
}

fn ini<'a>(lines: impl Iterator<Item = &'a str>) -> Option<Table> {
    let mut entries: Vec<(&str, String, String)> = Vec::new();
    let (mut section, mut indent) = (None, usize::MAX);
    for line in lines {
        let (text, depth) = (line.trim(), line.len() - line.trim_start().len());
        if depth > indent {
            entries.last_mut()?.2 += &format!("\n{text}");
        } else if let Some((name, _)) = text.strip_prefix('[').and_then(|rest| rest.split_once(']'))
        {
            (section, indent) = (Some(name), usize::MAX);
        } else {
            let (key, value) = text.split_once(['=', ':'])?;
            entries.push((
                section?,
                key.trim().to_lowercase().replace('_', "-"),
                value.trim().into(),
            ));
            indent = depth;
        }
    }
    let mut table = Table::new();
    for (section, key, value) in entries {
        table.entry(section).or_insert(Table::new().into())[key] = value.into();
    }
    Some(table)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_as_people_save_it_means_the_same() {
        for (format, saved, clean) in [
            (
                Format::Npmrc,
                "\u{feff}; a\r\n a = \"b\" # c\r\nsave-exact\r\nPasted0\r\nl[]=1\r\n",
                "a=b\nl[]=\"1\"\nsave-exact=true\n",
            ),
            (
                Format::Yarnrc,
                "# a\r\n\"@a:registry\" \"b\"\r\nflag true\r\n",
                "\"@a:registry\" \"b\"\n\"flag\" true\n",
            ),
            (
                Format::Ini,
                "\u{feff}[global]\r\nA_b: c\r\n  d\r\n# e\r\n",
                "[global]\na-b = c\n  d\n",
            ),
            (Format::Toml, "\u{feff}a = 2026-01-02 # c\r\n", "a = \"2026-01-02\"\n"),
            (Format::Yaml, "\u{feff}# c\r\na: false\r\n", "a: false\n"),
        ] {
            assert_eq!(format.render(&format.parse(saved).unwrap()).unwrap(), clean);
        }
        assert_eq!(Format::Ini.parse("key = outside any section"), None);
    }
}
