//! The entries of `Requires` and its kin: `name >= version`, and rich trees in brackets.

use std::cmp::Ordering;
use std::fmt::{self, Display};

use super::diagnostic::brief;
use super::limits;

/// One dependency. It prints as rpm prints it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Requirement {
    /// A name, and perhaps a bound on its version.
    Plain {
        /// A package, a file, or a capability such as `pkgconfig(zlib)`.
        name: String,
        /// The bound, as `[EPOCH:]VERSION[-RELEASE]`.
        bound: Option<Bound>,
    },
    /// Requirements in brackets. A lone one counts as [`Operator::And`].
    Rich {
        /// What joins them.
        operator: Operator,
        /// For `if` and `unless`: what is required, the condition, and perhaps the `else`.
        operands: Vec<Requirement>,
    },
}

/// A comparison, and the version that it is with.
pub type Bound = (Comparison, String);

/// How a version is bounded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    /// `<`
    Less,
    /// `<=`
    LessOrEqual,
    /// `=`
    Equal,
    /// `>=`
    GreaterOrEqual,
    /// `>`
    Greater,
}

/// What joins the parts of a rich dependency.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    /// All of them.
    And,
    /// Any of them.
    Or,
    /// The first if the second is there.
    If,
    /// The first unless the second is there.
    Unless,
    /// One package that meets all of them.
    With,
    /// One package that meets the first and not the second.
    Without,
}

/// A dependency that rpm refuses.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[error("bad dependency `{text}`: {problem}")]
#[diagnostic(help("write `name`, `name >= version` or `(this or that)`, with the spaces"))]
pub struct RequirementError {
    text: String,
    problem: &'static str,
}

type Parsed<T> = Result<T, &'static str>;

impl Comparison {
    /// Whether a version that compares so with the bound is allowed.
    pub fn holds(self, ordering: Ordering) -> bool {
        match self {
            Self::Less => ordering.is_lt(),
            Self::LessOrEqual => ordering.is_le(),
            Self::Equal => ordering.is_eq(),
            Self::GreaterOrEqual => ordering.is_ge(),
            Self::Greater => ordering.is_gt(),
        }
    }

    fn parse(word: &str) -> Option<Self> {
        Some(match word {
            "<" => Self::Less,
            "<=" | "=<" => Self::LessOrEqual,
            "=" | "==" => Self::Equal,
            ">=" | "=>" => Self::GreaterOrEqual,
            ">" => Self::Greater,
            _ => return None,
        })
    }
}

impl Operator {
    /// Whether it is true of these operands, given which of them are.
    pub fn holds(self, operands: &[Requirement], test: impl Fn(&Requirement) -> bool) -> bool {
        match self {
            Self::And | Self::With => operands.iter().all(test),
            Self::Or => operands.iter().any(test),
            Self::Without => test(&operands[0]) && !test(&operands[1]),
            Self::If | Self::Unless => {
                let branch = self.branch(operands, test(&operands[1]));
                branch.map_or(self == Self::If, test)
            }
        }
    }

    /// The operand of an `if` or `unless` that its condition selects, if there is one.
    pub fn branch(self, operands: &[Requirement], condition: bool) -> Option<&Requirement> {
        let takes_first = condition == (self == Self::If);
        operands.get(if takes_first { 0 } else { 2 })
    }

    fn word(self) -> &'static str {
        match self {
            Self::And => "and",
            Self::Or => "or",
            Self::If => "if",
            Self::Unless => "unless",
            Self::With => "with",
            Self::Without => "without",
        }
    }

    fn parse(word: &str) -> Option<Self> {
        use Operator::{And, If, Or, Unless, With, Without};
        let all = [And, Or, If, Unless, With, Without];
        all.into_iter().find(|operator| operator.word() == word)
    }
}

impl Requirement {
    /// Parses exactly one requirement.
    pub fn parse(text: &str) -> Result<Self, RequirementError> {
        match <[Self; 1]>::try_from(Self::parse_list(text)?) {
            Ok([only]) => Ok(only),
            Err(_) => Err(RequirementError::new(text, "expected exactly one")),
        }
    }

    /// Parses a tag's value: requirements with commas or spaces between them.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, RequirementError> {
        let mut cursor = Cursor(text);
        let mut list = Vec::new();
        while !cursor.skip_separators().is_empty() {
            let next = cursor.requirement(0);
            list.push(next.map_err(|problem| RequirementError::new(text, problem))?);
        }
        Ok(list)
    }

    /// Each name in it, less what `%{?_isa}` adds, with its bound.
    pub fn names(&self) -> Vec<(&str, Option<&Bound>)> {
        match self {
            Self::Plain { name, bound } => vec![(without_cpu(name), bound.as_ref())],
            Self::Rich { operands, .. } => operands.iter().flat_map(Self::names).collect(),
        }
    }

    /// The name of `a`, and of what only bounds its version, as `(a < 1 or a > 1)` does.
    pub fn only_name(&self) -> Option<&str> {
        match self {
            Self::Plain { name, .. } => Some(without_cpu(name)),
            Self::Rich {
                operator: Operator::If | Operator::Unless,
                ..
            } => None,
            Self::Rich { operands, .. } => {
                let name = operands.first()?.only_name()?;
                let is_only = operands[1..].iter().all(|it| it.only_name() == Some(name));
                is_only.then_some(name)
            }
        }
    }

    /// Its operator and operands, unless it is *simple*: one package must meet all of it.
    pub fn compound(&self) -> Option<(Operator, &[Self])> {
        match self {
            Self::Rich { operator, operands }
                if !matches!(operator, Operator::With | Operator::Without)
                    && self.only_name().is_none() =>
            {
                Some((*operator, operands))
            }
            _ => None,
        }
    }

    /// The simple requirements that it is made of.
    pub fn simple_parts(&self) -> Vec<&Self> {
        match self.compound() {
            Some((_, operands)) => operands.iter().flat_map(Self::simple_parts).collect(),
            None => vec![self],
        }
    }

    /// Whether one package meets it, given whether that package provides a name within a bound.
    pub fn is_met_by(&self, provides: &dyn Fn(&str, Option<&Bound>) -> bool) -> bool {
        match self {
            Self::Plain { name, bound } => provides(without_cpu(name), bound.as_ref()),
            Self::Rich { operator, operands } => {
                operator.holds(operands, |it| it.is_met_by(provides))
            }
        }
    }

    /// Refuses `if` among alternatives and `unless` among things that must all hold, as rpm does:
    /// neither would mean what it seems to. `within` is `And` or `Or`, as the tag's entries combine.
    pub(super) fn check_context(&self, within: Operator) -> Result<(), RequirementError> {
        use Operator::{And, If, Or, Unless, With, Without};
        let Self::Rich { operator, operands } = self else {
            return Ok(());
        };
        let refuse = |problem| Err(RequirementError::new(&self.to_string(), problem));
        match (within, *operator) {
            (outer, _) if operands.len() == 1 => operands[0].check_context(outer),
            (Or, If) => refuse("`if` is not allowed here; use `and`"),
            (And, Unless) => refuse("`unless` is not allowed here; use `or`"),
            (With, And | If | Unless) => refuse("`with` and `without` can only hold `or`"),
            (outer, inner) => operands.iter().enumerate().try_for_each(|(i, operand)| {
                operand.check_context(match (inner, i) {
                    // A condition may be anything.
                    (If | Unless, 1) => If,
                    (With | Without, _) => With,
                    (Or, _) if outer == With => With,
                    (And | If, _) => And,
                    (Or | Unless, _) => Or,
                })
            }),
        }
    }
}

impl RequirementError {
    pub(super) fn new(text: &str, problem: &'static str) -> Self {
        Self {
            text: brief(text),
            problem,
        }
    }
}

/// The text that is still to be read.
#[derive(Clone, Copy)]
struct Cursor<'a>(&'a str);

fn is_separator(c: char) -> bool {
    c.is_ascii_whitespace() || c == ','
}

impl<'a> Cursor<'a> {
    fn skip_separators(&mut self) -> &'a str {
        self.0 = self.0.trim_start_matches(is_separator);
        self.0
    }

    /// Inside brackets, a word also ends at a `)` that it did not open.
    fn word(&mut self, in_brackets: bool) -> &'a str {
        let text = self.skip_separators();
        let mut open = 0_isize;
        let end = text.find(|c| {
            open += isize::from(c == '(') - isize::from(c == ')');
            is_separator(c) || (in_brackets && open < 0)
        });
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.0 = rest;
        word
    }

    fn eat(&mut self, bracket: char) -> bool {
        let rest = self.skip_separators().strip_prefix(bracket);
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }

    fn requirement(&mut self, depth: usize) -> Parsed<Requirement> {
        if depth > limits::DEPTH {
            return Err("its brackets nest too deep");
        }
        if self.eat('(') {
            return self.rich(depth + 1);
        }
        let name = self.word(depth > 0);
        if !name
            .starts_with(|c: char| c.is_ascii_alphanumeric() || "_/".contains(c) || !c.is_ascii())
        {
            return Err(if name.starts_with('%') {
                "it holds an undefined macro"
            } else {
                "a name must start with a letter, a digit, `_` or `/`"
            });
        }
        let mut ahead = *self;
        let mut bound = None;
        if let Some(comparison) = Comparison::parse(ahead.word(depth > 0)) {
            let version = ahead.word(depth > 0);
            if name.starts_with('/') {
                return Err("a file cannot have a version");
            }
            check_evr(version)?;
            bound = Some((comparison, version.into()));
            *self = ahead;
        }
        Ok(Requirement::Plain {
            name: name.into(),
            bound,
        })
    }

    fn rich(&mut self, depth: usize) -> Parsed<Requirement> {
        use Operator::{And, If, Or, Unless, With};
        let mut operands = vec![self.requirement(depth)?];
        let mut operator = None;
        while !self.eat(')') {
            let word = self.word(true);
            match (operator, Operator::parse(word)) {
                (Some(If | Unless), None) if word == "else" && operands.len() == 2 => {}
                (_, None) if word.is_empty() => return Err("a bracket is not closed"),
                (_, None) => {
                    return Err("expected `and`, `or`, `if`, `unless`, `with` or `without`");
                }
                (None, first) => operator = first,
                (Some(And | Or | With), next) if next == operator => {}
                _ => return Err("these operators need brackets between them"),
            }
            operands.push(self.requirement(depth)?);
        }
        Ok(Requirement::Rich {
            operator: operator.unwrap_or(And),
            operands,
        })
    }
}

/// A name less what `%{?_isa}` adds.
pub fn without_cpu(name: &str) -> &str {
    name.strip_suffix("(x86-64)").unwrap_or(name)
}

fn check_evr(version: &str) -> Parsed<()> {
    let epoch = version.split_once(':').map(|(epoch, _)| epoch);
    if version.is_empty() {
        Err("the version is missing")
    } else if illegal_part(version, "._+%{}~^-:").is_some() {
        Err("the version holds characters that rpm forbids")
    } else if version.matches('-').count() > 1 || version.matches(':').count() > 1 {
        Err("a version may hold only one `-` and one `:`")
    } else if epoch.is_some_and(|epoch| !epoch.bytes().all(|c| c.is_ascii_digit())) {
        Err("the epoch must be a number")
    } else {
        Ok(())
    }
}

/// The first thing in a name or version that is not a letter, a digit or `allowed`; or `..`.
pub(super) fn illegal_part<'a>(text: &'a str, allowed: &str) -> Option<&'a str> {
    text.matches(|c: char| !c.is_ascii_alphanumeric() && !allowed.contains(c))
        .chain(text.matches(".."))
        .next()
}

impl Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Equal => "=",
            Self::GreaterOrEqual => ">=",
            Self::Greater => ">",
        })
    }
}

impl Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain { name, bound: None } => f.write_str(name),
            Self::Plain {
                name,
                bound: Some((comparison, version)),
            } => write!(f, "{name} {comparison} {version}"),
            Self::Rich { operator, operands } => {
                for (i, operand) in operands.iter().enumerate() {
                    match (i, operator) {
                        (0, _) => write!(f, "({operand}")?,
                        (2, Operator::If | Operator::Unless) => write!(f, " else {operand}")?,
                        _ => write!(f, " {} {operand}", operator.word())?,
                    }
                }
                f.write_str(")")
            }
        }
    }
}
