//! rpm's order of versions.

use std::cmp::Ordering;

/// Compares two versions, or two releases, as rpm does.
///
/// Runs of digits and of letters are compared in turn. `~` sorts before the end of the text,
/// and `^` between the end and anything else.
pub fn vercmp(left: &str, right: &str) -> Ordering {
    segments(left).cmp(segments(right))
}

/// Compares two texts of the form `[EPOCH:]VERSION[-RELEASE]`. No release sorts before any.
pub(super) fn compare_evr(left: &str, right: &str) -> Ordering {
    let (left, right) = (split_evr(left), split_evr(right));
    vercmp(left.0.unwrap_or("0"), right.0.unwrap_or("0"))
        .then_with(|| vercmp(left.1, right.1))
        .then_with(|| match (left.2, right.2) {
            (Some(left), Some(right)) => vercmp(left, right),
            (left, right) => left.is_some().cmp(&right.is_some()),
        })
}

fn split_evr(text: &str) -> (Option<&str>, &str, Option<&str>) {
    let (epoch, rest) = match text.split_once(':') {
        Some(("", rest)) => (None, rest),
        Some((epoch, rest)) if epoch.bytes().all(|c| c.is_ascii_digit()) => (Some(epoch), rest),
        _ => (None, text),
    };
    match rest.rsplit_once('-') {
        Some((version, release)) => (epoch, version, Some(release)),
        None => (epoch, rest, None),
    }
}

/// In sorting order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Segment<'a> {
    Tilde,
    End,
    Caret,
    Letters(&'a str),
    /// The count of digits without leading zeros, and those digits.
    Number(usize, &'a str),
}

fn segments(mut text: &str) -> impl Iterator<Item = Segment<'_>> {
    std::iter::from_fn(move || {
        text = text.trim_start_matches(|c: char| !c.is_ascii_alphanumeric() && !"~^".contains(c));
        let run = |belongs: fn(&u8) -> bool| text.bytes().take_while(belongs).count();
        let (segment, length) = match text.bytes().next()? {
            b'~' => (Segment::Tilde, 1),
            b'^' => (Segment::Caret, 1),
            b'0'..=b'9' => {
                let length = run(u8::is_ascii_digit);
                let digits = text[..length].trim_start_matches('0');
                (Segment::Number(digits.len(), digits), length)
            }
            _ => {
                let length = run(u8::is_ascii_alphabetic);
                (Segment::Letters(&text[..length]), length)
            }
        };
        text = &text[length..];
        Some(segment)
    })
    .chain([Segment::End])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_as_in_rpm() {
        let rising = [
            "1.0~rc1", "1.0~rc2", "1.0", "1.0^git1", "1.0a", "1.0.1", "1.9", "1.10", "2",
        ];
        for (i, left) in rising.iter().enumerate() {
            for (j, right) in rising.iter().enumerate() {
                assert_eq!(vercmp(left, right), i.cmp(&j), "{left} against {right}");
            }
        }
        assert_eq!(vercmp("1.01", "1_1"), Ordering::Equal);
    }

    #[test]
    fn the_epoch_counts_first_and_the_release_last() {
        assert_eq!(compare_evr("1:1", "9"), Ordering::Greater);
        assert_eq!(compare_evr("0:1-2", "1-10"), Ordering::Less);
        assert_eq!(compare_evr("2-1", "1-9"), Ordering::Greater);
    }
}
