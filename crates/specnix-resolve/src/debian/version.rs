//! Debian's version numbers.

use std::cmp::Ordering;

use debversion::Version;

/// Whether a version meets a constraint such as `>= 2.34`. One that cannot be read does not.
pub(super) fn allows(constraint: &str, version: &str) -> bool {
    let wanted = constraint.trim_start_matches(['<', '=', '>']);
    let operator = &constraint[..constraint.len() - wanted.len()];
    compare(version, wanted.trim()).is_some_and(|order| match operator {
        "<<" => order.is_lt(),
        "<=" | "<" => order.is_le(),
        "=" => order.is_eq(),
        ">=" | ">" => order.is_ge(),
        ">>" => order.is_gt(),
        _ => false,
    })
}

pub(super) fn compare(left: &str, right: &str) -> Option<Ordering> {
    if left == right {
        return Some(Ordering::Equal);
    }
    let parse = |text| Version::parse_lenient(text).ok();
    Some(parse(left)?.cmp(&parse(right)?))
}

/// The software's own version, which is what a spec's bound speaks of: no epoch, no revision, and
/// no mark of repacking.
pub(crate) fn upstream_version(version: &str) -> &str {
    let version = version.split_once(':').map_or(version, |(_, rest)| rest);
    let version = version.rsplit_once('-').map_or(version, |(rest, _)| rest);
    let version = match version.split_once("really") {
        Some((_, real)) => real.trim_start_matches(['.', '+', '-', '~']),
        None => version,
    };
    let marks = ["+", "~dfsg", ".dfsg", "-dfsg", "~ds", ".ds", "~repack"];
    let end = marks.iter().filter_map(|mark| version.find(mark)).min();
    &version[..end.unwrap_or(version.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn upstream_versions_lose_debians_marks() {
        for (debian, upstream) in [
            ("4:12.2.0-3", "12.2.0"),
            ("2.36-9+deb12u13", "2.36"),
            ("9.1.0+ds1-2", "9.1.0"),
            ("1:1.2.13.dfsg-1", "1.2.13"),
            ("1:1.3.dfsg+really1.3.1-1+b1", "1.3.1"),
            ("2.0~rc1-1", "2.0~rc1"),
            ("12.4+deb12u5", "12.4"),
        ] {
            assert_eq!(upstream_version(debian), upstream);
        }
    }

    #[test]
    fn constraints_follow_dpkg() {
        assert!(allows(">= 2.4", "2.36-9"));
        assert!(allows("<< 1.0", "1.0~rc1"));
        assert!(allows(">>9", "1:1"));
        assert!(!allows("= 1.0-1", "1.0-1+b1"));
        assert!(!allows(">> 1.0", "1.0"));
    }
}
