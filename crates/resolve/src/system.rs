//! The system's part of the view: its files, devices and temporary folders.

use crate::trace::trace;
use crate::views::Views;
use crate::{Error, MountSpec, Rights, Site, Source, files};
use jail_policy::Policy;
use jail_spec::Mode;
use jail_spec::network::Host;
use jail_spec::network::address;
use jail_spec::network::address::KnownHost;
use jail_spec::text::printable;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

pub(crate) const SCRATCH: [&str; 4] = ["/tmp", "/var/tmp", "/run", "/dev/shm"];
const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

pub(crate) fn add(views: &mut Views, policy: &Policy, mode: Mode, gpu: bool) -> Result<(), Error> {
    for path in policy.builtin(|b| &b.system) {
        if let Some(found) = trace(path.as_ref()).ok().filter(|found| found.exists) {
            views.expose(&found, Rights::Read);
        }
    }
    let devices = DEVICES.iter().map(PathBuf::from).filter(|path| path.exists());
    for path in devices.chain(if gpu { gpu_devices()? } else { Vec::new() }) {
        views.add(MountSpec::new(&path, Source::Device(path.clone()), Rights::Device));
    }
    if !mode.has_namespaces() {
        views.add(MountSpec::new("/proc", Source::Host, Rights::Read));
        if let Some(found) = trace("/etc/resolv.conf".as_ref()).ok().filter(|found| found.exists) {
            views.expose(&found, Rights::Read);
        }
        return Ok(());
    }
    views.add(MountSpec::new("/proc", Source::Proc, Rights::Read));
    views.add(MountSpec::new("/dev/pts", Source::Terminals, Rights::Device));
    for path in SCRATCH {
        views.add(MountSpec::new(path, Source::Memory, Rights::Write));
    }
    for (link, target) in [
        ("/dev/ptmx", "pts/ptmx"),
        ("/dev/fd", "/proc/self/fd"),
        ("/dev/stdin", "/proc/self/fd/0"),
        ("/dev/stdout", "/proc/self/fd/1"),
        ("/dev/stderr", "/proc/self/fd/2"),
        ("/var/run", "/run"),
    ] {
        views.add(MountSpec::new(link, Source::Link(target.into()), Rights::Inherited));
    }
    // The terminal's own name belongs to the host's /dev/pts. `ttyname` finds it here instead.
    let stdio = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()];
    if let Some(name) = stdio.iter().find_map(|fd| rustix::termios::ttyname(fd, Vec::new()).ok()) {
        let name = PathBuf::from(name.to_string_lossy().into_owned());
        views.add(MountSpec::new("/dev/console", Source::Device(name), Rights::Device));
    }
    Ok(())
}

fn gpu_devices() -> Result<Vec<PathBuf>, Error> {
    // Render nodes only: a `card` node can read and set what is on the screen.
    let patterns = [
        "/dev/nvidia*",
        "/dev/nvidia-caps/*",
        "/dev/dri/renderD*",
        "/dev/kfd",
        "/dev/dxg",
        "/dev/accel/*",
    ];
    let paths = patterns.iter().filter_map(|pattern| glob::glob(pattern).ok()).flatten().flatten();
    let devices: Vec<PathBuf> = paths
        .filter(|path| path.symlink_metadata().is_ok_and(|meta| meta.file_type().is_char_device()))
        .collect();
    if devices.is_empty() {
        return Err(Error::Refused(
            "--gpu: this machine has no GPU device\ninstall its driver, or drop --gpu".into(),
        ));
    }
    Ok(devices)
}

/// The system's secrets that this user could otherwise read.
pub(crate) fn secrets(policy: &Policy) -> Vec<PathBuf> {
    let paths = policy.builtin(|b| &b.system_secrets).map(Path::new);
    let readable =
        paths.filter(|path| rustix::fs::access(*path, rustix::fs::Access::READ_OK).is_ok());
    // Debian ships one of these folders empty, and hiding it would cost every launch.
    let holds_any =
        |path: &&Path| !path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    readable.filter(holds_any).filter_map(|path| trace(path).ok()).map(|found| found.end).collect()
}

/// The files of `/etc` that have to read differently in new namespaces.
pub(crate) fn replacements(views: &mut Views, site: &Site) -> Vec<MountSpec> {
    let hostname = printable(rustix::system::uname().nodename().to_string_lossy().as_ref());
    let mut wanted: Vec<(PathBuf, Vec<u8>)> = vec![
        ("/etc/resolv.conf".into(), format!("nameserver {}\n", address::RESOLVER).into()),
        (
            "/etc/hosts".into(),
            format!("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {hostname}\n").into(),
        ),
    ];
    wanted.extend(missing_account(site).map(|passwd| ("/etc/passwd".into(), passwd)));
    if !rustix::process::getuid().is_root() {
        copy_ssh_includes("/etc/ssh/ssh_config".as_ref(), 0, &mut wanted);
    }
    let mut covers = Vec::new();
    for (path, content) in wanted {
        // A link into /run dangles inside, and the file is made at its end.
        if let Some(found) =
            trace(&path).ok().filter(|found| found.exists || !views.shows(&found.end))
        {
            views.add_links(&found);
            covers.push(MountSpec::new(found.end, Source::File(content), Rights::Read));
        }
    }
    covers
}

/// A directory service is out of reach inside, so a user who comes from one is added to the file.
fn missing_account(site: &Site) -> Option<Vec<u8>> {
    let mut passwd = std::fs::read("/etc/passwd").ok()?;
    let (uid, gid) =
        (rustix::process::getuid().as_raw().to_string(), rustix::process::getgid().as_raw());
    let is_ours = |line: &[u8]| line.split(|byte| *byte == b':').nth(2) == Some(uid.as_bytes());
    if passwd.split(|byte| *byte == b'\n').any(is_ours) {
        return None;
    }
    let name = printable(std::env::var_os("USER").unwrap_or("user".into())).replace(':', "");
    passwd.extend(format!("{name}:x:{uid}:{gid}::{}:/bin/sh\n", printable(&site.home)).bytes());
    Some(passwd)
}

/// Root's files appear to belong to `nobody` inside, and ssh refuses an included file that does.
fn copy_ssh_includes(config: &Path, depth: u8, wanted: &mut Vec<(PathBuf, Vec<u8>)>) {
    let Some(Ok(Some(text))) = trace(config).ok().map(|found| files::read(&found.end, 1 << 20))
    else {
        return;
    };
    for line in String::from_utf8_lossy(&text).lines().filter(|_| depth < 4) {
        let mut words = line.split_whitespace();
        if words.next().is_some_and(|word| word.eq_ignore_ascii_case("include")) {
            let patterns = words.map(|word| Path::new("/etc/ssh").join(word.trim_matches('"')));
            for path in patterns
                .filter_map(|pattern| glob::glob(pattern.to_str()?).ok())
                .flatten()
                .flatten()
            {
                copy_ssh_includes(&path, depth + 1, wanted);
            }
        }
    }
    if depth > 0 {
        wanted.push((config.to_owned(), text));
    }
}

/// The names in `/etc/hosts`. Where that file is the host's own, a client dials such a name by its
/// address, and the address has to be led back to the name.
pub(crate) fn known_hosts(policy: &Policy) -> Vec<KnownHost> {
    let text =
        String::from_utf8_lossy(&std::fs::read("/etc/hosts").unwrap_or_default()).into_owned();
    let own_name = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    let mut known = Vec::new();
    for line in text.lines() {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        let Some(address) = words.next().and_then(|word| word.parse::<IpAddr>().ok()) else {
            continue;
        };
        for host in
            words.filter_map(|word| word.parse::<Host>().ok()).filter(|host| !host.is_localhost())
        {
            // The jail's own servers use these addresses too, and a probe for one must fail at once.
            let is_local = address.is_unspecified()
                || address == Ipv4Addr::LOCALHOST
                || address == Ipv6Addr::LOCALHOST
                || host.as_str() == own_name;
            let granted =
                policy.network.allow.iter().filter(|rule| rule.value.pattern.matches(&host));
            let ports: Vec<Option<u16>> =
                if is_local { granted.map(|rule| rule.value.port).collect() } else { vec![None] };
            known.extend(ports.into_iter().map(|port| KnownHost {
                address,
                port,
                host: host.clone(),
            }));
        }
    }
    known
}
