//! The filter between the command's output and the user's terminal.

use jail_terminal::filter::Filter;

/// What a terminal would answer with the clipboard, or with text of the command's own.
const FORBIDDEN: [&str; 6] = ["\x1b]52", "\x1b[21t", "\x1b_", "\x1bPtmux", "\x1b%", "\x05"];

fn filtered(input: &[u8], chunk_bytes: usize) -> String {
    let size = |cells: u16| cells.try_into().expect("a size above zero");
    let (mut filter, mut out) = (Filter::new((size(6), size(20))), Vec::new());
    for chunk in input.chunks(chunk_bytes) {
        filter.feed(chunk, &mut out);
    }
    let restored = filter.leave_for_dialog() + &filter.return_from_dialog() + &filter.clean_up();
    assert!(!FORBIDDEN.iter().any(|sequence| restored.contains(sequence)), "{restored:?}");
    String::from_utf8(out).expect("the output is UTF-8")
}

pub fn terminal_output(input: &[u8]) {
    let out = filtered(input, input.len().max(1));
    assert!(!FORBIDDEN.iter().any(|sequence| out.contains(sequence)), "{out:?}");
    assert!(!out.contains(|c| ('\u{80}'..='\u{9f}').contains(&c)), "a C1 control in {out:?}");
    assert_eq!(filtered(input, 3), out, "it matters where the input was cut");
    assert_eq!(filtered(out.as_bytes(), usize::MAX), out, "two pieces have joined into a sequence");
}
