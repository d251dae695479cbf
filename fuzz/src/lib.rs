//! What must hold for any input to each parser. A check panics if it doesn't.
//!
//! `seeds/NAME` holds the first inputs of the check `NAME`, and every input that has ever failed it.
#![forbid(unsafe_code)]

mod files;
mod git;
mod network;
mod project;
mod requests;
mod secrets;
mod settings;
mod terminal;

pub use files::path_resolution;
pub use git::git_file;
pub use network::{control_message, host_name, request_path, tls_hello};
pub use project::project_text;
pub use requests::request_body;
pub use secrets::{push_list, secret_text, signed_object};
pub use settings::{git_config, policy};
pub use terminal::terminal_output;

/// Text for a person holds nothing that a terminal would act on.
fn assert_is_text(text: &str) {
    assert!(!text.contains(|c| c != '\n' && jail_spec::text::is_invisible(c)), "{text:?}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_seed_passes_its_check() {
        let checks = [
            ("host_name", host_name as fn(&[u8])),
            ("tls_hello", tls_hello),
            ("request_path", request_path),
            ("git_config", git_config),
            ("path_resolution", path_resolution),
            ("control_message", control_message),
            ("policy", policy),
            ("push_list", push_list),
            ("secret_text", secret_text),
            ("signed_object", signed_object),
            ("terminal_output", terminal_output),
            ("git_file", git_file),
            ("project_text", project_text),
            ("request_body", request_body),
        ];
        for (name, check) in checks {
            let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name);
            let seeds =
                folder.read_dir().unwrap().map(|seed| std::fs::read(seed.unwrap().path()).unwrap());
            assert!(seeds.map(|seed| check(&seed)).count() > 0, "{name} has no seed");
        }
    }
}
