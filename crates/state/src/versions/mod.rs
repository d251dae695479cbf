//! What is remembered about versions of protected files.
//!
//! ```text
//! versions-1/open/KEYS-RUN.json   a repository as it stood before a run that hasn't been looked over
//! versions-1/unaccepted/DIGEST    a version that a run put into git
//! versions-1/unread/OBJECT        a commit or tree of a run's that couldn't be read
//! projects/NAME/accepted/1/DIGEST content that the user accepted, or that a run took off the disk
//! projects/NAME/held/             the changes that wait for `jail review`
//! ```
//!
//! The first three belong to no project, so that they still hold after a project has been moved.

mod baselines;
mod diff;
mod marks;
mod proposals;

pub use baselines::{Baselines, OpenBaseline};
pub use diff::unified_diff;
pub use marks::{Marks, digest_of};
pub use proposals::{Proposal, Proposals, Source};
