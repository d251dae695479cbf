//! Maven's mirrors and repositories are in its settings, and its default is in its own root POM.

use crate::registries::tool::{Answer, AskError, Context, Found, Tool, path_or};
use jail_spec::Registry;
use roxmltree::{Document, Node};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

pub const TOOL: Tool = Tool {
    name: "maven",
    registry: Registry::Maven,
    find: |context| {
        let installed = context.find(&["mvn"]);
        let settings = Some(context.home.join(".m2/settings.xml")).filter(|path| path.is_file());
        // With only `./mvnw`, the settings may still name the mirror that it downloads from.
        installed.or_else(|| context.find_unpacked(".m2/wrapper/dists", "mvn")).or(settings)
    },
    heeds: |name| name == "MAVEN_HOME",
    ask,
};

const ROOT_POM: &str = "org/apache/maven/model/pom-4.0.0.xml";
const MAX_POM: u64 = 1 << 20;

fn ask(program: &Path, context: &Context) -> Result<Answer, AskError> {
    let real = program.canonicalize().unwrap_or_default();
    let install =
        path_or(context, "MAVEN_HOME", real.ancestors().nth(2).unwrap_or(&real).to_owned());
    let settings = [context.home.join(".m2/settings.xml"), install.join("conf/settings.xml")];
    // A version manager's shim lies apart from its Maven, but a wrapper may have unpacked one.
    let unpacked =
        || root_pom(context.find_unpacked(".m2/wrapper/dists", "mvn")?.ancestors().nth(2)?);
    let built_in = root_pom(&install).or_else(unpacked).and_then(|pom| {
        let pom = Document::parse(&pom).ok()?;
        Some(child(named(pom.root(), "repository").next()?, "url")?.to_owned())
    });
    Ok(Box::new(move |found, context| {
        found.settings = settings.to_vec();
        let mut inside = MavenSettings::default();
        for text in settings.iter().filter_map(|file| std::fs::read_to_string(file).ok()) {
            let document = Document::parse(text.trim_start_matches('\u{feff}'))
                .map_err(|_| AskError::Malformed { file: "settings.xml" })?;
            inside.read(document.root(), context, found);
        }
        found.files.push((".m2/settings.xml".into(), inside.to_xml()));
        if !inside.replaces_central {
            found.add(&built_in.ok_or(AskError::NoRegistry)?, None);
        }
        Ok(())
    }))
}

/// Unpacks the root POM from the jar that holds it.
fn root_pom(install: &Path) -> Option<String> {
    let mut jars = std::fs::read_dir(install.join("lib")).ok()?.flatten();
    let jar =
        jars.find(|jar| jar.file_name().to_string_lossy().starts_with("maven-model-builder"))?;
    let mut jar = zip::ZipArchive::new(BufReader::new(File::open(jar.path()).ok()?)).ok()?;
    io::read_to_string(jar.by_name(ROOT_POM).ok()?.take(MAX_POM)).ok()
}

fn named<'a, 'x>(node: Node<'a, 'x>, name: &str) -> impl Iterator<Item = Node<'a, 'x>> {
    node.descendants().filter(move |node| node.has_tag_name(name))
}

fn child<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.children().find(|child| child.has_tag_name(name))?.text().map(str::trim)
}

fn element(name: &str, text: &str) -> String {
    format!("<{name}>{}</{name}>", text.replace('&', "&amp;").replace('<', "&lt;"))
}

/// The settings for inside: addresses, and no server's login.
#[derive(Default)]
struct MavenSettings {
    mirrors: String,
    repositories: String,
    plugin_repositories: String,
    replaces_central: bool,
}

impl MavenSettings {
    fn read(&mut self, root: Node, context: &Context, found: &mut Found) {
        let mut describe = |node: Node| {
            let id = child(node, "id").unwrap_or("default");
            let url = found.add(&context.programs.expand(child(node, "url")?)?, Some(id));
            Some(element("id", id) + &element("url", &url))
        };
        for mirror in
            named(root, "mirror").filter(|mirror| child(*mirror, "blocked") != Some("true"))
        {
            let (Some(of), Some(fields)) = (child(mirror, "mirrorOf"), describe(mirror)) else {
                continue;
            };
            let has = |wanted: &str| of.split(',').any(|entry| entry.trim() == wanted);
            self.replaces_central |=
                (has("*") || has("external:*") || has("central")) && !has("!central");
            self.mirrors += &format!("<mirror>{fields}{}</mirror>\n", element("mirrorOf", of));
        }
        let active = |profile: &Node| {
            named(*profile, "activeByDefault")
                .any(|node| node.text().map(str::trim) == Some("true"))
                || named(root, "activeProfile")
                    .any(|node| node.text().map(str::trim) == child(*profile, "id"))
        };
        for profile in named(root, "profile").filter(active) {
            let lists = [
                ("repository", &mut self.repositories),
                ("pluginRepository", &mut self.plugin_repositories),
            ];
            for (tag, list) in lists {
                let entries = named(profile, tag).filter_map(&mut describe);
                list.extend(entries.map(|fields| format!("<{tag}>{fields}</{tag}>\n")));
            }
        }
    }

    fn to_xml(&self) -> String {
        format!(
            "<settings>\n<mirrors>\n{}</mirrors>\n<profiles><profile><id>jail</id>\n\
             <repositories>\n{}</repositories>\n<pluginRepositories>\n{}</pluginRepositories>\n\
             </profile></profiles>\n\
             <activeProfiles><activeProfile>jail</activeProfile></activeProfiles>\n</settings>\n",
            self.mirrors, self.repositories, self.plugin_repositories
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn the_root_pom_comes_from_the_jar_unless_that_is_damaged() {
        let install = tempfile::tempdir().unwrap();
        let path = install.path().join("lib/maven-model-builder-3.jar");
        std::fs::create_dir(path.parent().unwrap()).unwrap();
        let mut jar = zip::ZipWriter::new(File::create(&path).unwrap());
        let options = zip::write::SimpleFileOptions::default()
            .compression_method(zip::CompressionMethod::Deflated);
        jar.start_file(ROOT_POM, options).unwrap();
        jar.write_all(b"<project/>").unwrap();
        jar.finish().unwrap();
        assert_eq!(root_pom(install.path()).as_deref(), Some("<project/>"));

        std::fs::write(&path, b"PK\x03\x04").unwrap();
        assert_eq!(root_pom(install.path()), None);
    }
}
