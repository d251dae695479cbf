//! Lets in one image for each time that the user pastes or drops one. Only the relay can tell of that.

use crate::supervisor::grants::LiveGrants;
use jail_resolve::Specs;
use jail_resolve::trace::trace;
use jail_spec::paths::lexical;
use jail_spec::text::printable;
use jail_spec::write_rules::Reach;
use jail_sys::files::{self, FileError};
use jail_sys::programs::{ProgramError, Programs, Running, Stderr};
use percent_encoding::percent_decode;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const MAX_IMAGE_BYTES: usize = 32 << 20;
/// How long after the key the agent may fetch the image.
const PASTE_LIFE: Duration = Duration::from_secs(10);
const TIME_TO_READ: Duration = Duration::from_secs(3);
const FOLDER: &str = "pasted";

#[derive(Debug, thiserror::Error)]
pub enum PasteError {
    #[error("the clipboard stays outside the jail until you paste with Ctrl-V")]
    NotPasted,
    #[error("neither wl-paste nor xclip is installed outside the jail, or there is no display")]
    NoTool,
    #[error("can't read the clipboard: {0}")]
    Tool(#[from] ProgramError),
    #[error("it isn't a PNG, JPEG, GIF or WebP image")]
    NotAnImage,
    #[error("the policy keeps it out, or it lies behind a link that a run could have made")]
    OffLimits,
    #[error(transparent)]
    File(#[from] FileError),
}

pub struct Pastes<'a> {
    specs: Specs<'a>,
    pasted_at: Option<Instant>,
    /// What the clipboard held for the latest paste, once it has been read.
    image: Option<Vec<u8>>,
    dropped: usize,
}

impl<'a> Pastes<'a> {
    pub fn new(specs: Specs<'a>) -> Self {
        Pastes { specs, pasted_at: None, image: None, dropped: 0 }
    }

    pub fn note_paste_key(&mut self) {
        (self.pasted_at, self.image) = (Some(Instant::now()), None);
    }

    /// The clipboard is read once for each paste, and only if the command asks.
    pub fn look(&mut self, grants: &LiveGrants<'_>) -> Result<(), PasteError> {
        let pasted_at = self.pasted_at.take().filter(|at| at.elapsed() < PASTE_LIFE);
        pasted_at.ok_or(PasteError::NotPasted)?;
        if self.image.is_none() {
            self.image = Some(Pastes::read_clipboard(grants.trust().programs())?);
        }
        self.pasted_at = pasted_at;
        Ok(())
    }

    pub fn take_image(&mut self, grants: &LiveGrants<'_>) -> Result<Vec<u8>, PasteError> {
        self.look(grants)?;
        self.pasted_at = None;
        self.image.take().ok_or(PasteError::NotPasted)
    }

    fn read_clipboard(programs: Programs<'_>) -> Result<Vec<u8>, PasteError> {
        let tools: [(&str, &[&str]); 2] = [
            ("wl-paste", &["--type", "image/png"]),
            ("xclip", &["-selection", "clipboard", "-t", "image/png", "-o"]),
        ];
        let mut error = PasteError::NoTool;
        for (name, arguments) in tools {
            let Some(mut command) = programs.command(name) else { continue };
            let running = Running::start(command.args(arguments), Stderr::Discarded);
            let (_, output) = running
                .map_err(ProgramError::from)?
                .finish_within(TIME_TO_READ, MAX_IMAGE_BYTES)?;
            // xclip prints the clipboard's text if there is no image, and that may be a password.
            if is_image(&output) {
                return Ok(output);
            }
            error = PasteError::NotAnImage;
        }
        Err(error)
    }

    /// Copies the image that `text` names into the support folder, and returns its path there.
    /// `None` if the text names no file, or one that is in sight already.
    pub fn bring_in(
        &mut self,
        text: &[u8],
        grants: &LiveGrants<'_>,
        support_dir: BorrowedFd<'_>,
    ) -> Result<Option<PathBuf>, PasteError> {
        let Specs { host, policy, layout, .. } = self.specs;
        let Ok(found) = trace(&lexical(&host.dirs().expand(&unquote(text)))) else {
            return Ok(None);
        };
        let path = &found.end;
        if !found.exists || grants.shows(path) {
            return Ok(None);
        }
        let is_hidden = |rule: &jail_spec::Rule<jail_spec::write_rules::Selector>| {
            rule.value.reach(path, &layout.rules.anchors) == Reach::Matches
        };
        if found.link_within(&grants.trust().hostile).is_some()
            || grants.hides(path)
            || policy.filesystem.hide.iter().any(is_hidden)
            || policy.sensitive.credential_stores.iter().any(|store| path.starts_with(&store.end))
            || !policy.ceilings.iter().all(|ceiling| ceiling.value.allows_read(path))
        {
            return Err(PasteError::OffLimits);
        }
        let image = files::read(path, MAX_IMAGE_BYTES as u64)?.filter(|bytes| is_image(bytes));
        let image = image.ok_or(PasteError::NotAnImage)?;
        self.dropped += 1;
        let plain = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c } else { '-' };
        let name: String =
            printable(path.file_name().unwrap_or_default()).chars().map(plain).collect();
        let name = format!("{}-{}", self.dropped, &name[name.len().saturating_sub(100)..]);
        let copy = layout.places.support_dir.join(FOLDER).join(&name);
        let write = || -> io::Result<()> {
            let folder = files::force_dir(support_dir, FOLDER.as_ref())?;
            files::replace_at(folder, name.as_ref(), 0o444, |file| file.write_all(&image))
        };
        write().map_err(FileError::at("write", &copy))?;
        Ok(Some(copy))
    }
}

/// Terminals write a dropped file as a URL, in quotes, or with backslashes.
fn unquote(text: &[u8]) -> PathBuf {
    let text = text.trim_ascii();
    let bytes = match text {
        [b'\'', inner @ .., b'\''] | [b'"', inner @ .., b'"'] => {
            String::from_utf8_lossy(inner).replace(r"'\''", "'").into_bytes()
        }
        _ => text.iter().copied().filter(|byte| *byte != b'\\').collect(),
    };
    let bytes = match bytes.strip_prefix(b"file://") {
        Some(rest) => percent_decode(rest).collect(),
        None => bytes,
    };
    Path::new(&OsString::from_vec(bytes)).to_owned()
}

fn is_image(bytes: &[u8]) -> bool {
    let starts: [&[u8]; 3] = [b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF8"];
    starts.iter().any(|start| bytes.starts_with(start))
        || bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WEBP")
}
