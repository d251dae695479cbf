//! The gate resolves a path as the kernel does, and judges it by its real name.

use jail_gate::paths::{Callers, Lookup, Resolver, Subject};
use jail_spec::write_rules::{Area, Root};
use rustix::fs::{Mode, OFlags, fstat, openat};
use std::cell::RefCell;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

/// Each byte of the input stands for one of these, or for the tree's own path.
const PIECES: [&str; 15] =
    ["/", "/", "/", ".", "..", "a", "b", "file", "up", "loop", "gone", "x", "y", "tree", "beside"];

struct Fixture {
    top: PathBuf,
    tree: PathBuf,
    start: File,
    resolver: Resolver,
    callers: Callers,
    _folder: tempfile::TempDir,
}

impl Fixture {
    fn new() -> Fixture {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let tree = top.join("tree");
        for dir in ["tree/a/b/a", "tree/b", "beside/a"] {
            fs::create_dir_all(top.join(dir)).unwrap();
            fs::write(top.join(dir).join("file"), "").unwrap();
        }
        for (target, link) in [
            ("..", "tree/a/b/up"),
            ("loop", "tree/a/loop"),
            ("b/x", "tree/a/gone"),
            ("../tree/a", "beside/up"),
        ] {
            symlink(target, top.join(link)).unwrap();
        }
        let start = File::open(tree.join("a")).unwrap();
        let resolver =
            Resolver::new(&[Root { path: tree.clone(), area: Area::Work }], Default::default())
                .unwrap();
        let callers = Callers::new().unwrap();
        Fixture { top, tree, start, resolver, callers, _folder: folder }
    }

    fn spell(&self, bytes: &[u8]) -> Vec<u8> {
        let piece = |byte: &u8| {
            PIECES
                .get(usize::from(byte % 16))
                .map_or(self.tree.as_os_str().as_bytes(), |piece| piece.as_bytes())
        };
        bytes.iter().take(60).flat_map(piece).copied().collect()
    }
}

/// The input is three lines: a path, and the targets of the links `a/x` and `b/y`.
pub fn path_resolution(input: &[u8]) {
    private_path(input);
    thread_local!(static FIXTURE: RefCell<Fixture> = RefCell::new(Fixture::new()));
    FIXTURE.with_borrow_mut(|fixture| {
        let mut lines = input.split(|byte| *byte == b'\n');
        let [path, x, y] = [(); 3].map(|()| fixture.spell(lines.next().unwrap_or_default()));
        for (target, link) in [(x, "a/x"), (y, "b/y")] {
            let _ = fs::remove_file(fixture.tree.join(link));
            let _ = symlink(OsStr::from_bytes(&target), fixture.tree.join(link));
        }
        for flags in [OFlags::PATH, OFlags::PATH | OFlags::NOFOLLOW] {
            let by_kernel = openat(&fixture.start, &path[..], flags, Mode::empty()).map(|fd| {
                let real = fs::read_link(format!("/proc/self/fd/{}", fd.as_raw_fd())).unwrap();
                (
                    fstat(fd).unwrap().st_ino,
                    Some(real).filter(|real| real.starts_with(&fixture.tree)),
                )
            });
            let caller = fixture.callers.get(rustix::thread::gettid().as_raw_pid()).unwrap();
            let lookup = Lookup::new(fixture.start.as_raw_fd(), path.clone());
            let subject = Subject::Path { lookup, follow: flags == OFlags::PATH };
            let by_gate = fixture.resolver.subject(&caller, &subject).map(|object| {
                let name = object.named().map_or(&fixture.tree, |(_, place)| &place.path);
                (object.stat.st_ino, object.root().map(|_| name.clone()))
            });
            assert_eq!(by_gate, by_kernel, "{} in {:?}", path.escape_ascii(), fixture.top);
        }
    });
}

/// A name of `/tmp` leads to the private folder, and what follows it stays as it is.
fn private_path(path: &[u8]) {
    use jail_spec::view::{PrivateFolder, PrivateFolders};
    let tmp = PrivateFolder { name: "/tmp".into(), private: "/p".into(), kept: vec!["a".into()] };
    let folders = PrivateFolders(vec![tmp]);
    for path in [path.to_vec(), [b"/tmp/", path].concat(), [b"/proc/", path].concat()] {
        if let Some(private) = folders.translate(&path) {
            let rest = private.strip_prefix(b"/p").expect("it lies in the private folder");
            assert!(path.ends_with(rest) && matches!(rest, [] | [b'/', ..]));
        }
    }
}
