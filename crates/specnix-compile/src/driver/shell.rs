//! What the shell would take from its environment for one of nvcc's commands.
//!
//! nvcc pastes its options into those commands, so `-Xcompiler '-I$DEPS'` is expanded there.

use crate::Declined;

/// The variables that a command expands. It is declined if it could see more than those.
pub(super) fn variables(command: &str) -> Result<Vec<&str>, Declined> {
    let declined = |at: usize| {
        let word = command[at..].split(' ').next().unwrap_or_default();
        Declined::needs("has nvcc's shell interpret", word)
    };
    let (mut names, mut quote) = (Vec::new(), None);
    let mut characters = command.char_indices();
    while let Some((at, character)) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => drop(characters.next()),
            (None, '\'' | '"') => quote = Some(character),
            (_, '$') => names.push(name_at(&command[at + 1..]).ok_or_else(|| declined(at))?),
            (None, '~') if !command[..at].ends_with(' ') => {}
            (_, '`') | (None, ';' | '&' | '|' | '<' | '>' | '(' | ')' | '~') => {
                return Err(declined(at));
            }
            _ => {}
        }
    }
    Ok(names)
}

/// Reads `NAME` or `{NAME}`.
fn name_at(text: &str) -> Option<&str> {
    let braced = text.strip_prefix('{');
    let text = braced.unwrap_or(text);
    let rest = text.trim_start_matches(|it: char| it.is_ascii_alphanumeric() || it == '_');
    let name = &text[..text.len() - rest.len()];
    let is_name = name.starts_with(|it: char| !it.is_ascii_digit());
    (is_name && (braced.is_none() || rest.starts_with('}'))).then_some(name)
}

/// Whether nvcc's shell has the caller's value of a variable, and an action can be given that.
pub(super) fn is_inherited(name: &str) -> bool {
    const SET_ON_THE_WAY: [&str; 9] = [
        "LD_PRELOAD",
        "OLDPWD",
        "PPID",
        "RANDOM",
        "SECONDS",
        "SHLVL",
        "TMPDIR",
        "TZ",
        "_",
    ];
    !SET_ON_THE_WAY.contains(&name) && !name.starts_with("SPECNIX_") && !name.starts_with("BASH")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_found_where_the_shell_expands_them() {
        let command = r#""$CICC_PATH/cicc" -I${DEPS}/a~ '-D$NOT' "-D\$NOR" -D"A=(1)" "it's $B_2""#;
        assert_eq!(variables(command).unwrap(), ["CICC_PATH", "DEPS", "B_2"]);
    }

    #[test]
    fn what_can_see_more_than_a_variable_is_declined() {
        for word in [
            "$$",
            "$1",
            "\"$(date)\"",
            "`id`",
            "${A:-b}",
            "~/x",
            "; env",
            ">a",
        ] {
            assert!(variables(&format!("gcc {word}")).is_err(), "{word}");
        }
    }
}
