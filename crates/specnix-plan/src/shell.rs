//! Writes shell text: quoted commands, and the scripts of tool steps.

use super::{Graph, NodeId, Recipe, Run};

/// Makes any text one word of a shell command.
pub(super) fn quote(text: &str) -> String {
    // Only a NUL cannot be quoted, and bash drops those from a script in any case.
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter.quote(text).expect("a NUL is allowed").into_owned()
}

/// A command that the shell reads back as these words.
pub(super) fn command<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// A tool step made of a library of shell functions and calls to them.
pub(super) struct ToolStep(pub(super) Run);

impl ToolStep {
    pub(super) fn new(graph: &mut Graph, library_name: &str, library: &str) -> Self {
        let library = graph.add_text(library_name, library);
        Self(Run {
            inputs: [("library".to_owned(), library)].into(),
            script: ". \"$library\"\n".to_owned(),
            ..Run::default()
        })
    }

    /// Calls a function with the store path of a node.
    pub(super) fn call_on(&mut self, function: &str, input: &NodeId) {
        let variable = format!("input{}", self.0.inputs.len());
        self.line(&format!("{function} \"${variable}\""));
        self.0.inputs.insert(variable, input.clone());
    }

    pub(super) fn line(&mut self, line: &str) {
        self.0.script.extend([line, "\n"]);
    }

    pub(super) fn add_to(self, graph: &mut Graph, name: &str) -> NodeId {
        graph.add(name, Recipe::Run(self.0))
    }
}
