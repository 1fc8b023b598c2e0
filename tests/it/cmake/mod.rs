//! `CMake` folders with no spec, and `%cmake` in written ones.

mod folders;
mod hints;
mod with_nix;

use crate::support::{Project, shell};

/// The example as a git repository, with this repository's pins.
fn example() -> Project {
    let project = Project::empty();
    project.copy("examples/cmake-cuda", ".");
    project.copy("specnix.lock", "specnix.lock");
    shell(&project, "git init -q");
    project
}

/// A folder with this `CMakeLists.txt`, and this repository's pins.
fn folder(lists: &str) -> Project {
    let project = Project::locked();
    project.write(
        "CMakeLists.txt",
        format!("cmake_minimum_required(VERSION 3.21)\n{lists}\n"),
    );
    project
}
