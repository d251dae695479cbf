//! What a release binary is made of: its bill of materials, and the licences of those parts.

use crate::Result;
use crate::arch::Arch;
use crate::shell::{self, cargo, workspace};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const LICENCE_FILES: [&str; 6] =
    ["LICENSE", "LICENCE", "UNLICENSE", "COPYING", "COPYRIGHT", "NOTICE"];

/// Each crate's `NAME@VERSION`, with those of the crates that it depends on.
type Graph = BTreeMap<String, BTreeSet<String>>;

struct Component {
    name: String,
    version: String,
    /// An SPDX expression.
    licence: String,
    purl: Option<String>,
    sha256: Option<String>,
    /// The title and the text of each notice that must go with the binary.
    notices: Vec<(String, String)>,
}

pub struct Components {
    arch: Arch,
    product: Component,
    parts: Vec<Component>,
    graph: Graph,
    /// Rust's own page of the notices for its standard library.
    pub rust_notices: PathBuf,
}

impl Components {
    pub fn of(package: &str, arch: Arch) -> Result<Components> {
        // `cargo metadata` merges the features of the whole workspace, so it would list too much.
        let mut tree = cargo(&["tree", "--locked", "--edges", "normal", "--prefix", "depth"]);
        tree.args(["--color", "never", "--package", package, "--target", &arch.triple()]);
        let mut graph = parse_tree(&shell::output(&mut tree)?)?;
        let mut parts = crates(&graph, arch)?;
        let position = parts.iter().position(|part| part.name == package);
        let product = parts.remove(position.ok_or(format!("cargo lists no {package}"))?);

        let rustc = |args: &[&str]| shell::output(Command::new(arch.rustc()?).args(args));
        let sysroot = PathBuf::from(rustc(&["--print", "sysroot"])?.trim());
        let runtime = [standard_library(&rustc(&["--version"])?)?, c_library(arch)?];
        graph.entry(product.id()).or_default().extend(runtime.iter().map(Component::id));
        parts.extend(runtime);
        let rust_notices = sysroot.join("share/doc/rust/COPYRIGHT-library.html");
        Ok(Components { arch, product, parts, graph, rust_notices })
    }

    /// CycloneDX JSON. It has no serial number and no date, which would differ between builds.
    pub fn bill_of_materials(&self) -> String {
        let parts = self.parts.iter().map(|part| part.describe("library"));
        let edges = self.graph.iter().map(|(id, needed)| json!({"ref": id, "dependsOn": needed}));
        let bill = json!({
            "bomFormat": "CycloneDX",
            "specVersion": "1.5",
            "version": 1,
            "metadata": {
                "component": self.product.describe("application"),
                "properties": [{"name": "cdx:rustc:sbom:target:triple", "value": self.arch.triple()}],
            },
            "components": parts.collect::<Value>(),
            "dependencies": edges.collect::<Value>(),
        });
        format!("{bill:#}\n")
    }

    pub fn licences(&self) -> String {
        let mut text = String::from("jail is built from this software by other authors.\n");
        for part in self.parts.iter().filter(|part| !part.notices.is_empty()) {
            text += &format!("\n======== {} {} ({})\n", part.name, part.version, part.licence);
            for (title, notice) in &part.notices {
                text += &format!("\n-------- {title}\n\n{}\n", notice.trim_end());
            }
        }
        text
    }
}

impl Component {
    fn id(&self) -> String {
        format!("{}@{}", self.name, self.version)
    }

    fn describe(&self, kind: &str) -> Value {
        let mut described = json!({
            "type": kind,
            "bom-ref": self.id(),
            "name": self.name,
            "version": self.version,
            "licenses": [{"expression": self.licence}],
        });
        if let Some(purl) = &self.purl {
            described["purl"] = json!(purl);
        }
        if let Some(sha256) = &self.sha256 {
            described["hashes"] = json!([{"alg": "SHA-256", "content": sha256}]);
        }
        described
    }
}

/// Reads lines such as `2clap_derive v4.6.9 (proc-macro)`, which start with their depth.
fn parse_tree(tree: &str) -> Result<Graph> {
    let (mut graph, mut ancestors) = (Graph::new(), Vec::<String>::new());
    for line in tree.lines() {
        let parse = || {
            let (depth, rest) = line.split_at(line.find(|c: char| !c.is_ascii_digit())?);
            let (name, rest) = rest.split_once(" v")?;
            Some((depth.parse().ok()?, format!("{name}@{}", rest.split(' ').next()?)))
        };
        let (depth, id) = parse().ok_or(format!("can't read this line of cargo tree: {line}"))?;
        ancestors.truncate(depth);
        if let Some(parent) = ancestors.last() {
            graph.entry(parent.clone()).or_default().insert(id.clone());
        }
        graph.entry(id.clone()).or_default();
        ancestors.push(id);
    }
    Ok(graph)
}

fn crates(graph: &Graph, arch: Arch) -> Result<Vec<Component>> {
    let mut metadata = cargo(&["metadata", "--locked", "--format-version", "1"]);
    let metadata = shell::output(metadata.args(["--filter-platform", &arch.triple()]))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let lock: Value = toml::from_str(&read(&workspace().join("Cargo.lock"))?)?;
    let describe = |id: &String| {
        let (package, locked) = (find(&metadata["packages"], id)?, find(&lock["package"], id)?);
        let field = |key: &str| {
            let missing = format!("{id} declares no {key}\nuse a crate that does");
            package[key].as_str().map(String::from).ok_or(missing)
        };
        // Old manifests write a choice of licences with a slash, which SPDX doesn't allow.
        let licence = field("license")?.split('/').map(str::trim).collect::<Vec<_>>().join(" OR ");
        let folder = Path::new(&field("manifest_path")?).with_file_name("");
        let is_ours = package["source"].is_null();
        Ok(Component {
            name: field("name")?,
            version: field("version")?,
            purl: Some(format!("pkg:cargo/{}", id.replace('+', "%2B"))),
            sha256: locked["checksum"].as_str().map(String::from),
            notices: if is_ours { Vec::new() } else { crate_notices(id, &licence, &folder)? },
            licence,
        })
    };
    graph.keys().map(describe).collect()
}

fn find<'a>(packages: &'a Value, id: &str) -> Result<&'a Value> {
    let (name, version) = id.split_once('@').unwrap_or_default();
    let mut packages = packages.as_array().into_iter().flatten();
    let found = packages.find(|package| package["name"] == name && package["version"] == version);
    Ok(found.ok_or(format!("cargo tree lists {id}, but cargo doesn't describe it"))?)
}

fn crate_notices(id: &str, licence: &str, folder: &Path) -> Result<Vec<(String, String)>> {
    let mut notices = Vec::new();
    // A crate such as ring keeps the licences of the code that it borrows beside that code.
    for file in shell::files_under(folder)? {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
        if LICENCE_FILES.iter().any(|start| name.starts_with(start)) {
            notices.push((file.display().to_string(), read(&folder.join(&file))?));
        }
    }
    if notices.is_empty() && licence == "MIT" {
        let ours = read(&workspace().join("LICENSE-MIT"))?;
        let start = ours.find("Permission is hereby granted").ok_or("LICENSE-MIT has no terms")?;
        let title = "The crate ships no licence file. These are the terms that it names.";
        notices.push((title.into(), ours[start..].into()));
    }
    if notices.is_empty() {
        return Err(format!("{id} ships no text of {licence}\nuse a version that does").into());
    }
    Ok(notices)
}

fn standard_library(rustc_version: &str) -> Result<Component> {
    Ok(Component {
        name: "rust-std".into(),
        version: rustc_version.split(' ').nth(1).ok_or("rustc printed no version")?.into(),
        licence: "MIT OR Apache-2.0".into(),
        purl: None,
        sha256: None,
        notices: vec![("Notices".into(), "See RUST-LICENSES.html.".into())],
    })
}

/// The binary is static, so it holds the C library of the machine that built it.
fn c_library(arch: Arch) -> Result<Component> {
    let package = arch.c_library_package();
    let mut query = Command::new("dpkg-query");
    let version = shell::output(query.args(["--show", "--showformat=${Version}\n", &package]));
    let remedy = "build a release on Debian or Ubuntu, which record the C library's licence";
    let version = version.map_err(|error| format!("{error}\n{remedy}"))?;
    let copyright = read(&Path::new("/usr/share/doc").join(&package).join("copyright"))?;
    let terms = read(Path::new("/usr/share/common-licenses/LGPL-2.1"))?;
    Ok(Component {
        name: "glibc".into(),
        version: version.lines().next().unwrap_or_default().into(),
        licence: "LGPL-2.1-or-later".into(),
        purl: None,
        sha256: None,
        notices: vec![(format!("{package}/copyright"), copyright), ("LGPL-2.1".into(), terms)],
    })
}

fn read(path: &Path) -> Result<String> {
    Ok(fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_crate_hangs_from_the_last_one_above_it() {
        let tree = "0a v1.0.0 (/a v2)\n1b v2.0.0 (proc-macro)\n2c v3.0.0\n1c v3.0.0 (*)\n1c v0.1.0";
        let expected = json!({
            "a@1.0.0": ["b@2.0.0", "c@0.1.0", "c@3.0.0"],
            "b@2.0.0": ["c@3.0.0"],
            "c@0.1.0": [],
            "c@3.0.0": [],
        });
        assert_eq!(json!(parse_tree(tree).unwrap()), expected);
        assert!(parse_tree("[build-dependencies]").is_err());
    }

    #[test]
    fn a_crate_with_no_licence_text_stops_the_release() {
        let folder = workspace().join("xtask/src");
        assert!(crate_notices("a@1.0.0", "MIT", &folder).unwrap()[0].1.starts_with("Permission"));
        let error = crate_notices("a@1.0.0", "ISC", &folder).unwrap_err();
        assert!(error.to_string().starts_with("a@1.0.0 ships no text of ISC"), "{error}");
    }
}
