//! The rows that run real package managers and git, offline, from made-up packages.

use crate::Side;
use crate::rows::{Sample, timed};
use jail_tests::World;

/// Writes the archives into `packages/`, and the `package.json` that names them. Its arguments are
/// the kind and how many to make. Each holds a hundred files that all differ.
const MAKE_PACKAGES: &str = r#"
import io, json, os, sys, tarfile, zipfile
kind, count = sys.argv[1], int(sys.argv[2])
os.mkdir("packages")
def sources(name, ending):
    return {f"d{n // 10}/f{n}{ending}": f"value = '{name} {n}'\n" * 100 for n in range(100)}
for name in (f"p{number}" for number in range(count)):
    if kind == "wheel":
        with zipfile.ZipFile(f"packages/{name}-1.0-py3-none-any.whl", "w") as wheel:
            files = {f"{name}/{path}": text for path, text in sources(name, ".py").items()}
            info = f"{name}-1.0.dist-info"
            files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
            files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
            files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
            for path, text in files.items():
                wheel.writestr(path, text)
    else:
        with tarfile.open(f"packages/{name}.tgz", "w:gz") as archive:
            files = sources(name, ".js") | {"package.json": json.dumps({"name": name, "version": "1.0.0"})}
            for path, text in files.items():
                entry = tarfile.TarInfo(f"package/{path}")
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
names = [f"p{number}" for number in range(count)]
open("requirements.txt", "w").write("\n".join(names))
json.dump({"dependencies": {name: f"file:packages/{name}.tgz" for name in names}}, open("package.json", "w"))
"#;
const PNPM_INSTALL: &str = "pnpm install --offline --frozen-lockfile --silent";

fn make_packages(world: &World, kind: &str, count: &str) {
    world.command("/usr/bin/python3").args(["-c", MAKE_PACKAGES, kind, count]).ok();
    world.outside("git init -q; printf '.venv\nnode_modules\n' >.gitignore").ok();
}

/// Each side keeps its own cache, which the first round fills.
fn from_scratch(side: Side<'_>, set_up: &str, command: &str) -> f64 {
    side.world.outside(&format!("{set_up}; sync -f .")).ok();
    timed(side, &format!("run {command}"))
}

pub fn uv(world: &World) -> Sample {
    make_packages(world, "wheel", "60");
    Box::new(|side| {
        let install = "uv pip install -q --offline --no-index -f packages -r requirements.txt";
        from_scratch(side, "rm -rf .venv; uv venv -q --python /usr/bin/python3", install)
    })
}

pub fn pnpm(world: &World) -> Sample {
    make_packages(world, "npm", "200");
    world.outside("pnpm install --offline --silent").ok();
    Box::new(|side| from_scratch(side, "rm -rf node_modules", PNPM_INSTALL))
}

pub fn npm(world: &World) -> Sample {
    make_packages(world, "npm", "200");
    world.outside("npm install --offline --silent --package-lock-only").ok();
    Box::new(|side| {
        from_scratch(side, "rm -rf node_modules", "npm ci --offline --silent --no-audit")
    })
}

pub fn remove(world: &World) -> Sample {
    make_packages(world, "npm", "200");
    world.outside("pnpm install --offline --silent").ok();
    Box::new(|side| from_scratch(side, PNPM_INSTALL, "rm -r node_modules"))
}

/// The source tree is the machine's Python library.
pub fn clone(world: &World) -> Sample {
    let commit = "git init -q origin; cd origin; cp -r /usr/lib/python3.* .
        find . -name __pycache__ -prune -exec rm -r {} +; git add -A; git commit -qm all; git gc -q";
    world.outside(commit).ok();
    Box::new(|side| from_scratch(side, "rm -rf copy", "git clone -q --no-local origin copy"))
}
