//! Keeps a mask's text out of the repository, from where a checkout would put it over the real file.
//!
//! Git's config in the private home already makes git leave masks alone. This holds for a
//! repository whose own settings override that, and for programs that don't read it.

use crate::paths::Place;
use crate::reply::Outcome;
use crate::rules::{Change, Rules};
use jail_spec::write_rules::Area;

const REASON: &str = "it is the stand-in for a masked file, and a checkout would put it in the real \
                      file's place; list that file in .gitignore";

pub(super) fn check(rules: &Rules, place: &Place, change: Change) -> Outcome<()> {
    let mut objects = rules.spec().git.stand_in_objects.iter();
    if matches!(change, Change::Arrive(_))
        && rules.area(place) == Area::Work
        && objects.any(|object| place.path.ends_with(object))
    {
        return Err(rules.refuse_with(&place.path, REASON, None));
    }
    Ok(())
}
