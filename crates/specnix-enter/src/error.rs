//! Why a root could not be entered, or a source tree not be written or read.

use std::io;
use std::path::PathBuf;

use miette::Diagnostic;

/// A request of `run`, `shell`, `prep` or `--source` that cannot be met.
#[derive(Debug, thiserror::Error, Diagnostic)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error("`{target}` has {}, so the command must be named", described(programs))]
    #[diagnostic(help("write it after the target: specnix run {target} COMMAND"))]
    NoCommand {
        target: String,
        programs: Vec<String>,
    },
    #[error("{} cannot be shared: it would hide the root's own files", .0.display())]
    #[diagnostic(help("share a folder below it"))]
    HidesRoot(PathBuf),
    #[error("`--arch native` finds no GPU on this machine")]
    #[diagnostic(help(
        "name the architecture, as in `--arch 90` or `--arch gfx1100`. To be found, an NVIDIA GPU \
         needs `nvidia-smi` on PATH, and an AMD one the amdgpu driver"
    ))]
    NoGpu,
    #[error("`--arch native` cannot ask for the GPU: nvidia-smi says `{0}`")]
    #[diagnostic(help("fix the driver, or name the architecture, as in `--arch 90`"))]
    NoAnswer(String),
    #[error("{} is not empty", .0.display())]
    #[diagnostic(help("name a new folder with `-o DIR`; nothing is written over"))]
    NotEmpty(PathBuf),
    #[error("%prep leaves its sources in {0}, which is not a folder below /build")]
    #[diagnostic(help("give %setup a relative folder with -n"))]
    SourcesElsewhere(String),
    #[error("`--source` names {}, which is not a folder with files in it", .0.display())]
    #[diagnostic(help("make a working copy with `specnix prep TARGET -o DIR`"))]
    NoWorkingCopy(PathBuf),
    #[error("could not run git")]
    #[diagnostic(help("install git, which writes the tree's history"))]
    NoGit(#[source] io::Error),
    #[error("git failed in {}: {message}", folder.display())]
    Git { folder: PathBuf, message: String },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] specnix_store::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn described(programs: &[String]) -> String {
    match programs {
        [] => "no program".to_owned(),
        _ => format!("the programs {}", programs.join(", ")),
    }
}
