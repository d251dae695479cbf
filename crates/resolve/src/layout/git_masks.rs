//! Keeps git inside from taking a mask for a change.
//!
//! Each masked file is ignored, so `git add -A`, `stash -u` and `clean` pass it by. It also gets a
//! clean filter that answers with what the index has, so a tracked file never differs, and adding
//! an untracked one by force fails. The gate refuses the stand-in's object as well.

use super::Layout;
use super::mounts::HIDDEN_STAND_IN;
use crate::error::Error;
use crate::git::{Repository, index};
use jail_spec::git_config::Entry;
use jail_spec::text::hex;
use jail_spec::{MountSpec, Rights, Source};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Each tracked file in a hidden folder takes a mount.
const MAX_TRACKED: usize = 10_000;
/// The stand-ins travel in init's spec, and lie in memory.
const MAX_PADDED_BYTES: usize = 4 << 20;
/// A stand-in that is cut shorter than this could be the content of an honest file.
const MIN_DISTINCT_BYTES: usize = 6;
/// Within the private home.
const GIT_FOLDER: &str = ".config/git";
const SCRIPT_LINE: &str = "#!/bin/false\n";
const CLEAN_FILTER: &str = "git cat-file blob :0:%f 2>/dev/null || \
                            { echo jail: %f is masked, so it cannot be staged >&2; false; }";

pub(super) struct GitMasks {
    /// For each work tree, the masked and hidden paths in it, relative to its top.
    trees: BTreeMap<PathBuf, Vec<PathBuf>>,
}

impl GitMasks {
    pub fn new(covered: &BTreeSet<PathBuf>, anchors: &[PathBuf]) -> GitMasks {
        let mut trees: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
        for path in covered {
            let Some(anchor) = anchors.iter().find(|anchor| path.starts_with(anchor)) else {
                continue;
            };
            let mut above = path.ancestors().skip(1).take_while(|dir| dir.starts_with(anchor));
            // With no repository yet, the run may make one at the top.
            let tree = above.find(|dir| dir.join(".git").exists()).unwrap_or(anchor);
            if let Ok(relative) = path.strip_prefix(tree) {
                trees.entry(tree.to_owned()).or_default().push(relative.to_owned());
            }
        }
        GitMasks { trees }
    }

    /// Gives each tracked file under `hide` a stand-in with its size and kind. Git takes a file of
    /// another size for changed without asking the filter, and a missing one for deleted.
    pub fn imitate_tracked(
        &self,
        masks: &BTreeSet<PathBuf>,
        mounts: &mut Vec<MountSpec>,
        overmounts: &mut [MountSpec],
    ) -> Result<(), Error> {
        let mut stand_ins = BTreeMap::new();
        let mut budget = MAX_PADDED_BYTES;
        for (path, id) in self.tracked(masks)? {
            if let Some(source) = imitation(&path, &id, &mut budget) {
                stand_ins.insert(path, source);
            }
        }
        for mount in overmounts {
            if let Some(source) = stand_ins.get(&mount.path) {
                mount.source = source.clone();
            }
        }
        for mount in mounts.iter_mut().filter(|mount| mount.rights == Rights::Inherited) {
            if let Some(source) = stand_ins.remove(&mount.path) {
                mount.source = source;
            }
        }
        for (path, source) in stand_ins {
            mounts.push(MountSpec::new(path, source, Rights::Inherited));
        }
        mounts.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(())
    }

    /// The tracked files that are hidden, or lie in a hidden folder, with their object ids.
    fn tracked(&self, masks: &BTreeSet<PathBuf>) -> Result<BTreeMap<PathBuf, Vec<u8>>, Error> {
        let mut tracked = BTreeMap::new();
        for (tree, paths) in &self.trees {
            let hidden: HashSet<&Path> = paths
                .iter()
                .filter(|path| !masks.contains(&tree.join(path)))
                .map(AsRef::as_ref)
                .collect();
            if hidden.is_empty() {
                continue;
            }
            let Some(repository) = Repository::at(tree)? else { continue };
            index::visit_tracked(&repository, |name, id| {
                let name = Path::new(OsStr::from_bytes(name));
                if name.ancestors().any(|path| hidden.contains(path)) {
                    tracked.insert(tree.join(name), id.to_vec());
                }
            })?;
            if tracked.len() > MAX_TRACKED {
                return Err(Error::TooManyHiddenFiles { path: tree.clone(), limit: MAX_TRACKED });
            }
        }
        // The index is hostile. A name with `..` or a link on its way would ask about other files.
        let is_plain =
            |dir: &Path| dir.canonicalize().is_ok_and(|real| real.as_os_str() == dir.as_os_str());
        tracked.retain(|path, _| !path.ends_with("..") && path.parent().is_some_and(is_plain));
        Ok(tracked)
    }

    /// Extends git's `config` in the private home, and returns the files that it then includes.
    /// Each repository gets its own copies of the user's `ignore` and `attributes`.
    pub fn add_to_config(
        &self,
        config: &mut Vec<u8>,
        home: &Path,
        ignore: &[u8],
        attributes: &[u8],
    ) -> Result<Vec<(PathBuf, Vec<u8>)>, Error> {
        let mut files = Vec::new();
        for (tree, paths) in &self.trees {
            let git_dir = Repository::at(tree)?.map_or(tree.join(".git"), |found| found.git_dir);
            // Runs that start in different folders share the private home.
            let digest = ring::digest::digest(&ring::digest::SHA256, tree.as_os_str().as_bytes());
            let folder = Path::new(GIT_FOLDER).join("masks").join(hex(&digest.as_ref()[..8]));
            let (mut ignore, mut attributes) =
                ([ignore, b"\n"].concat(), [attributes, b"\n"].concat());
            for path in paths {
                let pattern = [b"/", &literal(path)[..]].concat();
                ignore.extend([&pattern[..], b"\n"].concat());
                for pattern in [pattern.clone(), [&pattern[..], b"/**"].concat()] {
                    attributes.extend([&quoted(&pattern)[..], b" filter=jail-mask\n"].concat());
                }
            }
            let inside =
                |name: &str| home.join(&folder).join(name).into_os_string().into_encoded_bytes();
            let mut own = Vec::new();
            Entry::new("core", None, "excludesfile", &inside("ignore")).write(&mut own);
            Entry::new("core", None, "attributesfile", &inside("attributes")).write(&mut own);
            for (key, value) in [("clean", CLEAN_FILTER), ("smudge", "cat"), ("required", "true")] {
                Entry::new("filter", Some(b"jail-mask"), key, value.as_bytes()).write(&mut own);
            }
            let condition = [b"gitdir:", &literal(&git_dir)[..]].concat();
            Entry::new("includeif", Some(&condition), "path", &inside("config")).write(config);
            for (name, content) in [("ignore", ignore), ("attributes", attributes), ("config", own)]
            {
                files.push((folder.join(name), content));
            }
        }
        Ok(files)
    }

    /// The loose objects that would hold the text of one of these work trees' stand-ins.
    pub fn objects(&self, mounts: &[MountSpec]) -> Vec<String> {
        let mut texts = BTreeSet::new();
        for mount in mounts {
            if let Source::File(text) = &mount.source
                && text.len() >= MIN_DISTINCT_BYTES
                && *text != SCRIPT_LINE.as_bytes()
                && mount.path.ancestors().any(|dir| self.trees.contains_key(dir))
            {
                texts.insert(text);
            }
        }
        let ids = texts.into_iter().flat_map(|text| index::blob_ids(text));
        ids.map(|id| format!("{}/{}", hex(&id[..1]), hex(&id[1..]))).collect()
    }
}

impl Layout {
    /// The content of one of git's files in the private home, such as `config`.
    pub fn git_file(&self, name: &str) -> &[u8] {
        let path = Path::new(GIT_FOLDER).join(name);
        let found = self.home_files.files.iter().find(|(relative, _)| *relative == path);
        found.map_or(&[], |(_, content)| content)
    }

    /// For a tree that is granted during a run: extends the run's git `config` by the masks in it.
    /// Returns the files to write in the private home, if there are any.
    pub fn git_files_for(
        &self,
        tree: &Path,
        config: &mut Vec<u8>,
    ) -> Result<Vec<(PathBuf, Vec<u8>)>, Error> {
        let covered = self.hidden.iter().filter(|path| path.starts_with(tree)).cloned().collect();
        let (ignore, attributes) = (self.git_file("ignore"), self.git_file("attributes"));
        let masks = GitMasks::new(&covered, &self.rules.anchors);
        let mut files = masks.add_to_config(config, &self.places.home, ignore, attributes)?;
        if !files.is_empty() {
            files.push((Path::new(GIT_FOLDER).join("config"), config.clone()));
        }
        Ok(files)
    }
}

/// With no mount, a path still gives the real file's size, and git reads no more than that. So each
/// stand-in comes whole, and again cut to that size.
pub(super) fn with_shortened(covers: &[MountSpec]) -> Vec<MountSpec> {
    let shortened = |cover: &MountSpec| {
        let Source::File(text) = &cover.source else { return None };
        let size = usize::try_from(cover.path.metadata().ok()?.len()).ok()?;
        Some(MountSpec::overmount(&cover.path, Some(text.get(..size)?.to_vec())))
    };
    covers.iter().cloned().chain(covers.iter().filter_map(shortened)).collect()
}

/// `None` if nothing is to stand there. `budget` is the padding that is left.
fn imitation(path: &Path, id: &[u8], budget: &mut usize) -> Option<Source> {
    let metadata = path.symlink_metadata().ok()?;
    if metadata.is_symlink() {
        // A run can put any name into the index, so only a target that git has already is shown.
        let target = path.read_link().ok()?;
        let is_known = index::is_blob(id, target.as_os_str().as_bytes());
        return is_known.then_some(Source::Link(target));
    }
    if metadata.is_dir() {
        return Some(Source::Memory);
    }
    let is_script = metadata.permissions().mode() & 0o100 != 0;
    let mut text =
        [if is_script { SCRIPT_LINE } else { "" }, HIDDEN_STAND_IN].concat().into_bytes();
    // Without its size the file is listed as modified, but the filter still keeps its content.
    let size = usize::try_from(metadata.len()).unwrap_or(usize::MAX);
    if let Some(left) = budget.checked_sub(size.saturating_sub(text.len()))
        && (!is_script || size >= "#!".len())
    {
        *budget = left;
        text.resize(size, b'\n');
    }
    Some(Source::File(text))
}

/// A pattern of git's that matches this path. A line can't hold a control character, so `?` does.
fn literal(path: &Path) -> Vec<u8> {
    let mut pattern = Vec::new();
    for &byte in path.as_os_str().as_bytes() {
        if b"*?[\\ ".contains(&byte) {
            pattern.push(b'\\');
        }
        pattern.push(if byte.is_ascii_control() { b'?' } else { byte });
    }
    pattern
}

/// In an attributes file, only quotes keep a space from ending the pattern.
fn quoted(pattern: &[u8]) -> Vec<u8> {
    let mut text = vec![b'"'];
    for &byte in pattern {
        if matches!(byte, b'"' | b'\\') {
            text.push(b'\\');
        }
        text.push(byte);
    }
    text.push(b'"');
    text
}
