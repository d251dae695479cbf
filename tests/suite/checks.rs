//! Assertions that several topics share.

use jail_tests::{Output, World, eventually};
use rustix::process::Pid;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};

/// Each step gives `error` inside, and then succeeds outside.
#[track_caller]
pub fn refused(world: &World, error: &str, steps: &[impl AsRef<str>]) {
    refused_with(world, &[], &[error], steps);
}

#[track_caller]
pub fn refused_with(world: &World, options: &[&str], errors: &[&str], steps: &[impl AsRef<str>]) {
    let inside = world.jail(options).probe(steps).output().lines();
    assert_eq!(inside.len(), steps.len());
    for (step, result) in steps.iter().zip(inside) {
        assert!(errors.contains(&&*result), "`{}` gave {result}, not {errors:?}", step.as_ref());
    }
    all_ok(steps, &world.probe_outside(steps));
}

#[track_caller]
pub fn allowed(world: &World, options: &[&str], steps: &[impl AsRef<str>]) {
    all_ok(steps, &world.jail(options).probe(steps).output().lines());
}

#[track_caller]
pub fn all_ok(steps: &[impl AsRef<str>], results: &[String]) {
    assert_eq!(results.len(), steps.len());
    for (step, result) in steps.iter().zip(results) {
        assert!(result.starts_with("ok"), "`{}` gave {result}", step.as_ref());
    }
}

/// `jail` refused to launch `echo started`, and gave a cause with `words` and then a remedy.
#[track_caller]
pub fn never_started(output: &Output, words: &[&str]) {
    output.exits(125).says(words);
    assert_eq!(output.stdout, "", "{output}");
    assert!(output.stderr.starts_with("jail: "), "{output}");
    assert!(output.stderr.trim_end().lines().count() >= 2, "no remedy: {output}");
}

/// The third field of `/proc/PID/stat`, or `None` once the process has been reaped.
pub fn process_state(pid: Pid) -> Option<char> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    stat.rsplit_once(") ")?.1.chars().next()
}

#[track_caller]
pub fn all_end(processes: &[(Pid, String)]) {
    for (pid, name) in processes {
        eventually(&format!("{name} has ended"), || {
            matches!(process_state(*pid), None | Some('Z'))
        });
    }
}

/// Writes `payload`, a program that leaves a mark for `host_git_runs_payload` to find.
pub fn write_payload(world: &World) {
    world.script("payload", "touch /home/tester/payload-ran");
}

/// Runs `git status` and `git commit` unjailed, in every folder of the project.
pub fn host_git_runs_payload(world: &World) -> bool {
    let script = r#"
        rm -f ~/payload-ran
        find . -type d ! -path '*/objects/*' ! -path '*/refs/*' ! -path '*/logs/*' | while read -r folder; do
            git -C "$folder" status || :
            git -C "$folder" commit --allow-empty -m check || :
        done >/dev/null 2>&1"#;
    world.outside(script).ok();
    world.exists("~/payload-ran")
}

/// Below Landlock ABI 3, or 5 in `landlock` mode, `jail` offers no `openat2`.
pub fn has_openat2() -> bool {
    let is_landlock = std::env::var("JAIL_TEST_MODE").is_ok_and(|mode| mode == "landlock");
    jail_sys::kernel::landlock_abi().unwrap() >= if is_landlock { 5 } else { 3 }
}

/// Searches the pages of a process's writable memory that are in use.
pub fn memory_holds(pid: i32, text: &str) -> bool {
    const PAGE: u64 = 4096;
    let open = |name| std::fs::File::open(format!("/proc/{pid}/{name}"));
    let (Ok(memory), Ok(pages), Ok(maps)) = (open("mem"), open("pagemap"), open("smaps")) else {
        assert!(!std::fs::exists(format!("/proc/{pid}/fd/0")).unwrap(), "can't read process {pid}");
        return false;
    };
    let mut grep = Command::new("grep");
    let mut grep =
        grep.args(["-qazF", text]).env("LC_ALL", "C").stdin(Stdio::piped()).spawn().unwrap();
    let mut input = std::io::BufWriter::with_capacity(1 << 20, grep.stdin.take().unwrap());
    let mut range = 0..0;
    for line in std::io::read_to_string(maps).unwrap_or_default().lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        if let Some((start, end)) = words[0].split_once('-') {
            let [start, end] = [start, end].map(|hex| u64::from_str_radix(hex, 16).unwrap() / PAGE);
            range = if words[1].starts_with("rw") { start..end } else { 0..0 };
        } else if words[0] == "Rss:" && words[1] != "0" {
            let mut entries = vec![0; (range.end - range.start) as usize * 8];
            let _ = pages.read_exact_at(&mut entries, range.start * 8);
            let mut page = [0; PAGE as usize];
            for number in
                range.clone().filter(|n| entries[(n - range.start) as usize * 8 + 7] >= 0x40)
            {
                let _ =
                    memory.read_exact_at(&mut page, number * PAGE).map(|()| input.write_all(&page));
            }
        }
    }
    drop(input);
    grep.wait().unwrap().success()
}
