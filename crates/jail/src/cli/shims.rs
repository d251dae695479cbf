//! `jail` under the names `xclip`, `wl-paste` and `xdg-open`. It runs in the jail, where there is no
//! display to talk to, and asks the supervisor instead.

use super::git_shims;
use super::inside::send;
use crate::Result;
use crate::output::{print, say};
use jail_spec::asking::{Answer, Request, SHIMS, Wish};
use jail_spec::forge::{SIGN_SHIM, SSH_SHIM};
use std::io::Write;
use std::path::Path;

const IMAGE_TYPE: &str = "image/png";

/// `None` if the program wasn't started under one of those names.
pub fn run_as_shim() -> Option<Result> {
    let mut words = std::env::args_os();
    let program = words.next()?;
    let name = SHIMS
        .into_iter()
        .chain([SIGN_SHIM, SSH_SHIM])
        .find(|name| Path::new(&program).ends_with(name))?;
    let words: Vec<String> = words.map(|word| word.to_string_lossy().into_owned()).collect();
    Some(match name {
        SIGN_SHIM => git_shims::sign(&words),
        SSH_SHIM => git_shims::ssh(&words),
        "xdg-open" => open(&words),
        _ => paste(&words),
    })
}

fn open(words: &[String]) -> Result {
    let wish = Wish::Url(words.last().cloned().unwrap_or_default());
    let (status, text) = match send(&Request::Ask { wish, reason: None, waits: false })?.0 {
        Answer::Granted(text) | Answer::Pending { text, .. } => (0, text),
        Answer::Refused(text) => (1, text),
        Answer::Unprotected => (1, String::new()),
    };
    say(text);
    Ok(status)
}

fn paste(words: &[String]) -> Result {
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.iter().any(|it| word.ends_with(it)));
    let lists_types = has(&["TARGETS", "--list-types"]) || words.iter().any(|word| word == "-l");
    if !lists_types && !has(&[IMAGE_TYPE, "image"]) {
        say("the clipboard stays outside the jail, apart from an image that you paste");
        return Ok(1);
    }
    match send(if lists_types { &Request::HasImage } else { &Request::Image })? {
        (Answer::Granted(_), _) if lists_types => print(IMAGE_TYPE),
        (Answer::Granted(_), image) => {
            return Ok(std::io::stdout().write_all(&image).is_err().into());
        }
        (Answer::Refused(text), _) => {
            say(text);
            return Ok(1);
        }
        (Answer::Pending { .. } | Answer::Unprotected, _) => return Ok(1),
    }
    Ok(0)
}
