//! Why a folder gives no spec.

use specnix_gpu::ArchList;

/// A folder that cannot be built as asked.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    /// It is no `CMake` project.
    #[error("there is no CMakeLists.txt in {0}, or git ignores it")]
    #[diagnostic(help("name the folder that has one, a FILE.spec, or a target of `specnix list`"))]
    NoLists(String),
    /// Its top file is not in `CMake`'s language.
    #[error("{file}:{line}: {problem}")]
    #[diagnostic(help("fix that line; CMake would stop there too"))]
    Syntax {
        /// The file.
        file: String,
        /// The line on which the command starts.
        line: usize,
        /// What is wrong.
        problem: &'static str,
    },
    /// The options have a quote that does not end.
    #[error("cmake_options has a quote that does not end: {0}")]
    #[diagnostic(help("write them as for a shell, as in --define 'cmake_options -DWITH_CUDA=ON'"))]
    Options(String),
    /// Architectures were asked for that it has no compiler for.
    #[error("{name} cannot be built for {arches}: as it is set up, it does not use {language}")]
    #[diagnostic(help("{fix}"))]
    NoSuchLanguage {
        /// The project.
        name: String,
        /// What was asked for.
        arches: ArchList,
        /// `CUDA` or `HIP`.
        language: &'static str,
        /// What to do.
        fix: String,
    },
    /// A file cannot be read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
