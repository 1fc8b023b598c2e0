//! The nodes that give a build its sources, patches and clones.

use std::collections::BTreeMap;

use specnix_manifest::{InnerPath, without_credentials};
use specnix_resolve::sources::{Content, GitClone, NotPinned, Pin, SourcePins, Sources, Supply};

use super::{Graph, NodeId, Recipe, Run, shell};

const ASSEMBLE: &str = embedded!("sources" / "assemble.sh");
const GIT_SHIM: &str = embedded!("sources" / "git.sh");

/// Adds a target's sources, and returns them as inputs of its build step.
///
/// They are `sources/NAME` for each source and patch, and, if `%prep` clones, `bin/git` and the
/// trees under `git/` that it answers from. Trees are assembled in `tools_root`.
pub fn add(
    graph: &mut Graph,
    tools_root: &NodeId,
    sources: &Sources,
    pins: &SourcePins,
) -> Result<BTreeMap<String, NodeId>, NotPinned> {
    let mut planner = SourcePlanner {
        graph,
        tools_root,
        pins,
    };
    let mut inputs = BTreeMap::new();
    for (name, supply) in &sources.files {
        inputs.insert(format!("sources/{name}"), planner.file(name, supply)?);
    }
    let mut table = Vec::new();
    for (number, (clone, supply)) in sources.clones.iter().enumerate() {
        inputs.insert(format!("git/{number}"), planner.tree(supply)?);
        table.push(planner.describe(clone, supply)?);
    }
    if !table.is_empty() {
        let pins = graph.add_text("git-pins", table.concat());
        inputs.insert("git/pins".to_owned(), pins);
        inputs.insert("bin/git".to_owned(), graph.add_text("git-shim", GIT_SHIM));
    }
    Ok(inputs)
}

struct SourcePlanner<'a> {
    graph: &'a mut Graph,
    tools_root: &'a NodeId,
    pins: &'a SourcePins,
}

impl SourcePlanner<'_> {
    fn file(&mut self, name: &str, supply: &Supply) -> Result<NodeId, NotPinned> {
        if let Some(content) = supply.whole().filter(|content| !content.is_tree()) {
            return Ok(self.content(content)?.0);
        }
        let last = command(&["give_file", name, &supply.top]);
        let folder = self.assemble(&format!("{name}-packed"), supply, &last)?;
        // A root step's output is a folder, and the build needs the file in it.
        let lift = Run {
            inputs: BTreeMap::from([("folder".to_owned(), folder)]),
            script: "cp \"$folder/file\" \"$out\"\n".to_owned(),
            ..Run::default()
        };
        Ok(self.graph.add(name, Recipe::Run(lift)))
    }

    fn tree(&mut self, supply: &Supply) -> Result<NodeId, NotPinned> {
        match supply.whole().filter(|content| content.is_tree()) {
            Some(content) => Ok(self.content(content)?.0),
            None => self.assemble(&format!("{}-tree", supply.name), supply, "give_tree\n"),
        }
    }

    fn assemble(&mut self, name: &str, supply: &Supply, last: &str) -> Result<NodeId, NotPinned> {
        let library = self.graph.add_text("assemble.sh", ASSEMBLE);
        let mut inputs = BTreeMap::from([("assemble.sh".to_owned(), library)]);
        let mut script = "source /step/assemble.sh\n".to_owned();
        for (number, part) in supply.parts.iter().enumerate() {
            let (node, file_name) = self.content(&part.content)?;
            let input = format!("parts/{number}");
            let from = part.from.as_ref().map_or(".", InnerPath::as_str);
            script += &command(&["open_part", &format!("/step/{input}"), &file_name, from]);
            inputs.insert(input, node);
            if part.take.is_empty() {
                script += "take . .\n";
            }
            for (pattern, place) in &part.take {
                script += &command(&["take", pattern.as_str(), place.as_str()]);
            }
        }
        let run = Run {
            root: Some(self.tools_root.clone()),
            inputs,
            script: script + last,
            ..Run::default()
        };
        Ok(self.graph.add(name, Recipe::Run(run)))
    }

    /// The node of a file or tree, and its name.
    fn content(&mut self, content: &Content) -> Result<(NodeId, String), NotPinned> {
        let (name, recipe) = match content {
            Content::Local(local) => {
                // The name of the project's own folder would differ between two clones.
                let name = local.path.rsplit('/').next().filter(|it| *it != ".");
                let name = name.unwrap_or("project");
                (name, Recipe::Local(local.clone()))
            }
            Content::Remote(remote) => match self.pins.of(remote)? {
                pin @ Pin::File(file) => (pin.name(), Recipe::Download(file.clone())),
                pin @ Pin::Commit(commit) => (pin.name(), Recipe::Git(commit.tree.clone())),
            },
        };
        Ok((self.graph.add(name, recipe), name.to_owned()))
    }

    /// One line of the table that the shim reads.
    fn describe(&self, clone: &GitClone, supply: &Supply) -> Result<String, NotPinned> {
        let pin = match supply.whole() {
            Some(Content::Remote(remote)) => Some(self.pins.of(remote)?),
            _ => None,
        };
        // A replacement that is no commit answers to the id that the spec asks for.
        let (commit, time) = match pin {
            Some(Pin::Commit(commit)) => (commit.tree.commit.clone(), commit.time.to_string()),
            _ if clone.rev.len() >= 7 && clone.rev.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                (clone.rev.clone(), String::new())
            }
            _ => ("0".repeat(40), String::new()),
        };
        let named = without_credentials(&format!("{}#{}", clone.url, clone.rev));
        let note = if supply.replaces {
            format!(
                "These files are not {named} but a replacement, [sources.{}].",
                supply.name
            )
        } else {
            format!("The files of {named} as pinned, without its history.")
        };
        let branch = clone.branch.as_deref().unwrap_or("HEAD");
        Ok(command(&[
            "pin", &clone.url, &commit, &clone.rev, branch, &time, &note,
        ]))
    }
}

/// One line of shell in which every word stays text.
fn command(words: &[&str]) -> String {
    shell::command(words.iter().copied()) + "\n"
}
