//! Maven's mirrors and repositories are in its settings, and its default is in its own root POM.

use super::*;
use crate::registries::login::expand;
use roxmltree::{Document, Node};

pub const TOOL: Tool = Tool {
    registry: Registry::Maven,
    name: "maven",
    programs: &["mvn"],
    clients: &[],
    own_pages: &[],
    heeds: |name| name == "MAVEN_HOME",
    ask,
};

const ROOT_POM: &[u8] = b"org/apache/maven/model/pom-4.0.0.xml";
const MAX_POM: usize = 1 << 20;

fn ask(program: &Path, context: &Context) -> Result<Answer, String> {
    let real = program.canonicalize().unwrap_or_default();
    let install = path_or("MAVEN_HOME", real.ancestors().nth(2).unwrap_or(&real).to_owned());
    let settings = [context.home.join(".m2/settings.xml"), install.join("conf/settings.xml")];
    let built_in = root_pom(&install).and_then(|pom| {
        let pom = Document::parse(&pom).ok()?;
        Some(child(named(pom.root(), "repository").next()?, "url")?.to_owned())
    });
    // Starting Java takes seconds, so that is only for an install that is laid out otherwise.
    let scratch = Scratch::new("maven", context);
    let running = built_in.is_none().then(|| {
        let repository = format!("-Dmaven.repo.local={}", scratch.0.display());
        start(program, context, true, |mvn| mvn.args(["--offline", "-B", &repository, "a:b:1:c"]))
    });
    Ok(Box::new(move |found| {
        found.settings = settings.to_vec();
        let mut inside = Settings::default();
        for text in settings.iter().filter_map(|file| std::fs::read_to_string(file).ok()) {
            let document = Document::parse(&text).map_err(|_| "its settings.xml is malformed")?;
            inside.read(document.root(), found);
        }
        found.files.push((".m2/settings.xml".into(), inside.to_xml()));
        if !inside.replaces_central {
            let said = running.transpose()?.map(output).transpose()?.unwrap_or_default();
            found.add(
                built_in.as_deref().map_or_else(|| url_after(&said, "Cannot access"), Ok)?,
                None,
            );
        }
        drop(scratch);
        Ok(())
    }))
}

/// Unpacks the root POM from the jar that holds it. Its local header ends with its name.
fn root_pom(install: &Path) -> Option<String> {
    let mut jars = std::fs::read_dir(install.join("lib")).ok()?.flatten();
    let jar =
        jars.find(|jar| jar.file_name().to_string_lossy().starts_with("maven-model-builder"))?;
    let jar = std::fs::read(jar.path()).ok()?;
    let name = memchr::memmem::find(&jar, ROOT_POM)?;
    let header = jar.get(name.checked_sub(30)?..name).filter(|h| h.starts_with(b"PK\x03\x04"))?;
    let extra = usize::from(u16::from_le_bytes([header[28], header[29]]));
    let packed = jar.get(name + ROOT_POM.len() + extra..)?;
    String::from_utf8(miniz_oxide::inflate::decompress_to_vec_with_limit(packed, MAX_POM).ok()?)
        .ok()
}

fn named<'a, 'x>(node: Node<'a, 'x>, name: &str) -> impl Iterator<Item = Node<'a, 'x>> {
    node.descendants().filter(move |node| node.has_tag_name(name))
}

pub fn child<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.children().find(|child| child.has_tag_name(name))?.text().map(str::trim)
}

fn element(name: &str, text: &str) -> String {
    format!("<{name}>{}</{name}>", text.replace('&', "&amp;").replace('<', "&lt;"))
}

/// The settings for inside: addresses, and no server's login.
#[derive(Default)]
struct Settings {
    mirrors: String,
    repositories: String,
    plugin_repositories: String,
    replaces_central: bool,
}

impl Settings {
    fn read(&mut self, root: Node, found: &mut Found) {
        let mut describe = |node: Node| {
            let id = child(node, "id").unwrap_or("default");
            let url = found.add(&expand(child(node, "url")?)?, Some(id));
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
                    .any(|n| n.text().map(str::trim) == child(*profile, "id"))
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
