//! `jail` under the names `jail-ssh` and `jail-sign`, which git runs in place of ssh and the signer.
//! It runs in the jail, and only passes git's request on.

use super::inside::InsideError;
use crate::Result;
use crate::output::say;
use jail_spec::asking::{Answer, Request};
use jail_spec::forge::{MAX_SIGNED_BYTES, Service, SshRemote};
use jail_spec::network::address::{ASK_PORT, RESOLVER};
use jail_sys::files::FileError;
use jail_sys::frames;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::Path;

/// What ssh exits with when it fails by itself.
const SSH_FAILED: u8 = 255;

fn ask(request: &Request) -> io::Result<(TcpStream, Answer)> {
    let mut stream = TcpStream::connect((RESOLVER, ASK_PORT))?;
    stream.set_nodelay(true)?;
    stream.write_all(&frames::encode(request)?)?;
    let answer = read_answer(&mut stream)?;
    Ok((stream, answer))
}

fn read_answer(stream: &mut TcpStream) -> io::Result<Answer> {
    let mut frame = vec![0; frames::HEADER_BYTES];
    stream.read_exact(&mut frame)?;
    let length = frames::body_length(&frame).ok_or(ErrorKind::InvalidData)?;
    stream.take(length as u64).read_to_end(&mut frame)?;
    Ok(frames::take(&mut &frame[..]).ok_or(ErrorKind::InvalidData)?)
}

fn is_granted(answer: Answer) -> bool {
    if let Answer::Refused(why) = &answer {
        say(why);
    }
    matches!(answer, Answer::Granted(_))
}

pub fn ssh(words: &[String]) -> Result {
    let Some((remote, service)) = wanted(words) else {
        say("only git's own fetch and push go through ssh");
        return Ok(SSH_FAILED);
    };
    let succeeded = converse(remote, service).map_err(InsideError::from)?;
    Ok(if succeeded { 0 } else { SSH_FAILED })
}

/// Git passes options, the destination, and then one command.
fn wanted(words: &[String]) -> Option<(SshRemote, Service)> {
    let [options @ .., destination, command] = words else { return None };
    let port =
        options.windows(2).find(|pair| pair[0] == "-p").and_then(|pair| pair[1].parse().ok());
    let (program, path) = command.strip_suffix('\'')?.split_once(" '")?;
    let is_v2 = std::env::var("GIT_PROTOCOL").is_ok_and(|it| it.contains("version=2"));
    let service = match program {
        "git-receive-pack" => Service::Push,
        "git-upload-pack" if is_v2 => Service::FetchV2,
        "git-upload-pack" => Service::Fetch,
        _ => return None,
    };
    Some((SshRemote { destination: destination.clone(), port, path: path.into() }, service))
}

fn converse(remote: SshRemote, service: Service) -> io::Result<bool> {
    let (mut stream, answer) = ask(&Request::Git(remote, service))?;
    if !is_granted(answer) {
        return Ok(false);
    }
    let mut outward = stream.try_clone()?;
    // If either fails, the last answer says why.
    std::thread::spawn(move || {
        io::copy(&mut io::stdin(), &mut outward).and_then(|_| outward.shutdown(Shutdown::Write))
    });
    let mut output = io::stdout().lock();
    loop {
        let mut length = [0; 4];
        stream.read_exact(&mut length)?;
        let mut piece = vec![0; u32::from_le_bytes(length) as usize];
        if piece.is_empty() {
            return read_answer(&mut stream).map(is_granted);
        }
        stream.read_exact(&mut piece)?;
        output.write_all(&piece).and_then(|()| output.flush())?;
    }
}

/// It is called as gpg or as ssh-keygen would be. Verifying needs no key, so the real one does that.
pub fn sign(words: &[String]) -> Result {
    let has = |word: &str| words.iter().any(|it| it == word);
    let file = words.last().filter(|_| has("-Y")).map(Path::new);
    if !has("-bsau") && !words.starts_with(&["-Y".into(), "sign".into()]) {
        let real = if has("-Y") { "ssh-keygen" } else { "gpg" };
        let error = std::process::Command::new(real).args(words).exec();
        return Err(FileError::at("run", real.as_ref())(error).into());
    }
    let get_signed = || -> io::Result<bool> {
        let input: Box<dyn Read> = match file {
            Some(path) => Box::new(File::open(path)?),
            None => Box::new(io::stdin()),
        };
        let mut payload = Vec::new();
        input.take(MAX_SIGNED_BYTES as u64 + 1).read_to_end(&mut payload)?;
        let (mut stream, answer) = ask(&Request::Sign(payload))?;
        if !is_granted(answer) {
            return Ok(false);
        }
        if let Some(path) = file {
            io::copy(&mut stream, &mut File::create(format!("{}.sig", path.display()))?)?;
        } else {
            io::copy(&mut stream, &mut io::stdout())?;
            // Git looks for this line of gpg's, and not at the status alone.
            io::stderr().write_all(b"\n[GNUPG:] SIG_CREATED D\n")?;
        }
        Ok(true)
    };
    Ok((!get_signed().map_err(InsideError::from)?).into())
}
