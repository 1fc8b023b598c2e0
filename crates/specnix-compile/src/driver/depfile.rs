//! nvcc's depfile. The driver writes it itself, from the line markers of the preprocessed texts.

use std::collections::HashSet;
use std::fmt::Write;

use memchr::memmem;

/// The options that shape a depfile.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct DepfileStyle {
    /// `-MT`: what the rule is for, if not the object.
    pub target: Option<String>,
    /// `-MMD`: whether system headers are left out.
    pub omit_system: bool,
    /// `-MP`: whether each header gets an empty rule.
    pub phony: bool,
}

/// The lines of a preprocessed text that mark the first line of a file, each once, after
/// the text's own first line, which names the source.
pub(crate) fn entered_files(text: &[u8]) -> Vec<u8> {
    let mut seen = HashSet::new();
    let markers = memmem::find_iter(text, b"\n# 1 \"").map(|at| at + 1);
    std::iter::once(0)
        .chain(markers)
        .filter_map(|at| text[at..].split_inclusive(|&byte| byte == b'\n').next())
        .filter(|line| seen.insert(*line))
        .flatten()
        .copied()
        .collect()
}

impl DepfileStyle {
    /// The depfile for [`entered_files`] of each preprocessed text, joined in nvcc's order.
    ///
    /// `None` if a name is escaped, which nvcc treats in ways of its own.
    pub(crate) fn write(&self, object: &str, entered: &str) -> Option<String> {
        let mut seen = HashSet::new();
        let mut files = Vec::new();
        for line in entered.lines() {
            let (name, flags) = line.split_once('"')?.1.rsplit_once('"')?;
            if name.contains('\\') {
                return None;
            }
            // With `-g`, the working folder is given as a name that ends in two slashes.
            let is_file = !name.starts_with('<') && !name.ends_with("//");
            if is_file && !(self.omit_system && flags.contains('3')) && seen.insert(name) {
                files.push(name.replace(' ', "\\ "));
            }
        }
        let target = self.target.as_deref().unwrap_or(object);
        let mut text = format!("{target} : {}\n", files.join(" \\\n    "));
        for header in files.iter().skip(1).filter(|_| self.phony) {
            write!(text, "\n{header}:\n").ok()?;
        }
        Some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "# 0 \"k.cu\"\n# 1 \"/build//\"\n# 1 \"a b.h\" 1\n# 1 \"k.cu\"\nint a;\n\
                        # 1 \"/usr/s.h\" 1 3 4\n # 1 \"text\"\n# 2 \"k.cu\" 2\n# 1 \"a b.h\" 1\n";

    fn depfile(style: &DepfileStyle, text: &str) -> Option<String> {
        let entered = String::from_utf8(entered_files(text.as_bytes())).unwrap();
        style.write("k.o", &entered)
    }

    #[test]
    fn each_file_is_named_once_in_the_style_asked_for() {
        let all = "k.o : k.cu \\\n    a\\ b.h \\\n    /usr/s.h\n";
        assert_eq!(depfile(&DepfileStyle::default(), TEXT).unwrap(), all);
        let style = DepfileStyle {
            target: Some("t".into()),
            omit_system: true,
            phony: true,
        };
        let own = "t : k.cu \\\n    a\\ b.h\n\na\\ b.h:\n";
        assert_eq!(depfile(&style, TEXT).unwrap(), own);
    }

    #[test]
    fn an_escaped_name_is_left_to_nvcc() {
        let text = "# 1 \"a\\\\b.h\" 1\n";
        assert_eq!(depfile(&DepfileStyle::default(), text), None);
    }
}
