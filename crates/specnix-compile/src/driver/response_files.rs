//! The files that hold more of a command's arguments: `@FILE`, and nvcc's `--options-file`.

use super::Compiler;
use crate::Declined;

/// gcc gives up at the same count, which ends a response file that names itself.
pub(crate) const MOST_RESPONSE_FILES: usize = 2000;

impl Compiler {
    /// Replaces each response file by its words, which `read` supplies at `most` so many times.
    pub(crate) fn expand(
        self,
        args: &[String],
        most: usize,
        mut read: impl FnMut(&str) -> Result<Vec<String>, Declined>,
    ) -> Result<Vec<String>, Declined> {
        let (mut expanded, mut allowance) = (Vec::new(), 0..most);
        let mut left: Vec<String> = args.iter().rev().cloned().collect();
        while let Some(arg) = left.pop() {
            let files = match (self, arg.split_once('=')) {
                (Self::Gcc | Self::Clang, _) => arg.strip_prefix('@').map(str::to_owned),
                (Self::Nvcc, Some(("-optf" | "--options-file", files))) => Some(files.to_owned()),
                (Self::Nvcc, _) if arg == "-optf" || arg == "--options-file" => left.pop(),
                (Self::Nvcc, _) => None,
            };
            let Some(files) = files else {
                expanded.push(arg);
                continue;
            };
            for file in files.rsplit(|c| c == ',' && self == Self::Nvcc) {
                (allowance.next()).ok_or_else(|| Declined::needs("never stops reading", file))?;
                left.extend(read(file)?.into_iter().rev());
            }
        }
        Ok(expanded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn response_files_expand_in_place_and_may_nest_but_not_for_ever() {
        let words = |line: &str| shlex::split(line).unwrap();
        let read = |file: &str| match file {
            "a" => Ok(words("-DA -optf=c")),
            "b" | "c" => Ok(vec![format!("-D{file}")]),
            "itself" => Ok(words("@itself")),
            _ => Err(Declined::Lost),
        };
        let expanded = Compiler::Nvcc.expand(&words("-c --options-file a,b k.cu"), 3, read);
        assert_eq!(expanded.unwrap(), words("-c -DA -Dc -Db k.cu"));
        for line in ["@gone", "@itself"] {
            assert!(Compiler::Gcc.expand(&words(line), 3, read).is_err());
        }
    }
}
