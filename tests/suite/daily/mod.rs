//! What makes the jail pleasant to live in: live grants, the log, undo, limits and set-up.

mod changed_code;
mod dotenv;
mod lacks;
mod limits;
mod live;
mod runs;
mod setup;
mod undo;
mod undo_git;
mod undo_model;
mod undo_safety;
