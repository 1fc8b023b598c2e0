//! Splits a `CMake` file into commands.

/// One call, such as `project(a CUDA)`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Command {
    /// In lower case.
    pub name: String,
    /// Inner parentheses are arguments too.
    pub arguments: Vec<Argument>,
}

/// An argument as written, less its quotes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Argument {
    pub text: String,
    pub is_quoted: bool,
}

/// The error has the line on which the faulty command starts.
pub(super) fn parse(text: &str) -> Result<Vec<Command>, (usize, &'static str)> {
    let (mut rest, mut commands) = (skip_blanks(text), Vec::new());
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        let flaw = |problem| (text[..start].matches('\n').count() + 1, problem);
        let after = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let name = rest[..rest.len() - after.len()].to_ascii_lowercase();
        let inside = after.trim_start().strip_prefix('(');
        let inside = inside.filter(|_| !name.is_empty());
        let inside = inside.ok_or_else(|| flaw("expected a command, such as project(…)"))?;
        let (arguments, after) =
            arguments(inside).ok_or_else(|| flaw("a parenthesis or a quote is never closed"))?;
        commands.push(Command { name, arguments });
        rest = skip_blanks(after);
    }
    Ok(commands)
}

fn arguments(mut rest: &str) -> Option<(Vec<Argument>, &str)> {
    let (mut arguments, mut depth) = (Vec::new(), 0);
    loop {
        rest = skip_blanks(rest);
        let (text, is_quoted);
        (text, rest, is_quoted) = match rest.chars().next()? {
            ')' if depth == 0 => return Some((arguments, &rest[1..])),
            sign @ ('(' | ')') => {
                depth += if sign == '(' { 1 } else { -1 };
                (&rest[..1], &rest[1..], false)
            }
            '"' => {
                let end = 1 + find_unescaped(&rest[1..], |c| c == '"')?;
                (&rest[1..end], &rest[end + 1..], true)
            }
            _ if let Some((text, after)) = bracketed(rest) => (text, after, true),
            _ => {
                let mut in_quotes = false;
                let end = find_unescaped(rest, |c| {
                    in_quotes ^= c == '"';
                    !in_quotes && (c.is_whitespace() || "()#".contains(c))
                })?;
                (&rest[..end], &rest[end..], false)
            }
        };
        let text = text.to_owned();
        arguments.push(Argument { text, is_quoted });
    }
}

fn find_unescaped(text: &str, mut is_end: impl FnMut(char) -> bool) -> Option<usize> {
    let mut characters = text.char_indices();
    loop {
        match characters.next()? {
            (_, '\\') => drop(characters.next()),
            (at, character) if is_end(character) => return Some(at),
            _ => {}
        }
    }
}

/// The text inside `[=[…]=]`, and what follows.
fn bracketed(text: &str) -> Option<(&str, &str)> {
    let opened = text.strip_prefix('[')?;
    let inside = opened.trim_start_matches('=');
    let end = format!("]{}]", &opened[..opened.len() - inside.len()]);
    inside.strip_prefix('[')?.split_once(&end)
}

fn skip_blanks(mut text: &str) -> &str {
    while let Some(comment) = text.trim_start().strip_prefix('#') {
        let split = bracketed(comment).or_else(|| comment.split_once('\n'));
        text = split.map_or("", |(_, after)| after);
    }
    text.trim_start()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_quotes_hide_parentheses() {
        let text = "#[[ a(\n]] SET (x \"b\\\")\" # )\n [=[c]])]=] -D=\"d e\" (f))";
        let [command] = &parse(text).unwrap()[..] else {
            panic!("it is one command");
        };
        let texts: Vec<_> = command.arguments.iter().map(|it| &it.text).collect();
        assert_eq!(command.name, "set");
        assert_eq!(texts, ["x", "b\\\")", "c]])", "-D=\"d e\"", "(", "f", ")"]);
        assert_eq!(parse("a()\n\nb(\"\n)").unwrap_err().0, 3);
    }
}
