//! Built-in patterns with their reasons, indexed so that most names need one look-up and no match.

use super::pattern::{Name, Pattern};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

/// Patterns that share a reason.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub reason: String,
    pub patterns: Vec<Pattern>,
}

/// Cheap to clone.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Groups {
    groups: Arc<[Group]>,
    #[serde(skip)]
    index: OnceLock<Index>,
}

/// A group, and one of its patterns.
type Position = (usize, usize);

#[derive(Clone, Debug, Default)]
struct Index {
    by_first_name: HashMap<String, Vec<Position>>,
    /// Those that start with a wildcard.
    others: Vec<Position>,
}

impl Groups {
    pub fn all(&self) -> impl Iterator<Item = (&Pattern, &str)> {
        self.groups
            .iter()
            .flat_map(|group| group.patterns.iter().map(|p| (p, group.reason.as_str())))
    }

    /// The patterns that a path which starts with `first` could lead to or match, and some others.
    pub fn near(&self, first: &Name<'_>) -> impl Iterator<Item = (&Pattern, &str)> {
        let index = self.index.get_or_init(|| self.build_index());
        let named = index.by_first_name.get(first.as_str()).into_iter().flatten();
        named.chain(&index.others).map(|(group, pattern)| {
            let group = &self.groups[*group];
            (&group.patterns[*pattern], group.reason.as_str())
        })
    }

    fn build_index(&self) -> Index {
        let mut index = Index::default();
        for (number, group) in self.groups.iter().enumerate() {
            for (at, pattern) in group.patterns.iter().enumerate() {
                let list = match pattern.first_name() {
                    Some(name) => index.by_first_name.entry(name.to_owned()).or_default(),
                    None => &mut index.others,
                };
                list.push((number, at));
            }
        }
        index
    }
}

impl<'a> FromIterator<&'a Group> for Groups {
    fn from_iter<I: IntoIterator<Item = &'a Group>>(groups: I) -> Self {
        Groups { groups: groups.into_iter().cloned().collect(), index: OnceLock::new() }
    }
}
