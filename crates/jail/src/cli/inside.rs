//! `jail ask`, and `jail log` from inside. They run in the jail, with no more rights than the command.

use crate::Result;
use crate::arguments::Ask;
use crate::grants;
use crate::output::{print, print_json_line, say};
use jail_spec::Explain;
use jail_spec::asking::{Answer, MAX_PROPOSED_BYTES, Request, Wish};
use jail_spec::network::address::{ASK_PORT, RESOLVER};
use jail_spec::paths::lexical;
use jail_sys::files::FileError;
use jail_sys::frames;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Claude Code ends a command after two minutes.
const USUAL_WAIT_SECONDS: u32 = 110;
const MAX_REASON_CHARACTERS: usize = 500;
const FOLLOW_INTERVAL: Duration = Duration::from_millis(500);
/// A supervisor that is suspended doesn't answer.
const TIME_TO_ANSWER: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum InsideError {
    #[error("`jail ask` only works inside a jail")]
    Outside,
    #[error("a proposed file may have 1 MiB")]
    TooLarge,
    #[error("can't reach the jail's supervisor: {0}")]
    Unreachable(#[from] io::Error),
}

impl Explain for InsideError {
    fn remedy(&self) -> Option<String> {
        let remedy = match self {
            InsideError::Outside => "from here, `jail allow` grants it",
            InsideError::TooLarge => "save it under another name, and ask the user to move it",
            InsideError::Unreachable(_) => "try again once other requests have been answered",
        };
        Some(remedy.into())
    }
}

/// Returns the answer, and the bytes that follow it.
pub fn send(request: &Request) -> Result<(Answer, Vec<u8>), InsideError> {
    Ok(exchange(request, TIME_TO_ANSWER)?)
}

fn exchange(request: &Request, patience: Duration) -> io::Result<(Answer, Vec<u8>)> {
    let mut stream = TcpStream::connect((RESOLVER, ASK_PORT))?;
    stream.set_read_timeout(Some(patience))?;
    stream.write_all(&frames::encode(request)?)?;
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes)?;
    let mut rest = &bytes[..];
    Ok((frames::take(&mut rest).ok_or(ErrorKind::UnexpectedEof)?, rest.to_vec()))
}

pub fn ask(ask: &Ask) -> Result {
    if !jail_audit::is_inside() {
        return Err(InsideError::Outside.into());
    }
    let wish = match &ask.file {
        Some(path) => Wish::File(absolute(path)?, proposed_content()?),
        None => Wish::Grant(grants::named_by(&ask.access, absolute)?),
    };
    let reason = ask.reason.as_ref().map(|text| text.chars().take(MAX_REASON_CHARACTERS).collect());
    let request =
        |waits| Request::Ask { wish: wish.clone(), reason: Option::clone(&reason), waits };
    let (mut answer, _) = send(&request(false))?;
    if let Answer::Pending { text, has_dialog } = &answer {
        say(text);
        let seconds = ask.wait.unwrap_or(if *has_dialog { USUAL_WAIT_SECONDS } else { 0 });
        if seconds == 0 {
            return Ok(1);
        }
        match exchange(&request(true), Duration::from_secs(seconds.into())) {
            Ok((last, _)) => answer = last,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(InsideError::from(error).into()),
        }
    }
    match (answer, wish) {
        (Answer::Granted(text), _) => print(text),
        (Answer::Unprotected, Wish::File(path, content)) => {
            let folder = path.parent().unwrap_or(&path);
            std::fs::create_dir_all(folder).map_err(FileError::at("create", folder))?;
            std::fs::write(&path, content).map_err(FileError::at("write", &path))?;
            print("written: that file isn't protected");
        }
        (Answer::Refused(text), _) => {
            say(text);
            return Ok(1);
        }
        (Answer::Pending { .. } | Answer::Unprotected, _) => {
            say(
                "the user hasn't answered yet\nthe request still waits; tell the user, and ask again later",
            );
            return Ok(1);
        }
    }
    Ok(0)
}

fn absolute(path: &Path) -> Result<PathBuf> {
    Ok(lexical(&std::path::absolute(path).map_err(FileError::at("find", path))?))
}

fn proposed_content() -> Result<Vec<u8>> {
    let mut content = Vec::new();
    let mut input = io::stdin().take(MAX_PROPOSED_BYTES as u64 + 1);
    input
        .read_to_end(&mut content)
        .map_err(FileError::at("read", "the standard input".as_ref()))?;
    if content.len() > MAX_PROPOSED_BYTES {
        return Err(InsideError::TooLarge.into());
    }
    Ok(content)
}

pub fn log(json: bool, follow: bool) -> Result {
    let mut shown = 0;
    loop {
        let (_, text) = send(&Request::Log)?;
        let (lines, length) = jail_state::read_lines(text.get(shown..).unwrap_or_default());
        shown += length;
        for line in lines.into_iter().flatten() {
            if json {
                print_json_line(&line)?;
            } else {
                print(line);
            }
        }
        if !follow {
            break;
        }
        std::thread::sleep(FOLLOW_INTERVAL);
    }
    if shown == 0 && !json {
        say("nothing has been refused in this run");
    }
    Ok(0)
}
