//! The releases along the sides of a matrix, as users write them.

use std::fmt;
use std::str::FromStr;

use regex::Regex;

/// The oldest for which the tools that finish a wheel are still made.
const OLDEST_PYTHON: u8 = 9;

/// Such as `3.12`, or `3.14t` without the GIL.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PythonRelease(String);

/// Such as `2.11` for its newest patch release, or `2.11.0`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TorchRelease(String);

/// Such as `13.0`, or `none`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CudaRelease {
    /// The wheel is for the CPU.
    None,
    /// The major and the minor number.
    Toolkit(u8, u8),
}

/// The groups of the first pattern that is the whole text.
fn groups(text: &str, patterns: &[&str]) -> Option<Vec<String>> {
    let text = text.trim().to_lowercase();
    patterns.iter().find_map(|pattern| {
        let pattern = Regex::new(&format!("^{pattern}$")).expect("the pattern is valid");
        let found = pattern.captures(&text)?;
        Some(
            found
                .iter()
                .skip(1)
                .flatten()
                .map(|it| it.as_str().to_owned())
                .collect(),
        )
    })
}

impl FromStr for PythonRelease {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = groups(
            text,
            &[r"(?:cp|py|python)?3\.?([0-9]{1,2})(?:\.[0-9]+)?(t?)"],
        );
        let found = found.filter(|it| it[0].parse().is_ok_and(|minor: u8| minor >= OLDEST_PYTHON));
        let release = found.map(|it| Self(format!("3.{}", it.concat())));
        release.ok_or(format!(
            "name a release from 3.{OLDEST_PYTHON} on, such as 3.12"
        ))
    }
}

impl FromStr for TorchRelease {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = groups(
            text,
            &[r"([0-9]{1,3}\.[0-9]{1,3}(?:\.[0-9]{1,3})?)(?:\.\*)?"],
        );
        let release = found.map(|it| Self(it.concat()));
        release.ok_or("name a release such as 2.11 or 2.11.0")
    }
}

impl FromStr for CudaRelease {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let patterns = [
            r"([0-9]{2})\.([0-9])(?:\.[0-9]+)?",
            "(?:cu)?([0-9]{2})([0-9])",
            "(?:none|cpu)",
        ];
        let found = groups(text, &patterns).ok_or("name a release such as 13.0, or `none`")?;
        let mut numbers = found.iter().filter_map(|it| it.parse().ok());
        let numbers = numbers.next().zip(numbers.next());
        Ok(numbers.map_or(Self::None, |(major, minor)| Self::Toolkit(major, minor)))
    }
}

impl fmt::Display for PythonRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for TorchRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for CudaRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Toolkit(major, minor) => write!(f, "{major}.{minor}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read<T: FromStr + ToString>(texts: &str) -> String {
        let each = texts
            .split(',')
            .map(|it| it.parse::<T>().map_or("-".into(), |it| it.to_string()));
        each.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn releases_are_read_as_people_write_them() {
        let pythons = read::<PythonRelease>("3.12, 3.10.4,cp313,3.14T,3.8,3,2.7");
        assert_eq!(pythons, "3.12 3.10 3.13 3.14t - - -");
        assert_eq!(
            read::<TorchRelease>("2.11,2.9.1,2.12.*,2,2.11%x"),
            "2.11 2.9.1 2.12 - -"
        );
        assert_eq!(
            read::<CudaRelease>("13.0,12.8.1,cu126,None,13"),
            "13.0 12.8 12.6 none -"
        );
    }
}
