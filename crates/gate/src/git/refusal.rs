//! Why a change is refused for git's sake.

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GitRefusal {
    #[error("git would run it outside the jail")]
    Hook,
    #[error("git would take config from it outside the jail; use `git config`")]
    Config,
    #[error("git would write or read through this link outside the jail")]
    Link,
    #[error("it would lead git to another folder's config and hooks")]
    Pointer,
    #[error("a submodule finds its work tree from where its git folder lies")]
    WorkTree,
    #[error("git would take it for a remote")]
    Remote,
    #[error("git's config names a program here that the run could have written")]
    PlantedProgram,
    #[error("version control doesn't need it, and a tool outside the jail could obey it")]
    Unlisted,
    #[error("that file's content has to be checked; copy the folder instead")]
    Unvetted,
    #[error("version control would write or read through this link outside the jail")]
    ToolLink,
    #[error("it would lead git outside the jail to a temporary folder whose hooks aren't checked")]
    ScratchLink,
    #[error("the present config can't be read")]
    UnreadableConfig,
}
