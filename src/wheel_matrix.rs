//! Turns the sources and the releases that `wheel` is given into targets.

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, WrapErr, miette};
use specnix_base::digest::Digest;
use specnix_base::draft;
use specnix_gpu::{ArchList, Vendor};
use specnix_project::ProjectEngine;
use specnix_wheel::{
    ActiveEnvironment, BuildOptions, Cell, CudaRelease, Generated, Matrix, Package, PythonRelease,
    Source, TorchRelease, Variable,
};

use super::Printer;

/// With their PTX, they serve every GPU from Ampere on.
const DEFAULT_ARCHES: &str = "80,90+PTX";
const ARCH_VARIABLE: &str = "TORCH_CUDA_ARCH_LIST";

#[derive(clap::Args)]
#[group(id = "matrix", multiple = true)]
pub(crate) struct MatrixArgs {
    /// Such as 3.12,3.13 [default: the active one]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    python: Vec<PythonRelease>,
    /// Such as 2.11,2.12 [default: the installed one]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    torch: Vec<TorchRelease>,
    /// Such as 13.0, or `none` [default: torch's]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    cuda: Vec<CudaRelease>,
    /// Set a variable in the build
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<Variable>,
    /// Pass a setting to the build back end
    #[arg(long, value_name = "KEY=VALUE", alias = "config-settings")]
    config_setting: Vec<String>,
    /// Add a build requirement
    #[arg(long, value_name = "REQUIREMENT")]
    build_requires: Vec<String>,
}

/// Specs and the manifest's tables for them. Nothing is written yet.
#[derive(Default)]
pub(crate) struct Targets {
    /// Each spec's place and text.
    specs: Vec<(PathBuf, String)>,
    pub(crate) tables: String,
    /// The user's own sdists and folders.
    pub(crate) own_sources: Vec<PathBuf>,
    /// The name of each cell, and why it has no target, if it has none.
    pub(crate) cells: Vec<(String, Option<String>)>,
}

impl MatrixArgs {
    /// The specs lie in `folder`, which is to be a project, or else in the store.
    pub(crate) fn targets(
        &self,
        printer: &Printer,
        engine: &ProjectEngine,
        sources: &[String],
        arches: Option<ArchList>,
        folder: Option<&Path>,
    ) -> Result<Targets> {
        let matrix = Matrix {
            pythons: self.python.clone(),
            torches: self.torch.clone(),
            cudas: self.cuda.clone(),
        };
        let (resolver, mut packages) = (engine.resolver()?, Vec::new());
        for text in sources {
            let source = Source::find(text, &resolver, &engine.store)?;
            let package = Package::read(source, &self.build_requires)?;
            let say = &mut |line| printer.status(line);
            let cells = matrix.cells(&package, resolver.pypi(), &ActiveEnvironment::read, say)?;
            packages.push((package, cells));
        }
        let has_cuda = packages.iter().flat_map(|it| &it.1).any(Cell::has_cuda);
        let options = BuildOptions {
            arches: if has_cuda {
                chosen(printer, arches)?
            } else {
                ArchList::default()
            },
            env: self.env.clone(),
            settings: self.config_setting.clone(),
        };

        let mut names: Vec<_> = engine.project.manifest.sources.keys().cloned().collect();
        let mut targets = Targets::default();
        for (package, cells) in &packages {
            let generated =
                Generated::new(package, &options, |it| names.iter().any(|name| name == it))?;
            let home = match folder {
                Some(folder) => folder.to_owned(),
                None => (engine.store.cache_dir("wheel-specs-1")?)
                    .join(Digest::of(&generated.spec).to_string()),
            };
            let spec = home.join(format!("{}.spec", generated.name));
            let possible: Vec<_> = cells.iter().filter(|it| it.impossible.is_none()).collect();
            targets.tables +=
                &generated.tables(&possible, &spec, folder.unwrap_or("/".as_ref()))?;
            let states = cells
                .iter()
                .map(|it| (generated.target_of(it), it.impossible.clone()));
            targets.cells.extend(states);
            targets
                .own_sources
                .extend(package.source.own_path().map(Path::to_owned));
            targets.specs.push((spec, generated.spec));
            names.push(generated.name);
        }
        Ok(targets)
    }
}

impl Targets {
    /// Writes the specs, and returns their places. A file with another text is the user's, and stays.
    pub(crate) fn write_specs(&self, is_in_store: bool) -> Result<Vec<PathBuf>> {
        for (place, text) in &self.specs {
            match fs_err::read(place) {
                Ok(old) if old == text.as_bytes() => {}
                Ok(_) if !is_in_store => {
                    let help = "move it away, or run this in another folder";
                    return Err(miette!(help = help, "{} exists already", place.display()));
                }
                _ => draft::write(place, text).into_diagnostic()?,
            }
        }
        Ok(self.specs.iter().map(|it| it.0.clone()).collect())
    }
}

/// Those that the user has named, or else those that a plain build would take.
fn chosen(printer: &Printer, named: Option<ArchList>) -> Result<ArchList> {
    let variable = std::env::var(ARCH_VARIABLE).unwrap_or_default();
    let list = if let Some(named) = named {
        named
    } else if !variable.trim().is_empty() {
        let list: ArchList = variable
            .parse()
            .wrap_err(format!("cannot read {ARCH_VARIABLE}"))?;
        printer.status(format_args!("{ARCH_VARIABLE} asks for {list}"));
        list
    } else {
        let mut own = specnix_enter::native_arches().unwrap_or_default();
        own.retain(|arch| arch.vendor() == Vendor::Nvidia);
        let (list, why) = match ArchList::new(own)? {
            list if list.is_empty() => (DEFAULT_ARCHES.parse()?, "no GPU is here"),
            list => (list, "this machine has that"),
        };
        printer.status(format_args!(
            "building for {list}, since {why}; --arch names others"
        ));
        list
    };
    if list.vendor() != Some(Vendor::Nvidia) {
        let help = "name NVIDIA's architectures, such as `--arch 90`";
        return Err(miette!(
            help = help,
            "wheels are built with CUDA, and not for {list}"
        ));
    }
    Ok(list)
}
