//! What the gate shows in place of the host's files, where no mount can.

use crate::write_rules::{Name, Pattern, Reach, Selector};
use crate::{MountSpec, raw_path};
use serde::{Deserialize, Serialize};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// It is empty where the jail has a mount namespace.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ViewSpec {
    pub private_folders: PrivateFolders,
    /// The overmounts that a mount namespace would have.
    pub covers: Vec<MountSpec>,
    /// Stands in for each covered folder.
    #[serde(with = "raw_path")]
    pub empty_folder: PathBuf,
    /// Present if a cover lies in a writable tree, where Landlock can't close it. The gate then
    /// performs every open that could read a file.
    pub guard: Option<LateSecrets>,
}

/// Which files are closed to a run that masks, if they appear while it lasts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LateSecrets {
    pub names: Vec<Pattern>,
    pub samples: Vec<Pattern>,
    pub hide: Vec<Selector>,
    pub reveal: Vec<Selector>,
    /// How many levels beneath each anchor the launch has searched.
    pub depth: u8,
    /// The files with such a name that the launch left in sight.
    #[serde(with = "raw_path")]
    pub shown: Vec<PathBuf>,
}

impl LateSecrets {
    pub fn is_hidden(&self, path: &Path, anchors: &[PathBuf]) -> bool {
        self.hide.iter().any(|rule| rule.reach(path, anchors) == Reach::Matches)
    }

    pub fn was_searched(&self, path: &Path, anchors: &[PathBuf]) -> bool {
        let mut ways = anchors.iter().filter_map(|anchor| path.strip_prefix(anchor).ok());
        ways.any(|way| way.iter().count() <= usize::from(self.depth))
    }

    pub fn has_secret_name(&self, path: &Path, anchors: &[PathBuf]) -> bool {
        let name = [Name::new(path.file_name().unwrap_or_default())];
        self.names.iter().any(|pattern| pattern.matches(&name))
            && !self.samples.iter().any(|pattern| pattern.matches(&name))
            && !self.reveal.iter().any(|rule| rule.reach(path, anchors) == Reach::Matches)
            && !self.shown.iter().any(|shown| shown == path)
    }
}

/// The folders such as `/tmp`, whose names lead to folders of the run's own.
///
/// This is no wall: a spelling that it misses reaches the host's folder, which Landlock keeps closed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PrivateFolders(pub Vec<PrivateFolder>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PrivateFolder {
    #[serde(with = "raw_path")]
    pub name: PathBuf,
    #[serde(with = "raw_path")]
    pub private: PathBuf,
    /// The entries of the host's folder that stay themselves, because they lead to a granted path.
    #[serde(with = "raw_path")]
    pub kept: Vec<PathBuf>,
}

impl PrivateFolders {
    /// The path that `path` stands for, if that is another.
    pub fn translate(&self, path: &[u8]) -> Option<Vec<u8>> {
        let mut rest = path.starts_with(b"/").then_some(path)?;
        // Java finds another process's `/tmp` by way of that process's root.
        if let Some((_, in_process)) = after(rest, "/proc".as_ref()).map(first_name) {
            rest = after(in_process, "/root".as_ref())?;
        }
        self.0.iter().find_map(|folder| {
            let rest = after(rest, &folder.name)?;
            let (name, _) = first_name(rest);
            let is_kept = folder.kept.iter().any(|kept| kept.as_os_str().as_bytes() == name);
            (!is_kept && name != b"..")
                .then(|| [folder.private.as_os_str().as_bytes(), rest].concat())
        })
    }
}

/// What is left of `path` after the names of the absolute path `folder`.
fn after<'a>(path: &'a [u8], folder: &Path) -> Option<&'a [u8]> {
    folder.iter().skip(1).try_fold(path, |rest, wanted| {
        let (name, rest) = first_name(rest);
        (name == wanted.as_bytes()).then_some(rest)
    })
}

/// The first name that isn't `.`, and what follows it.
fn first_name(mut path: &[u8]) -> (&[u8], &[u8]) {
    loop {
        let start = path.iter().take_while(|byte| **byte == b'/').count();
        let length = path[start..].iter().take_while(|byte| **byte != b'/').count();
        match path[start..].split_at(length) {
            (b".", rest) => path = rest,
            found => return found,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_of_the_folder_itself_are_translated() {
        let tmp =
            PrivateFolder { name: "/tmp".into(), private: "/p".into(), kept: vec!["work".into()] };
        let folders = PrivateFolders(vec![tmp]);
        for (path, expected) in [
            ("/tmp", Some("/p")),
            ("//./tmp/a/", Some("/p/a/")),
            ("/tmp/worker", Some("/p/worker")),
            ("/proc/7/root/tmp/a", Some("/p/a")),
            ("/tmp/./work/a", None),
            ("/tmp/../etc", None),
            ("/tmpfile", None),
            ("tmp/a", None),
            ("/proc/7/cwd/tmp", None),
            ("/", None),
        ] {
            let expected = expected.map(|text| text.as_bytes().to_vec());
            assert_eq!(folders.translate(path.as_bytes()), expected, "{path}");
        }
    }
}
