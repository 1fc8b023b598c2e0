//! Sizes and ages as people type them.

use std::time::Duration;

/// Reads bytes from `500M`, `1.5 GB` or `2GiB`. As in what specnix prints, `G` is a power of 1,000.
pub(crate) fn size(text: &str) -> Result<u64, &'static str> {
    let unit = |name: &str| {
        let name = name.strip_suffix('b').unwrap_or(name);
        let (prefix, base) = match name.strip_suffix('i') {
            Some(prefix) if !prefix.is_empty() => (prefix, 1024_u64),
            _ => (name, 1000),
        };
        let mut powers = ["", "k", "m", "g", "t"].into_iter().zip(0..);
        Some(base.pow(powers.find(|(it, _)| *it == prefix)?.1))
    };
    scaled(text, unit).ok_or("expected a size such as 500MB, 1.5GB or 2GiB")
}

/// Reads `90s`, `12h`, `30 days` or `2w`.
pub(crate) fn age(text: &str) -> Result<Duration, &'static str> {
    let unit = |name: &str| match name {
        "s" | "second" | "seconds" => Some(1),
        // Not `m`, which some mean as months.
        "min" | "minute" | "minutes" => Some(60),
        "h" | "hour" | "hours" => Some(3600),
        "d" | "day" | "days" => Some(86_400),
        "w" | "week" | "weeks" => Some(7 * 86_400),
        _ => None,
    };
    let seconds = scaled(text, unit).ok_or("expected a number and s, min, h, d or w, such as 30d");
    seconds.map(Duration::from_secs)
}

/// A decimal number times its unit, rounded down.
fn scaled(text: &str, unit: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let name = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = &text[..text.len() - name.len()];
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
    let product = digits.checked_mul(unit(name.trim_start())?.into())?;
    (product / divisor).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_any_case_and_both_kinds_of_prefix() {
        for (text, bytes) in [
            ("0", 0),
            ("12 B", 12),
            ("500m", 500_000_000),
            (" 1.5 GB", 1_500_000_000),
            ("2GiB", 2 << 30),
        ] {
            assert_eq!(size(text), Ok(bytes), "{text}");
        }
        for text in ["", "GB", "-1G", "1,5G", "1.2.3", "1iB", "99999999999T"] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_age_needs_a_clear_unit() {
        assert_eq!(age("1.5 Days"), Ok(Duration::from_hours(36)));
        assert!(age("30").is_err() && age("3m").is_err());
    }
}
