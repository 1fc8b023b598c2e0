//! A package's spec, with the manifest's tables for its source and its cells.

use std::path::Path;

use specnix_manifest::{Remote, Target};
use toml::{Table, Value, toml};

use super::template::{self, in_rpm, own_file_name};
use super::{BuildOptions, Cell, Error, Package};

/// The spec of one package.
#[derive(Debug)]
pub struct Generated<'a> {
    package: &'a Package,
    options: &'a BuildOptions,
    /// The name of its source's entry, and the start of its targets' names.
    pub name: String,
    /// Its text.
    pub spec: String,
}

impl<'a> Generated<'a> {
    /// Fills in the template. The name differs from all that `is_taken` accepts.
    pub fn new(
        package: &'a Package,
        options: &'a BuildOptions,
        is_taken: impl Fn(&str) -> bool,
    ) -> Result<Self, Error> {
        Ok(Self {
            name: Target::free_name_for(package.name(), is_taken),
            spec: template::fill(package, options)?,
            package,
            options,
        })
    }

    /// The name of a cell's target.
    pub fn target_of(&self, cell: &Cell) -> String {
        format!("{}-{cell}", self.name)
    }

    /// The source's entry and the cells' targets, for the manifest of a project in `folder`.
    pub fn tables(&self, cells: &[&Cell], spec: &Path, folder: &Path) -> Result<String, Error> {
        let inside = |path: &Path| {
            let inner = path.strip_prefix(folder).ok().and_then(Path::to_str);
            let inner = inner.map(|it| if it.is_empty() { "." } else { it }.to_owned());
            inner.ok_or_else(|| Error::Outside {
                source_name: path.display().to_string(),
                folder: folder.display().to_string(),
            })
        };
        let (source, name) = (&self.package.source, self.name.as_str());
        let entry = if let Some(Remote::Pypi {
            project,
            version,
            file,
        }) = source.remote.clone()
        {
            toml! { pypi = project version = version file = file }
        } else {
            let path = inside(&source.path)?;
            let mut entry = toml! { path = path };
            if source.path.is_file() && own_file_name(self.package).is_none() {
                entry.insert("take".to_owned(), toml! { "*" = "." }.into());
            }
            entry
        };
        let mut text = table(&format!("sources.{name}"), &entry);
        let spec = inside(spec)?;
        for cell in cells {
            let heading = format!("targets.{}", self.target_of(cell));
            text += &table(&heading, &self.target(cell, &spec));
        }
        Ok(text)
    }

    fn target(&self, cell: &Cell, spec: &str) -> Table {
        let (name, python) = (self.name.as_str(), cell.python.to_string());
        let mut target = toml! { spec = spec glibc = "2.28" sources = { Source0 = name } };
        let mut define = toml! { python_release = python };
        let torch = cell.torch.iter();
        define.extend(torch.map(|it| ("torch_release".to_owned(), it.to_string().into())));
        if cell.has_cuda() {
            define.insert("cuda_release".to_owned(), cell.cuda.to_string().into());
            let arches = self.options.arches.to_string();
            let arches: Vec<_> = arches.split(", ").collect();
            target.extend(toml! { arches = arches force-arches = true cub-by-arch = true });
        }
        target.insert("define".to_owned(), define.into());

        // A spec has no markers, so each cell gets the requirements that have one.
        let python = cell.interpreter();
        let marked = self
            .package
            .requires
            .iter()
            .filter(|it| !it.marker.is_true());
        let needed: Vec<_> = marked
            .filter(|it| python.needs(it, &[]))
            .flat_map(in_rpm)
            .collect();
        if !needed.is_empty() {
            target.insert("add-requires".to_owned(), needed.into());
        }
        target
    }
}

/// With one line for each key.
fn table(heading: &str, keys: &Table) -> String {
    let line = |(key, value): (&String, &Value)| format!("{key} = {value}\n");
    format!(
        "\n[{heading}]\n{}",
        keys.iter().map(line).collect::<String>()
    )
}
