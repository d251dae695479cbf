//! What a launch says before the command starts. A lack is named once in each project.

use super::report::Reporter;
use crate::Result;
use crate::arguments::Launch;
use jail_resolve::HostPaths;
use jail_spec::text::shell_word;
use jail_spec::{Notice, When};

const MAX_LACKS: usize = 4;

pub fn say<'a>(
    launch: &Launch,
    host: &HostPaths,
    notices: impl Iterator<Item = &'a Notice>,
    reporter: &Reporter,
) -> Result<()> {
    let mut lacks = Vec::new();
    for notice in notices.filter(|it| it.is_weakening || !launch.is_hook && !launch.quiet) {
        match notice.when {
            When::Always => reporter.notice(notice),
            When::Once if !lacks.contains(notice) => lacks.push(notice.clone()),
            When::Once | When::OnRequest => {}
        }
    }
    let lacks = jail_state::told::take_new(&host.project_state(), lacks)?;
    for lack in lacks.iter().take(MAX_LACKS) {
        reporter.notice(lack);
    }
    if lacks.len() > MAX_LACKS {
        let (more, program) = (lacks.len() - MAX_LACKS, shell_word(&launch.command[0]));
        reporter.notice(&Notice::new(format!("and {more} more: see `jail doctor -- {program}`")));
    }
    Ok(())
}
