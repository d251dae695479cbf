//! Resource limits. Where layers disagree, the smallest holds.

use crate::error::ValueError;
use jail_spec::Rule;

const SIZE_UNITS: [(&str, u64); 4] =
    [("k", 1 << 10), ("m", 1 << 20), ("g", 1 << 30), ("t", 1 << 40)];
const TIME_UNITS: [(&str, u64); 4] = [("s", 1), ("m", 60), ("h", 60 * 60), ("d", 24 * 60 * 60)];
/// A longer time could overflow when it is added to the clock.
const MAX_SECONDS: u64 = u32::MAX as u64;

#[derive(Clone, Debug, Default)]
pub struct Limits {
    /// Bytes.
    pub memory: Option<Rule<u64>>,
    pub processes: Option<Rule<u64>>,
    /// Seconds.
    pub time: Option<Rule<u64>>,
}

impl Limits {
    pub(crate) fn tighten(&mut self, other: Limits) {
        for (ours, theirs) in [
            (&mut self.memory, other.memory),
            (&mut self.processes, other.processes),
            (&mut self.time, other.time),
        ] {
            *ours = ours.take().into_iter().chain(theirs).min_by_key(|rule| rule.value);
        }
    }
}

pub(crate) fn parse_size(text: &str) -> Result<u64, ValueError> {
    let lower = text.to_ascii_lowercase();
    let size = lower.strip_suffix("ib").or(lower.strip_suffix('b')).unwrap_or(&lower);
    scaled(size, &SIZE_UNITS).ok_or_else(|| ValueError::Size(text.into()))
}

pub(crate) fn parse_duration(text: &str) -> Result<u64, ValueError> {
    let seconds = scaled(text, &TIME_UNITS).filter(|seconds| *seconds <= MAX_SECONDS);
    seconds.ok_or_else(|| ValueError::Duration(text.into()))
}

/// A positive number times the unit that follows it.
fn scaled(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let (number, scale) =
        units.iter().find_map(|(unit, scale)| Some((text.strip_suffix(unit)?, *scale)))?;
    number.trim().parse::<u64>().ok()?.checked_mul(scale).filter(|value| *value > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn needs_a_positive_number_and_a_unit() {
        assert_eq!(parse_size("8G"), Ok(8 << 30));
        assert_eq!(parse_size("512 MiB"), Ok(512 << 20));
        assert_eq!(parse_duration("2h"), Ok(7200));
        for text in ["8", "0G", "-1G", "1.5G", "99999999999T"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
