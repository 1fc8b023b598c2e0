//! A target's result as an archive that works wherever it is unpacked.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use miette::Result;
use specnix_base::draft::Draft;
use specnix_plan::NodeId;
use specnix_store::StorePath;

use super::elf::Linkage;
use super::settings::check_replaceable;
use super::tarball::Tree;
use super::{Error, Export, Exported};

impl Export<'_> {
    /// Writes `NAME.tar.gz`: what `result` shows, with a copy of all that it takes from the store.
    pub fn tar(&self) -> Result<Exported> {
        let view = &self.target().view;
        let linked = self.plan.graph[view].recipe.inputs();
        let goals: Vec<NodeId> = [view].into_iter().chain(linked).cloned().collect();
        let file = self.folder.join(format!("{}.tar.gz", self.name));
        let mark = self.settings_mark([view]);
        // Better to refuse now than after an hour of compiling.
        check_replaceable(&file, &mark)?;
        Ok(self.write_tar(&self.build(&goals)?[0], file, &mark)?)
    }

    fn write_tar(&self, view: &Path, file: PathBuf, mark: &str) -> Result<Exported, Error> {
        let top = Path::new(self.name);
        let mut tree = Tree([(top.to_owned(), view.to_owned())].into());
        tree.add_below(view, top)?;
        for source in tree.0.values_mut().filter(|source| source.is_symlink()) {
            let target = fs_err::read_link(&source)?;
            let first_name = target.iter().find(|part| *part != "..");
            if first_name.and_then(StorePath::from_basename).is_some() {
                *source = source.with_file_name(target);
            }
        }
        let lacking: Vec<_> = lacking_libraries(&tree)?.into_iter().collect();
        let note = format!("the machine that runs it must have: {}", lacking.join(", "));

        let mut draft = Draft::new(&file)?;
        tree.write(self.time_of(&self.target().build), Some(mark), &mut draft)?;
        check_replaceable(&file, mark)?;
        draft.finish()?;
        Ok(Exported {
            files: vec![file],
            notes: Vec::from_iter((!lacking.is_empty()).then_some(note)),
            fit: None,
        })
    }
}

fn lacking_libraries(tree: &Tree) -> Result<BTreeSet<String>, Error> {
    let mut needed = BTreeSet::new();
    let is_plain = |it: &&PathBuf| !it.is_symlink() && it.is_file();
    for file in tree.0.values().filter(is_plain) {
        needed.extend(Linkage::of(file)?.into_iter().flat_map(|it| it.needed));
    }
    for name in tree.0.keys().filter_map(|path| path.file_name()?.to_str()) {
        needed.remove(name);
    }
    Ok(needed)
}
