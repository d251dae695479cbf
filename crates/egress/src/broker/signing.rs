//! Runs the user's signer as git would. This runs in the broker.

use jail_spec::forge::Signer;
use jail_sys::files::{self, FileError};
use jail_sys::programs::{ProgramError, Programs, Running, Stderr};
use std::io;
use std::path::Path;
use std::time::Duration;

/// Long enough to touch a hardware key.
const TIME_TO_SIGN: Duration = Duration::from_secs(60);
const MAX_SIGNATURE_BYTES: u64 = 64 << 10;
const PGP_START: &str = "-----BEGIN PGP SIGNATURE-----";
const PGP_END: &str = "-----END PGP SIGNATURE-----\n";

#[derive(Debug, thiserror::Error)]
pub enum SignError {
    #[error("the signer isn't installed outside the project")]
    NotInstalled,
    #[error("the signing key lies where a run can write")]
    KeyInProject,
    #[error("the signer failed; if the key is locked, unlock it outside. It said: {0}")]
    Failed(String),
    #[error("the signer failed: {0}")]
    Program(#[from] ProgramError),
    #[error("the signer can't be run: {0}")]
    Io(#[from] io::Error),
    #[error(transparent)]
    File(#[from] FileError),
}

pub fn sign(
    signer: &Signer,
    programs: Programs,
    state_dir: &Path,
    payload: &[u8],
) -> Result<Vec<u8>, SignError> {
    let mut command = programs.command(&signer.program).ok_or(SignError::NotInstalled)?;
    // A prompt on the terminal would be typed into the jail.
    command.env_remove("GPG_TTY");
    if !signer.is_ssh {
        command.args(["--batch", "--no-tty", "-bsau", &signer.key]);
        let said = finish(Running::start_with_input(&mut command, Stderr::WithOutput, payload)?)?;
        let block = said.find(PGP_START).zip(said.find(PGP_END));
        let block = block.and_then(|(start, end)| said.get(start..end + PGP_END.len()));
        return Ok(block.ok_or(SignError::Failed("nothing".into()))?.into());
    }
    let is_path = signer.key.starts_with('/');
    if is_path && programs.is_distrusted(signer.key.as_ref()) {
        return Err(SignError::KeyInProject);
    }
    let folder =
        state_dir.join(format!("signing-{}", files::random_name().map_err(io::Error::from)?));
    let mut in_folder = || {
        files::make_private_dir(&folder)?;
        files::write(&folder, "payload".as_ref(), payload, 0o600)?;
        command.args(["-Y", "sign", "-n", "git", "-f"]);
        if is_path {
            command.arg(&signer.key);
        } else {
            files::write(&folder, "key.pub".as_ref(), signer.key.as_bytes(), 0o600)?;
            command.arg(folder.join("key.pub"));
        }
        let said =
            finish(Running::start(command.arg(folder.join("payload")), Stderr::WithOutput)?)?;
        files::read(&folder.join("payload.sig"), MAX_SIGNATURE_BYTES)?
            .ok_or(SignError::Failed(said))
    };
    let signature = in_folder();
    // This is clean-up, and the folder holds no secret.
    let _ = files::remove_tree(&folder);
    signature
}

fn finish(running: Running) -> Result<String, SignError> {
    let (status, output) = running.finish(TIME_TO_SIGN)?;
    let said = String::from_utf8_lossy(&output).into_owned();
    if status.success() {
        Ok(said)
    } else {
        Err(SignError::Failed(said.trim().replace('\n', "; ")))
    }
}
