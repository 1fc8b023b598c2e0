//! Tells an undefined macro that matters from the shell's own uses of `%`, and from prose.

/// Commands whose arguments are full of `%` formats.
const FORMATTERS: [&str; 7] = [
    "printf", "date ", "strftime", "stat ", "format", "--qf", "curl ",
];

/// What a script may write into a list for `%files -f`.
const DIRECTIVES: &str =
    "attr caps config defattr dir doc docdir exclude ghost lang missingok verify";

/// Options and commands whose own formats look like `%{name}`.
const BRACED: [&str; 4] = ["--qf", "--queryformat", "--query-format", "curl "];

/// Whether a line of a description or a scriptlet calls `%name`, and that may start a package.
pub(super) fn may_declare_package(line: &str, name: &str) -> bool {
    let call = line.trim().strip_prefix('%').unwrap_or_default();
    let word = call
        .trim_start_matches('{')
        .split([' ', '\t', '}', ':'])
        .next();
    let endings = ["pkg", "pkgs", "package", "packages"];
    word == Some(name) && endings.iter().any(|it| name.ends_with(it))
}

/// A script line up to its comment, if it has one.
pub(super) fn without_comment(line: &str) -> &str {
    let mut quote = None;
    let mut previous = b' ';
    for (i, byte) in line.bytes().enumerate() {
        match byte {
            _ if previous == b'\\' => {}
            b'#' if quote.is_none() && previous.is_ascii_whitespace() => return &line[..i],
            b'"' | b'\'' if quote.is_none() => quote = Some(byte),
            _ if quote == Some(byte) => quote = None,
            _ => {}
        }
        previous = byte;
    }
    line
}

/// Whether a line holds `%name` or `%{name}` where the author surely meant a macro.
pub(super) fn is_used_as_macro(code: &str, name: &str) -> bool {
    if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        return false;
    }
    if DIRECTIVES.split(' ').any(|it| it == name) && !code.contains(&format!("%{{{name}}}")) {
        return false;
    }
    let follows = |text: &str| {
        let after = text.strip_prefix(name);
        after.is_some_and(|after| {
            !after.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        })
    };
    let uses = code.match_indices('%').filter_map(|(i, _)| {
        let (before, after) = (&code[..i], &code[i + 1..]);
        match after.strip_prefix('{') {
            Some(braced) => follows(braced).then(|| !BRACED.iter().any(|it| before.contains(it))),
            None => follows(after).then(|| is_bare_macro(before, name)),
        }
    });
    // Each look goes over the line again, so a long line must not get many.
    uses.take(8).any(|is_macro| is_macro)
}

fn is_bare_macro(before: &str, name: &str) -> bool {
    let is_inside = |open: &str, close: &str| {
        let opened = before.rsplit_once(open);
        opened.is_some_and(|(_, inside)| !inside.contains(close))
    };
    // A shell's parameter, or its arithmetic.
    if is_inside("${", "}") || is_inside("((", "))") || name.len() < 3 {
        return false;
    }
    // `%s_suffix` and `%Y_build` start with a format letter, and no real macro looks like that.
    let like_format = name.as_bytes()[1] == b'_' && !name.starts_with('_');
    let starts_word = before.is_empty() || before.ends_with([' ', '\t', '=', '"', '/', '(', ':']);
    let formats = FORMATTERS.iter().any(|command| before.contains(command));
    name.starts_with('_') || (starts_word && !like_format && !formats)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn macros_are_told_from_formats() {
        for (line, name, expected) in [
            ("%cmake_build -j2", "cmake_build", true),
            ("cd %{srcdir}", "srcdir", true),
            ("cp a x%_unitdir", "_unitdir", true),
            ("echo '#' %{srcdir}", "srcdir", true),
            ("make DIR=%python3_sitelib", "python3_sitelib", true),
            ("%cmake_build", "cmake", false),
            ("# %cmake_build", "cmake_build", false),
            ("make # not %{srcdir}", "srcdir", false),
            ("printf '%s %sabc' a b", "sabc", false),
            ("date +%Y", "Y", false),
            ("echo ${x%suffix} ${y%_old}", "suffix", false),
            ("echo ${x%suffix} ${y%_old}", "_old", false),
            ("echo $((i %count))", "count", false),
            ("echo 100%done", "done", false),
            ("rpm -q --qf '%{SIZE}' a", "SIZE", false),
            ("echo \"%dir /a\" >>list", "dir", false),
            ("wget a%20file", "20file", false),
        ] {
            assert_eq!(
                is_used_as_macro(without_comment(line), name),
                expected,
                "{line}"
            );
        }
    }
}
