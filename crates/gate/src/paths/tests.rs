//! Each path is resolved by the gate and by the kernel, and the two must agree.

use super::{Callers, Lookup, Object, Resolver, Standing, Subject};
use crate::descriptors::{HANDLE, id_of};
use jail_spec::write_rules::{Area, Root};
use rustix::fs::{Mode, OFlags, ResolveFlags, fstat, openat2};
use rustix::io::Errno;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

const OUTER: usize = 0;
const INNER: usize = 1;

struct Fixture {
    tree: PathBuf,
    resolver: Resolver,
    /// The caller: another process, whose folder is `tree` and whose output is `tree/a/file`.
    child: Child,
    _folder: tempfile::TempDir,
}

impl Fixture {
    fn new() -> Fixture {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let tree = top.join("tree");
        for dir in ["tree/a/b", "tree/a", "tree/inner", "tree-beside"] {
            fs::create_dir_all(top.join(dir)).unwrap();
            fs::write(top.join(dir).join("file"), "").unwrap();
        }
        for (link, target) in [
            ("deep", "a/b"),
            ("to-file", "a/file"),
            ("slashed", "a/file/"),
            ("dangling", "gone"),
            ("loop", "loop"),
            ("out", "../tree-beside"),
            ("chain0", "a"),
        ] {
            symlink(target, tree.join(link)).unwrap();
        }
        symlink(tree.join("a"), tree.join("absolute")).unwrap();
        for number in 1..=40 {
            symlink(format!("chain{}", number - 1), tree.join(format!("chain{number}"))).unwrap();
        }
        let roots = [tree.clone(), tree.join("inner")].map(|path| Root { path, area: Area::Work });
        let resolver = Resolver::new(&roots, Default::default()).unwrap();
        let output = File::create(tree.join("a/file")).unwrap();
        let child = Command::new("cat")
            .current_dir(&tree)
            .stdin(Stdio::piped())
            .stdout(output)
            .spawn()
            .unwrap();
        Fixture { tree, resolver, child, _folder: folder }
    }

    fn resolve(&self, path: &str, follow: bool, resolve: ResolveFlags) -> Result<Object, Errno> {
        let caller = Callers::new().unwrap().get(self.child.id() as i32).unwrap();
        let lookup = Lookup { start: libc::AT_FDCWD, path: path.into(), resolve };
        self.resolver.subject(&caller, &Subject::Path { lookup, follow })
    }

    fn follow(&self, path: &str) -> Result<Object, Errno> {
        self.resolve(path, true, ResolveFlags::empty())
    }

    fn agrees(&self, paths: &[&str], resolve: ResolveFlags) {
        let start = File::open(&self.tree).unwrap();
        for path in paths {
            for (follow, flags) in [(true, HANDLE), (false, HANDLE | OFlags::NOFOLLOW)] {
                // With a restriction, the kernel asks for a retry if anything was renamed meanwhile.
                let by_kernel = retry(|| openat2(&start, *path, flags, Mode::empty(), resolve));
                let by_gate = retry(|| self.resolve(path, follow, resolve));
                let expected = by_kernel.as_ref().map(|fd| id_of(&fstat(fd).unwrap()));
                let found = by_gate.as_ref().map(|object| id_of(&object.stat));
                assert_eq!(found, expected, "{path}, {follow}, {resolve:?}");
                let (Ok(fd), Ok(object)) = (by_kernel, by_gate) else { continue };
                let real = fs::read_link(format!("/proc/self/fd/{}", fd.as_raw_fd())).unwrap();
                assert_eq!(object.root().is_some(), real.starts_with(&self.tree), "{path}");
                if let Some((_, place)) = object.named() {
                    assert_eq!(place.path, real, "{path}");
                }
            }
        }
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        // This closes the input of `cat`, which ends it.
        self.child.wait().unwrap();
    }
}

fn retry<T>(attempt: impl Fn() -> Result<T, Errno>) -> Result<T, Errno> {
    loop {
        match attempt() {
            Err(Errno::AGAIN) => {}
            other => return other,
        }
    }
}

#[test]
fn links_lead_where_they_do_for_the_kernel() {
    let paths =
        ["deep", "deep/file", "to-file", "absolute/b", "dangling", "dangling/x", "out/file"];
    Fixture::new().agrees(&paths, ResolveFlags::empty());
}

#[test]
fn dots_climb_from_where_a_link_leads() {
    let paths = [
        ".",
        "..",
        "deep/..",
        "deep/../file",
        "a/./b/../..",
        "out/../tree/a",
        "gone/..",
        "a/file/..",
        "/..",
    ];
    Fixture::new().agrees(&paths, ResolveFlags::empty());
}

#[test]
fn a_trailing_slash_asks_for_a_folder() {
    let paths = ["", "/", "a/", "a//b//", "a/file/", "deep/", "to-file/", "slashed", "dangling/"];
    Fixture::new().agrees(&paths, ResolveFlags::empty());
}

#[test]
fn loops_end_after_as_many_links_as_the_kernel_follows() {
    let paths = ["loop", "loop/x", "chain39", "chain40", "chain39/file", "chain40/file"];
    Fixture::new().agrees(&paths, ResolveFlags::empty());
}

#[test]
fn the_restrictions_of_openat2_hold() {
    let fixture = Fixture::new();
    for resolve in [ResolveFlags::BENEATH, ResolveFlags::NO_SYMLINKS, ResolveFlags::IN_ROOT] {
        fixture.agrees(
            &["a/file", "deep/file", "to-file", "out/file", "absolute", "../tree/a"],
            resolve,
        );
    }
}

#[test]
fn proc_self_is_the_caller_and_the_gates_own_descriptors_are_closed_to_it() {
    let fixture = Fixture::new();
    for rest in ["fd/1", "cwd/a/file"] {
        let by_kernel = rustix::fs::stat(format!("/proc/{}/{rest}", fixture.child.id())).unwrap();
        for own in ["self", "thread-self"] {
            let object = fixture.follow(&format!("/proc/{own}/{rest}")).unwrap();
            assert_eq!(id_of(&object.stat), id_of(&by_kernel));
            assert_eq!(object.named().unwrap().1.path, fixture.tree.join("a/file"));
        }
    }
    let gates_own = format!("/proc/{}/cwd", std::process::id());
    assert!(fs::metadata(&gates_own).is_ok());
    assert_eq!(fixture.follow(&gates_own).err(), Some(Errno::ACCESS));
}

#[test]
fn the_innermost_root_holds_a_path() {
    let fixture = Fixture::new();
    for (path, root) in [
        ("a/file", Some(OUTER)),
        ("inner/file", Some(INNER)),
        ("inner/../a", Some(OUTER)),
        ("../tree-beside/file", None),
    ] {
        assert_eq!(fixture.follow(path).unwrap().root(), root, "{path}");
    }
    assert!(matches!(fixture.follow("inner").unwrap().standing, Standing::Nameless(INNER)));
    fs::remove_file(fixture.tree.join("a/file")).unwrap();
    let deleted = fixture.follow("/proc/self/fd/1").unwrap();
    assert!(matches!(deleted.standing, Standing::Nameless(OUTER)));
}
