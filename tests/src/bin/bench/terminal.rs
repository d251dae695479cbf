//! The rows that need a terminal.

use crate::Side;
use jail_tests::{World, on_new_terminal};
use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::time::Instant;

const KEYS: usize = 500;
const OUTPUT_BYTES: usize = 50_000_000;

/// Starts `script` on a raw terminal, and returns once that is set up.
fn start(side: Side<'_>, script: &str) -> (File, Child) {
    let jail = side.mode.map(|mode| ["jail", "--quiet", "--mode", mode, "--"]);
    let run = side.world.command("probe").arg("--lead-session").args(jail.into_iter().flatten());
    let (mut master, child) =
        on_new_terminal(run.sh(&format!("stty raw -echo; printf .; {script}")));
    master.read_exact(&mut [0]).unwrap();
    (master, child)
}

/// The median time from a key to its echo by the command.
pub fn echo(side: Side<'_>) -> f64 {
    let (mut master, mut child) = start(side, &format!("dd bs=1 count={KEYS} status=none"));
    let mut round_trip = |_| {
        let start = Instant::now();
        master.write_all(b"x").unwrap();
        master.read_exact(&mut [0]).unwrap();
        start.elapsed().as_secs_f64()
    };
    let mut times: Vec<f64> = (0..KEYS).map(&mut round_trip).collect();
    assert!(child.wait().unwrap().success());
    times.sort_by(f64::total_cmp);
    times[KEYS / 2]
}

/// A build's log: mostly text, with a coloured word in each line.
pub fn write_log(world: &World) {
    let line =
        "\x1b[1;32m   Compiling\x1b[0m some-crate v1.2.3 (/home/tester/project/crates/name) ✓\r\n";
    world.write("log", line.repeat(OUTPUT_BYTES / line.len() + 1));
}

/// Bytes each second.
pub fn throughput(side: Side<'_>) -> f64 {
    let (mut master, mut child) = start(side, "head -c1 >/dev/null; cat log");
    let (start, mut left) = (Instant::now(), side.world.path("log").metadata().unwrap().len());
    master.write_all(b"x").unwrap();
    let (total, mut chunk) = (left, vec![0; 1 << 16]);
    while left > 0 {
        left -= master.read(&mut chunk).unwrap() as u64;
    }
    let seconds = start.elapsed().as_secs_f64();
    assert!(child.wait().unwrap().success());
    total as f64 / seconds
}
