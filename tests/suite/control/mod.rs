//! Who can change the policy: layers, trust, the ceiling, the named risks, and the explanations.

mod ceiling;
mod explain;
mod fleet;
mod layers;
mod lifting;
mod risks;

use jail_tests::fixtures::{Dns, Listener};
use jail_tests::{Output, World};

/// `jail ARGUMENTS`, for the commands that run nothing.
#[track_caller]
pub fn jail(world: &World, arguments: &[&str]) -> Output {
    world.command("jail").args(arguments).output()
}

#[track_caller]
pub fn is_allowed(world: &World, question: &[&str]) -> bool {
    let output = world
        .command("jail")
        .arg("why")
        .args(question)
        .args(["--mode", world.mode().name()])
        .output();
    assert!(output.status <= 1, "{output}");
    output.status == 0
}

/// An echo server whose name is in DNS alone.
pub fn server(dns: &Dns, name: &str, port: u16) -> Listener {
    dns.answer(name, [127, 0, 9, 9]);
    Listener::tcp(([127, 0, 9, 9], port).into())
}
