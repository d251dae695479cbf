//! What `jail hooks install` leaves in a repository, and whether it is in force.

pub mod error;
pub mod faults;
pub mod folder;
pub mod targets;
