//! Puts the plan together.

use crate::survey::own_binary;
use crate::tools::Tools;
use crate::trace::trace;
use crate::views::{self, Views};
use crate::{Command, Error, MountSpec, Outline, Plan, Rights, STAND_IN, Source, Survey};
use crate::{environment, files, home, masks, read_only, system};
use jail_spec::Mode;
use jail_spec::write_rules::{Area, Root, WriteRules};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// What a launch adds to the policy.
#[derive(Clone, Debug, Default)]
pub struct Extras {
    pub arguments: Vec<OsString>,
    pub variables: Vec<(String, String)>,
    pub home_files: Vec<(PathBuf, Vec<u8>)>,
    pub gpu: bool,
    pub landlock_abi: u8,
}

/// The plan, and what the launcher must know about it.
pub struct Launch {
    pub plan: Plan,
    pub guard: WriteRules,
    /// Views that lie over a host's file, and fall off when the host replaces that file.
    pub covers: Vec<MountSpec>,
    /// What is out of sight although it lies in a visible tree.
    pub hidden: Vec<PathBuf>,
    pub notices: Vec<String>,
    masks: BTreeSet<PathBuf>,
    home_files: Vec<(PathBuf, Vec<u8>)>,
    home_inside: PathBuf,
}

impl Launch {
    /// The view through which a path is seen inside.
    pub fn view_of(&self, path: &Path) -> Option<&MountSpec> {
        views::innermost(&self.plan.views, path)
    }
}

impl Survey {
    pub fn outline(&self, mode: Mode, extras: &Extras) -> Result<Outline, Error> {
        let mut views = Views::default();
        if mode.has_namespaces() {
            system::add(&mut views, &self.policy, mode, extras.gpu)?;
        }
        Ok(Outline { mode, landlock_abi: extras.landlock_abi, views: views.finish() })
    }

    /// Changes nothing on the machine.
    pub fn plan(&self, mode: Mode, extras: &Extras) -> Result<Launch, Error> {
        let (site, policy) = (&self.site, &self.policy);
        let private_home = site.private_home();
        let real_home_granted =
            self.granted().any(|path| site.home.starts_with(path)) || site.home == Path::new("/");
        let home_inside =
            if mode.has_namespaces() && !real_home_granted { &site.home } else { &private_home };
        let temporary_dir = match mode.has_namespaces() {
            true => PathBuf::new(),
            false => {
                let name =
                    files::random_name().map_err(Error::io("name a folder in", "/tmp".as_ref()))?;
                let usable =
                    |dir: &PathBuf| rustix::fs::access(dir, rustix::fs::Access::WRITE_OK).is_ok();
                let parent = Some(trace("/tmp".as_ref())?.end)
                    .filter(usable)
                    .unwrap_or(site.project_state());
                parent.join(format!("jail-{name}"))
            }
        };
        let support_dir =
            if mode.has_namespaces() { "/jail".into() } else { temporary_dir.join("jail") };

        let mut notices = Vec::new();
        let mut views = self.views(mode, extras, home_inside, &mut notices)?;
        let mut guard = self.guard(mode, home_inside, &temporary_dir);
        let findings = self.scan(&guard, mode)?;
        let masks = masks::choose(site, policy, &guard.anchors, &findings.secrets)?;
        let mut hidden = self.hidden(&findings, &views, &guard)?;
        let existing = self.protect(&mut guard, &findings, masks.iter().chain(&hidden))?;

        let mut covers = Vec::new();
        let views = if mode.has_namespaces() {
            hidden.extend(masks.iter().chain(&findings.closed).cloned());
            if !mode.has_gate() && extras.landlock_abi < 9 {
                let granted = |path: &PathBuf| {
                    policy.network.unix_sockets.iter().any(|rule| rule.value == *path)
                };
                hidden.extend(findings.sockets.iter().filter(|path| !granted(path)).cloned());
            }
            covers.extend(
                hidden.iter().map(|path| {
                    MountSpec::overmount(path, (!path.is_dir()).then(|| STAND_IN.into()))
                }),
            );
            covers.extend(system::replacements(&mut views, site));
            if !mode.has_gate() {
                covers.extend(read_only::views(&guard, &existing, &hidden));
                read_only::pin_parents(&mut views, &guard, &covers);
            }
            covers.iter().for_each(|cover| views.add(cover.clone()));
            views.add(MountSpec::new(&support_dir, Source::Memory, Rights::Read));
            views.finish()
        } else {
            notices.extend(self.check_unmaskable(&hidden, &masks)?);
            views.add(MountSpec::new(
                &support_dir,
                Source::Private(support_dir.clone()),
                Rights::Read,
            ));
            for name in ["tmp", "shm"].map(|name| temporary_dir.join(name)) {
                views.add(MountSpec::new(&name, Source::Private(name.clone()), Rights::Write));
            }
            hidden.extend(
                views.shows(&site.home).then(|| site.home.clone()).filter(|_| !real_home_granted),
            );
            views::carve(views.finish(), &hidden)?
        };
        covers.retain(|cover| views.iter().any(|view| view.path == cover.path));

        let own = self.own_variables(mode, home_inside, &temporary_dir, &mut notices)?;
        let mut variables = environment::build(policy, own)?;
        for (name, value) in &extras.variables {
            variables.entry(name.into()).or_insert_with(|| value.into());
        }
        let search_path =
            variables.entry("PATH".into()).or_insert_with(|| "/usr/local/bin:/usr/bin:/bin".into());
        search_path.extend([":".as_ref(), support_dir.join("bin").as_os_str()]);

        let values = |rules: &[jail_spec::Rule<u16>]| rules.iter().map(|rule| rule.value).collect();
        let plan = Plan {
            mode,
            landlock_abi: extras.landlock_abi,
            views,
            roots: guard.roots.clone(),
            command: Command {
                arguments: extras.arguments.clone(),
                environment: variables.into_iter().collect(),
                folder: site.folder.clone(),
            },
            support_dir,
            lock_file: site.state_dir.join("gate.lock"),
            undo_dir: PathBuf::new(),
            temporary_dir,
            listeners: Vec::new(),
            known_hosts: if mode.has_namespaces() {
                Vec::new()
            } else {
                system::known_hosts(policy)
            },
            host_ports: values(&policy.network.host_ports),
            publish: values(&policy.network.publish),
            unix_sockets: policy
                .network
                .unix_sockets
                .iter()
                .map(|rule| rule.value.clone())
                .collect(),
        };
        let mut home_files = home::imports(site, policy, &self.global);
        home_files.extend(extras.home_files.iter().cloned());
        Ok(Launch {
            plan,
            guard,
            covers,
            hidden,
            notices,
            masks,
            home_files,
            home_inside: home_inside.clone(),
        })
    }

    /// Plans, and then makes what the plan needs on the host.
    pub fn launch(&self, mode: Mode, extras: &Extras) -> Result<Launch, Error> {
        let launch = self.plan(mode, extras)?;
        home::prepare(&self.site)?;
        masks::remember(&self.site, &launch.masks)?;
        home::write(&self.site, &launch.home_files)?;
        if launch.home_inside != self.site.home {
            home::link_toolchains(&self.site, &self.policy, &launch.plan.views)?;
        }
        Ok(launch)
    }

    fn views(
        &self,
        mode: Mode,
        extras: &Extras,
        home_inside: &Path,
        notices: &mut Vec<String>,
    ) -> Result<Views, Error> {
        let mut views = Views::default();
        system::add(&mut views, &self.policy, mode, extras.gpu)?;
        views.add(MountSpec::new(
            home_inside,
            Source::Private(self.site.private_home()),
            Rights::Write,
        ));
        views.add_links(&trace(&self.site.home_as_given)?);
        self.grants.iter().for_each(|found| views.add_links(found));
        self.granted().for_each(|path| views.add(MountSpec::new(path, Source::Host, Rights::Read)));
        self.writable
            .iter()
            .for_each(|path| views.add(MountSpec::new(path, Source::Host, Rights::Write)));
        for rule in &self.policy.network.unix_sockets {
            views.add(MountSpec::new(&rule.value, Source::Host, Rights::Connect));
        }
        let hostile = self.hostile();
        let mut tools = Tools {
            views: &mut views,
            site: &self.site,
            sensitive: &self.sensitive,
            writable: &hostile,
        };
        notices.extend(tools.add_toolchains(&self.policy));
        if !mode.has_namespaces() {
            notices.extend(tools.add_inherited_settings(&self.policy));
        }
        tools.show(&own_binary()?);
        extras.arguments.first().into_iter().for_each(|name| tools.add_command(name));
        Ok(views)
    }

    fn guard(&self, mode: Mode, home_inside: &Path, temporary_dir: &Path) -> WriteRules {
        let policy = &self.policy;
        let is_top = |path: &&PathBuf| {
            !self.writable.iter().any(|other| path.starts_with(other) && *path != other)
        };
        let root = |path: &Path, area: Area| Root { path: path.to_owned(), area };
        let mut roots: Vec<Root> =
            self.writable.iter().filter(is_top).map(|path| root(path, Area::Work)).collect();
        roots.push(root(home_inside, Area::Home));
        if mode.has_namespaces() {
            let is_private = |path: &&Path| !self.granted().any(|granted| granted == path);
            roots.extend(
                system::SCRATCH
                    .iter()
                    .map(Path::new)
                    .filter(is_private)
                    .map(|p| root(p, Area::Scratch)),
            );
        } else {
            roots.extend(["tmp", "shm"].map(|name| root(&temporary_dir.join(name), Area::Exposed)));
        }
        roots.sort_by(|a, b| a.path.cmp(&b.path));
        roots.dedup_by(|a, b| a.path == b.path);
        let grants = policy.filesystem.write.iter().map(|rule| &rule.value);
        let anchors: BTreeSet<&PathBuf> =
            grants.chain([&self.site.project, &self.site.folder]).collect();
        WriteRules {
            roots,
            anchors: anchors.into_iter().cloned().collect(),
            ..policy.write_rules()
        }
    }
}
