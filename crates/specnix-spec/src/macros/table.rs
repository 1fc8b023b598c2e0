//! The definitions in force. Each name has a stack: undefining brings back the one before.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::{Expander, Result};
use crate::file::Place;

/// Expands a built-in, given its name and arguments, onto the end of the output.
pub(super) type Function = fn(&mut Expander, &str, &[String], &mut String) -> Result;

/// One definition.
pub(super) struct Macro {
    pub name: Rc<str>,
    pub body: Body,
    /// How many parametric macros were running when it was defined; it goes when the innermost of
    /// them ends. 0 for a global one.
    pub level: usize,
    pub place: Option<Place>,
}

pub(super) enum Body {
    /// Expanded at each use.
    Text(String),
    /// Called with arguments, which `options` describes in the manner of getopt.
    Parametric { options: String, text: String },
    /// `%1`, `%*`, `%{-f}` and the like: already expanded, and hidden from the macros called.
    Argument(String),
    /// Part of the language, so a spec cannot redefine it.
    Builtin(Syntax, Function),
    /// Written in Rust here, but an ordinary macro in rpm: a spec can redefine it.
    Native(Function),
}

/// What a built-in takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    Nothing,
    /// Any number of expanded arguments.
    Optional,
    /// At least one expanded argument.
    Required,
    /// One argument, as written.
    Unexpanded,
    /// A definition, which decides for itself where it ends.
    Definition,
    /// The rest of the line with its line end, as written.
    Line,
}

#[derive(Default)]
pub(super) struct Table {
    stacks: HashMap<Rc<str>, Vec<Rc<Macro>>>,
    /// For each running parametric macro, the names that it defined.
    scopes: Vec<Vec<Rc<str>>>,
    /// Each with whether it was read.
    overrides: BTreeMap<Rc<str>, (Rc<Macro>, bool)>,
    /// Each `NAME` for which `_with_NAME` or `_without_NAME` was looked up.
    pub switches: BTreeSet<String>,
}

impl Macro {
    pub(super) fn global(name: &str, body: Body) -> Self {
        Self {
            name: name.into(),
            body,
            level: 0,
            place: None,
        }
    }
}

impl Table {
    pub(super) fn level(&self) -> usize {
        self.scopes.len()
    }

    pub(super) fn get(&mut self, name: &str) -> Option<Rc<Macro>> {
        let switch = name.strip_prefix("_with_");
        let switch = switch.or_else(|| name.strip_prefix("_without_"));
        self.switches.extend(switch.map(str::to_owned));
        if let Some((definition, used)) = self.overrides.get_mut(name) {
            *used = true;
            return Some(definition.clone());
        }
        let definition = self.stacks.get(name)?.last()?;
        let hidden =
            matches!(definition.body, Body::Argument(_)) && definition.level < self.level();
        (!hidden).then(|| definition.clone())
    }

    pub(super) fn is_builtin(&self, name: &str) -> bool {
        let top = self.stacks.get(name).and_then(|stack| stack.last());
        top.is_some_and(|definition| matches!(definition.body, Body::Builtin(..)))
    }

    pub(super) fn push(&mut self, definition: Macro) {
        if definition.level > 0
            && let Some(scope) = self.scopes.last_mut()
        {
            scope.push(definition.name.clone());
        }
        let stack = self.stacks.entry(definition.name.clone()).or_default();
        stack.push(Rc::new(definition));
    }

    pub(super) fn pop(&mut self, name: &str) {
        if let Some(stack) = self.stacks.get_mut(name) {
            stack.pop();
        }
    }

    pub(super) fn enter_scope(&mut self) {
        self.scopes.push(Vec::new());
    }

    pub(super) fn leave_scope(&mut self) {
        let level = self.level();
        for name in self.scopes.pop().unwrap_or_default() {
            if let Some(stack) = self.stacks.get_mut(&name) {
                while stack.pop_if(|top| top.level >= level).is_some() {}
            }
        }
    }

    pub(super) fn add_override(&mut self, definition: Macro) {
        let name = definition.name.clone();
        self.overrides.insert(name, (Rc::new(definition), false));
    }

    pub(super) fn used_overrides(&self) -> BTreeSet<String> {
        let used = self.overrides.iter().filter(|(_, (_, used))| *used);
        used.map(|(name, _)| name.to_string()).collect()
    }
}
