//! Fits the exit summary into five lines. What doesn't fit is in the log.

use jail_spec::Notice;

const MAX_LINES: usize = 5;

/// How much a message matters, the most first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// The user's next step could lose work.
    Held,
    /// Something that the run wrote is about to run outside.
    RunsOutside,
    WorthALook,
    Refusal,
    Information,
}

/// The messages to print, and those that are left out.
pub fn fit(mut messages: Vec<(Rank, Notice)>) -> (Vec<String>, Vec<(Rank, Notice)>) {
    messages.sort_by_key(|(rank, _)| *rank);
    let lines = |(_, notice): &(Rank, Notice)| notice.to_string().lines().count();
    if messages.iter().map(lines).sum::<usize>() <= MAX_LINES {
        return (messages.iter().map(|(_, notice)| notice.to_string()).collect(), Vec::new());
    }
    let mut rest = Vec::new();
    if messages.len() > MAX_LINES {
        // The first refusal is always shown, since it may be why the command failed.
        let first = messages.iter().position(|(rank, _)| *rank == Rank::Refusal);
        if let Some(first) = first.filter(|first| *first >= MAX_LINES - 1) {
            messages[MAX_LINES - 2..=first].rotate_right(1);
        }
        rest = messages.split_off(MAX_LINES - 1);
    }
    let one_line = |(_, notice): &(Rank, Notice)| notice.to_string().replace('\n', "; ");
    let mut shown: Vec<String> = messages.iter().map(one_line).collect();
    if !rest.is_empty() {
        let are_refusals = rest.iter().all(|(rank, _)| *rank == Rank::Refusal);
        let verb = if are_refusals { "refused" } else { "and" };
        shown.push(format!("{verb} {} more: see `jail log`", rest.len()));
    }
    (shown, rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_mix_takes_over_five_lines_or_hides_every_refusal() {
        for (warnings, refusals) in (0..8).flat_map(|a| (0..8).map(move |b| (a, b))) {
            let notice = |text| Notice::new(text).with_remedy("remedy");
            let mut messages = vec![(Rank::Refusal, notice("refusal")); refusals];
            messages.extend(vec![(Rank::RunsOutside, notice("warning")); warnings]);
            let (shown, rest) = fit(messages);
            let text = shown.join("\n");
            assert!(text.lines().count() <= MAX_LINES, "{text}");
            assert_eq!(text.matches("remedy").count() + rest.len(), warnings + refusals);
            assert_eq!(text.contains("refusal"), refusals > 0);
            assert!(text.matches("warning").count() >= warnings.min(3));
        }
    }
}
