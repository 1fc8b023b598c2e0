//! Options in the manner of GNU getopt, which macros, section headings and the planner share.

/// Words sorted into options and the rest.
#[derive(Default)]
pub struct Arguments {
    /// In the order given, each with its value if it takes one.
    pub options: Vec<(char, Option<String>)>,
    /// The words that are no options.
    pub operands: Vec<String>,
}

/// Each message completes a sentence about the macro or the heading.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum BadOption {
    #[error("has an unclosed quote")]
    OpenQuote,
    #[error("has no option `-{letter}`")]
    Unknown { letter: char, letters: String },
    #[error("needs a value after `-{0}`")]
    NoValue(char),
}

impl Arguments {
    /// `letters` lists the options, with a `:` after each that takes a value; `-` alone means
    /// that nothing is an option.
    pub fn parse(letters: &str, words: &[String]) -> Result<Self, BadOption> {
        let mut parsed = Self::default();
        let mut words = words.iter();
        while letters != "-"
            && let Some(word) = words.next()
        {
            match word.strip_prefix('-') {
                Some("-") => break,
                Some("") | None => parsed.operands.push(word.clone()),
                Some(cluster) => parsed.add_cluster(letters, cluster, &mut words)?,
            }
        }
        parsed.operands.extend(words.cloned());
        Ok(parsed)
    }

    /// As [`Self::parse`], for a line that is split the way a shell would.
    pub(crate) fn parse_line(letters: &str, line: &str) -> Result<Self, BadOption> {
        // To rpm a `#` starts no comment, so a NUL stands in for it, in quotes and out.
        let words = shlex::split(&line.replace('#', "\0")).ok_or(BadOption::OpenQuote)?;
        let words: Vec<_> = words.iter().map(|it| it.replace('\0', "#")).collect();
        Self::parse(letters, &words)
    }

    fn add_cluster(
        &mut self,
        letters: &str,
        cluster: &str,
        following: &mut std::slice::Iter<String>,
    ) -> Result<(), BadOption> {
        let mut chars = cluster.chars();
        while let Some(letter) = chars.next() {
            let Some((_, after)) = letters.split_once(letter).filter(|_| letter != ':') else {
                let letters = letters.to_owned();
                return Err(BadOption::Unknown { letter, letters });
            };
            if !after.starts_with(':') {
                self.options.push((letter, None));
                continue;
            }
            let value = match chars.as_str() {
                "" if after.starts_with("::") => None,
                "" => Some(following.next().ok_or(BadOption::NoValue(letter))?.clone()),
                attached => Some(attached.into()),
            };
            self.options.push((letter, value));
            break;
        }
        Ok(())
    }

    /// Whether the option was given.
    pub fn has(&self, letter: char) -> bool {
        self.options.iter().any(|(given, _)| *given == letter)
    }

    /// The value that it was last given.
    pub fn last(&self, letter: char) -> Option<&str> {
        self.values(letter).last()
    }

    /// The values of every use of an option.
    pub fn values(&self, letter: char) -> impl Iterator<Item = &str> {
        let uses = self.options.iter().filter(move |it| it.0 == letter);
        uses.filter_map(|(_, value)| value.as_deref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_may_be_joined_or_apart_and_a_hash_sign_is_a_letter() {
        for line in ["-qcn'a #b' # -a1", "-q -c -n \"a #b\" -a 1 -- #"] {
            let parsed = Arguments::parse_line("a:cn:q", line).unwrap();
            assert!(parsed.has('q') && parsed.has('c'));
            assert_eq!(['n', 'a'].map(|it| parsed.last(it).unwrap()), ["a #b", "1"]);
            assert_eq!(parsed.operands, ["#"]);
        }
    }
}
