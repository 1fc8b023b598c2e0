//! Package URLs. None names a host, unless the lock does.

use std::fmt::Write;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// The standard leaves only these as they are.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'.')
    .remove(b'-')
    .remove(b'_')
    .remove(b'~')
    .remove(b':');

/// `kind` is the type, with its namespace. Qualifiers come sorted, and empty ones are left out.
pub(super) fn purl(
    kind: &str,
    name: &str,
    version: Option<&str>,
    qualifiers: &[(&str, &str)],
) -> String {
    let escaped = |text| utf8_percent_encode(text, ESCAPED);
    let version = version.map_or_else(String::new, |it| format!("@{}", escaped(it)));
    let mut text = format!("pkg:{kind}/{}{version}", escaped(name));
    let given = qualifiers.iter().filter(|(_, value)| !value.is_empty());
    for (index, (key, value)) in given.enumerate() {
        let separator = if index == 0 { '?' } else { '&' };
        write!(text, "{separator}{key}={}", escaped(value)).expect("a string takes any text");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plus_is_escaped_and_an_epoch_is_not() {
        let qualifiers = [("arch", "amd64"), ("build", ""), ("distro", "sid")];
        assert_eq!(
            purl("deb/debian", "g++", Some("4:12+b1"), &qualifiers),
            "pkg:deb/debian/g%2B%2B@4:12%2Bb1?arch=amd64&distro=sid"
        );
    }
}
