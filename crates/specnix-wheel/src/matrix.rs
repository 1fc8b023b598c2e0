//! The cells of a package's matrix, and those that cannot be built.
//!
//! Only metadata is read for that, so nothing large is downloaded for an impossible cell.
//! `PyPI` has one build of each torch, which fixes the major release of CUDA.

use std::fmt;

use regex::Regex;
use specnix_resolve::{Interpreter, Metadata, PyPi};

use super::package::requirement;
use super::{ActiveEnvironment, CudaRelease, Error, Package, PythonRelease, TorchRelease};

const DEFAULT_PYTHON: &str = "3.12";
const DEFAULT_CUDA: CudaRelease = CudaRelease::Toolkit(12, 9);

/// The releases that the user has named. Any list may be empty.
#[derive(Debug, Clone, Default)]
pub struct Matrix {
    /// Those of Python.
    pub pythons: Vec<PythonRelease>,
    /// Those of torch.
    pub torches: Vec<TorchRelease>,
    /// Those of CUDA.
    pub cudas: Vec<CudaRelease>,
}

/// One wheel of a package.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cell {
    pub(super) python: PythonRelease,
    pub(super) torch: Option<TorchRelease>,
    pub(super) cuda: CudaRelease,
    /// Why it cannot be built, if that is known already.
    pub impossible: Option<String>,
}

impl Matrix {
    /// A package's cells. `say` is told of each release that the user has not named.
    pub fn cells(
        &self,
        package: &Package,
        pypi: &PyPi,
        active: &dyn Fn() -> ActiveEnvironment,
        say: &mut dyn FnMut(String),
    ) -> Result<Vec<Cell>, Error> {
        let matrix = self.completed(package, active, say);
        let mut cells = Vec::new();
        for torch in or_none(&matrix.torches) {
            for cuda in or_none(&matrix.cudas) {
                for python in &matrix.pythons {
                    let mut cell = Cell {
                        python: python.clone(),
                        torch: torch.clone(),
                        cuda: cuda.unwrap_or(CudaRelease::None),
                        impossible: None,
                    };
                    cell.impossible = cell.settle(package, pypi, cuda.is_none())?;
                    if !cells.contains(&cell) {
                        cells.push(cell);
                    }
                }
            }
        }
        Ok(cells)
    }

    /// A list that stays empty follows from the index: the newest torch, and that torch's CUDA.
    fn completed(
        &self,
        package: &Package,
        active: &dyn Fn() -> ActiveEnvironment,
        say: &mut dyn FnMut(String),
    ) -> Self {
        let (mut matrix, name) = (self.clone(), package.name());
        if !package.uses_torch && !std::mem::take(&mut matrix.torches).is_empty() {
            say(format!(
                "{name} does not build against torch, so --torch is not for it"
            ));
        }
        if !package.uses_cuda() && matrix.cudas.is_empty() {
            matrix.cudas.push(CudaRelease::None);
        }
        let lacks_torch = package.uses_torch && matrix.torches.is_empty();
        let lacks_cuda = matrix.cudas.is_empty() && matrix.torches.is_empty();
        if !(matrix.pythons.is_empty() || lacks_torch || lacks_cuda) {
            return matrix;
        }

        let (active, mut taken) = (active(), Vec::new());
        if matrix.pythons.is_empty() {
            taken.extend(active.python.as_ref().map(|it| format!("Python {it}")));
            matrix.pythons.push(active.python.unwrap_or_else(|| {
                say(format!(
                    "no Python from 3.9 on is active, so {name} gets {DEFAULT_PYTHON}"
                ));
                DEFAULT_PYTHON.parse().expect("it is a release")
            }));
        }
        if lacks_torch {
            match &active.torch {
                Some(torch) => taken.push(format!("torch {torch}")),
                None => say(format!(
                    "no torch is installed, so {name} gets the newest that fits"
                )),
            }
            matrix.torches.extend(active.torch);
        }
        let follows_newest_torch = package.uses_torch && matrix.torches.is_empty();
        if lacks_cuda && !follows_newest_torch {
            taken.extend(active.cuda.map(|it| format!("CUDA {it}")));
            matrix.cudas.extend(active.cuda.or_else(|| {
                (!package.uses_torch).then(|| {
                    say(format!(
                        "no CUDA is installed, so {name} gets {DEFAULT_CUDA}"
                    ));
                    DEFAULT_CUDA
                })
            }));
        }
        if !taken.is_empty() {
            say(format!(
                "{name} gets the active environment's {}",
                taken.join(", ")
            ));
        }
        matrix
    }
}

fn or_none<T: Clone>(items: &[T]) -> Vec<Option<T>> {
    let none = items.is_empty().then_some(None);
    items.iter().cloned().map(Some).chain(none).collect()
}

impl Cell {
    /// Fills in what follows from the index, and returns what rules the cell out.
    fn settle(
        &mut self,
        package: &Package,
        pypi: &PyPi,
        follows_torch: bool,
    ) -> Result<Option<String>, Error> {
        let (python, needed) = (self.interpreter(), &package.metadata.requires_python);
        if !python.meets(needed) {
            return Ok(Some(format!("{} needs Python {needed}", package.name())));
        }
        if !package.uses_torch {
            return Ok(None);
        }
        let wanted = self
            .torch
            .as_ref()
            .map_or("torch".to_owned(), |it| format!("torch=={it}.*"));
        let mut misfit = format!("the index has no build of `{wanted}` for {python}");
        for torch in pypi.releases(&requirement(&wanted, "--torch")?, &python)? {
            let torch = torch?;
            let own = cuda_of(&torch);
            match (self.cuda, own) {
                // As torch itself has it, a toolkit must be of its own major release.
                (CudaRelease::Toolkit(asked, _), CudaRelease::Toolkit(major, _))
                    if asked == major => {}
                (CudaRelease::None, _) => self.cuda = if follows_torch { own } else { self.cuda },
                _ => {
                    misfit = format!(
                        "the index's torch {} is built for CUDA {own}",
                        torch.version
                    );
                    continue;
                }
            }
            if self.torch.is_none() {
                let release: Vec<_> = torch.version.split('.').take(2).collect();
                self.torch = release.join(".").parse().ok();
            }
            return Ok(None);
        }
        Ok(Some(misfit))
    }

    pub(super) fn interpreter(&self) -> Interpreter {
        Interpreter::new(&self.python.to_string(), None).expect("a release names a Python")
    }

    /// Whether it is built with a CUDA toolkit.
    pub fn has_cuda(&self) -> bool {
        self.cuda != CudaRelease::None
    }
}

/// The end of its target's name, such as `py312-torch211-cu130`.
impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let torch = self.torch.as_ref().map(|it| format!("torch{it}"));
        let cuda = self.has_cuda().then(|| format!("cu{}", self.cuda));
        let parts = [Some(format!("py{}", self.python)), torch, cuda];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        f.write_str(&parts.join("-").replace('.', ""))
    }
}

/// The release of the CUDA runtime that a torch requires.
fn cuda_of(torch: &Metadata) -> CudaRelease {
    let runtime = r"^(?:cuda-toolkit|nvidia-cuda-runtime)[^=;]*== ?([0-9]+\.[0-9]+)";
    let runtime = Regex::new(runtime).expect("the pattern is valid");
    let mut requires = torch.requires.iter();
    let found = requires.find_map(|it| runtime.captures(it)?[1].parse().ok());
    found.unwrap_or(CudaRelease::None)
}
