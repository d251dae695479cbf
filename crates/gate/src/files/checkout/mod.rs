//! Git's writes to protected and vetted files in a work tree.
//!
//! Git treats a refused write as a broken disk: it stops half-way, or carries on with a stale file.
//! So while git is at work, such a write is staged and then judged by its content. Anything inside
//! can pass for git at work. That only decides between staging and `EACCES`; the judgement is the wall.

mod settle;
mod stage;

pub use settle::{
    STAGED_FD, StagedCall, after_call, before_folder_change, finish, on_staged_descriptor,
};
pub use stage::{may_stage, stage_file, stage_link, stage_removal};
