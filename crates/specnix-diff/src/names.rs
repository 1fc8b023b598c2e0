//! The names of files, sections and symbols, as text for a reader.

use std::fmt;

/// A mangled name can stand for exponentially many characters.
const LONGEST_NAME: usize = 16 << 10;

/// A name from a file, as text.
pub(super) fn lossy(name: &[u8]) -> String {
    String::from_utf8_lossy(name).into_owned()
}

/// A symbol's name as the source has it.
pub(super) fn readable_name(name: &str) -> String {
    demangled(name).unwrap_or_else(|| name.to_owned())
}

fn demangled(name: &str) -> Option<String> {
    struct Bounded(String);
    impl fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.push_str(text);
            (self.0.len() <= LONGEST_NAME)
                .then_some(())
                .ok_or(fmt::Error)
        }
    }
    // The parser also takes a bare type, and would make `float` of a function named `f`.
    let name = Some(name).filter(|it| it.starts_with("_Z") && it.len() <= LONGEST_NAME)?;
    let symbol = cpp_demangle::Symbol::new(name).ok()?;
    let mut text = Bounded(String::new());
    let options = cpp_demangle::DemangleOptions::new().no_return_type();
    symbol.structured_demangle(&mut text, &options).ok()?;
    Some(text.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mangled_names_are_demangled() {
        assert_eq!(demangled("_Z5scalePf").unwrap(), "scale(float*)");
        assert_eq!(demangled("f"), None);
    }
}
