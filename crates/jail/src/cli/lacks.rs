//! `jail doctor -- COMMAND`: what that command will lack in this project. It lays out the same
//! jail as a launch, and starts nothing.

use super::error::require_outside;
use crate::Result;
use crate::arguments::Options;
use crate::inputs::Inputs;
use crate::output::{print, print_json};
use jail_resolve::{Layout, Places, Specs};
use jail_spec::{Notice, When};
use serde_json::json;
use std::ffi::OsString;

pub fn run(options: &Options, command: &[OsString], json: bool) -> Result {
    require_outside("doctor")?;
    let inputs = Inputs::read(options, command)?;
    let Inputs { host, policy, workspace, .. } = &inputs;
    let mechanisms = crate::supervisor::mode::predict(options.mode, policy)?;
    let places = Places::new(host, workspace, &mechanisms)?;
    let extras = inputs.extras(options, command);
    let layout = Layout::new(host, policy, workspace, &mechanisms, places, &extras)?;
    let specs = Specs { host, policy, workspace, mechanisms: &mechanisms, layout: &layout };

    let mut lacks: Vec<Notice> = Vec::new();
    let of_agents = jail_tools::agent::lacks(specs);
    for notice in inputs.notices.iter().chain(&layout.notices).chain(&of_agents) {
        if !lacks.contains(notice) {
            lacks.push(notice.clone());
        }
    }
    let is_minor = |lack: &Notice| lack.when == When::OnRequest;
    lacks.sort_by_key(is_minor);
    if json {
        let entry =
            |it: &Notice| json!({"text": it.text, "remedy": it.remedy, "minor": is_minor(it)});
        let lacks: Vec<_> = lacks.iter().map(entry).collect();
        print_json(&json!({"version": 1, "mode": mechanisms.mode, "lacks": lacks}))?;
        return Ok(0);
    }
    let (minor, major): (Vec<Notice>, Vec<Notice>) = lacks.into_iter().partition(is_minor);
    let verdict =
        if major.is_empty() { "lacks nothing that jail knows it to need" } else { "will lack:" };
    print(format!("In {} mode, this command {verdict}", mechanisms.mode));
    let show = |lack: &Notice| print(format!("  - {}", lack.to_string().replace('\n', "\n    ")));
    major.iter().for_each(show);
    if !minor.is_empty() {
        print("\nThis stays outside too, and is seldom missed:");
        minor.iter().for_each(show);
    }
    Ok(0)
}
