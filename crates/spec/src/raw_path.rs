//! `#[serde(with = "raw_path")]`: paths as bytes, since serde's own form refuses non-UTF-8 names.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};
use std::ffi::OsString;
use std::path::PathBuf;

/// A path, or a list of them.
pub trait Paths {
    type Raw: Serialize + DeserializeOwned;
    fn to_raw(&self) -> Self::Raw;
    fn from_raw(raw: Self::Raw) -> Self;
}

impl Paths for PathBuf {
    type Raw = OsString;
    fn to_raw(&self) -> OsString {
        self.into()
    }
    fn from_raw(raw: OsString) -> Self {
        raw.into()
    }
}

impl Paths for Vec<PathBuf> {
    type Raw = Vec<OsString>;
    fn to_raw(&self) -> Self::Raw {
        self.iter().map(Paths::to_raw).collect()
    }
    fn from_raw(raw: Self::Raw) -> Self {
        raw.into_iter().map(PathBuf::from).collect()
    }
}

impl Paths for Option<PathBuf> {
    type Raw = Option<OsString>;

    fn to_raw(&self) -> Self::Raw {
        self.as_ref().map(Paths::to_raw)
    }

    fn from_raw(raw: Self::Raw) -> Self {
        raw.map(PathBuf::from)
    }
}

pub fn serialize<P: Paths, S: Serializer>(paths: &P, serializer: S) -> Result<S::Ok, S::Error> {
    paths.to_raw().serialize(serializer)
}

pub fn deserialize<'de, P: Paths, D: Deserializer<'de>>(deserializer: D) -> Result<P, D::Error> {
    P::Raw::deserialize(deserializer).map(P::from_raw)
}
