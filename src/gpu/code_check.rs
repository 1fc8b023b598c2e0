//! The output check "real code for every architecture asked for".

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use miette::Diagnostic;

use super::arch_list::join;
use super::listing::visit_images;
use super::{Arch, ArchList, FatbinError, MachineCode, Vendor};

/// A file that should hold GPU code and cannot be shown to.
#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum CodeError {
    /// Some architectures have no working machine code.
    #[error("{file} has no real GPU code for {}", describe(gaps))]
    #[diagnostic(code(specnix::gpu::missing_code), help("{}", cures(gaps, held)))]
    Missing {
        /// The file's name.
        file: String,
        /// Each such architecture, and what stands in the code's place.
        gaps: Vec<(Arch, Gap)>,
        /// The other architectures that the file has machine code for.
        held: Vec<Arch>,
    },
    /// The file is no binary, or is damaged.
    #[error("cannot read the GPU code in {file}")]
    #[diagnostic(
        code(specnix::gpu::unreadable),
        help("`expect.gpu-code` should name only objects, archives, libraries and programs")
    )]
    Unreadable {
        /// The file's name.
        file: String,
        /// What is wrong with it.
        source: FatbinError,
    },
    /// With an empty list the check could not fail.
    #[error("{0} must hold code for each architecture asked for, but none was")]
    #[diagnostic(
        code(specnix::gpu::no_arches),
        help("set `arches` in the target, or pass `--arch`")
    )]
    NoArches(String),
    /// Never returned.
    #[deprecated(note = "AMD's code is checked too, and a lack of it is `Missing`")]
    #[error("cannot check {0} for AMD code: only CUDA fat binaries can be read")]
    #[diagnostic(
        code(specnix::gpu::unreadable),
        help("leave `expect.gpu-code` out of this target")
    )]
    NotCuda(String),
}

/// What a file has for an architecture in place of real code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    /// No image at all.
    Absent,
    /// PTX or another intermediate form, and no machine code.
    NotCompiled,
    /// Machine code without a function.
    NoKernels,
    /// Functions that never touch global memory.
    Stubs,
}

/// Checks that a file has working machine code for each of these architectures.
///
/// `file` is used only in the error. Code that a GPU could merely fall back on does not count:
/// neither PTX, nor `sm_80` for `sm_86`, nor `sm_90` for `sm_90a`, nor `gfx90a` for
/// `gfx90a:xnack+`.
pub fn check_code(file: &str, bytes: &[u8], arches: &ArchList) -> Result<(), CodeError> {
    if arches.is_empty() {
        return Err(CodeError::NoArches(file.to_owned()));
    }
    let mut gaps: BTreeMap<_, _> = arches.iter().map(|&arch| (arch, Gap::Absent)).collect();
    let mut held = BTreeSet::new();
    let visited = visit_images(bytes, &mut |image| {
        let is_compiled = image.kind.is_machine_code();
        held.extend((is_compiled && !arches.contains(&image.arch)).then_some(image.arch));
        // Once an architecture has real code, its other images are not looked into.
        if let Some(gap) = gaps.remove(&image.arch) {
            let found = match image.machine_code()? {
                MachineCode::Real => return Ok(()),
                MachineCode::Stub => Gap::Stubs,
                MachineCode::Empty if is_compiled => Gap::NoKernels,
                MachineCode::Empty => Gap::NotCompiled,
            };
            gaps.insert(image.arch, gap.max(found));
        }
        Ok(())
    });
    let file = file.to_owned();
    match visited {
        Err(source) => Err(CodeError::Unreadable { file, source }),
        Ok(()) if gaps.is_empty() => Ok(()),
        Ok(()) => Err(CodeError::Missing {
            file,
            gaps: gaps.into_iter().collect(),
            held: held.into_iter().collect(),
        }),
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Absent => "nothing",
            Self::NotCompiled => "only PTX or other intermediate code",
            Self::NoKernels => "no kernel",
            Self::Stubs => "only stubs",
        })
    }
}

impl Gap {
    fn cure(self, vendor: Vendor) -> &'static str {
        match (self, vendor) {
            (Self::Absent, Vendor::Nvidia) => {
                "make the spec pass the list of architectures on to nvcc"
            }
            (Self::Absent, Vendor::Amd) => {
                "make the spec pass the list of architectures on, as `--offload-arch` or `GPU_TARGETS`"
            }
            (Self::NotCompiled, Vendor::Nvidia) => {
                "ask nvcc for `code=sm_NN` (in CMake, `NN` or `NN-real`)"
            }
            (Self::NotCompiled, Vendor::Amd) => {
                "`-fgpu-rdc` leaves bitcode in objects: name the linked library or program"
            }
            (Self::NoKernels, _) => "select a kernel for each architecture, or name another file",
            (Self::Stubs, Vendor::Nvidia) => {
                "these kernels are compiled out for that architecture: build for one that they \
                 support (Hopper's need `90a`, not `90`)"
            }
            (Self::Stubs, Vendor::Amd) => {
                "these kernels are compiled out for that architecture: build for one that they \
                 support (XDL kernels need gfx9, and WMMA kernels gfx11 or later)"
            }
        }
    }
}

fn describe(gaps: &[(Arch, Gap)]) -> String {
    let each: Vec<_> = (gaps.iter())
        .map(|(arch, gap)| format!("{arch} ({gap})"))
        .collect();
    each.join(", ")
}

fn cures(gaps: &[(Arch, Gap)], held: &[Arch]) -> String {
    let mut kinds: Vec<_> = gaps
        .iter()
        .map(|&(arch, gap)| (gap, arch.vendor()))
        .collect();
    kinds.sort();
    kinds.dedup();
    let mut lines: Vec<_> = kinds
        .iter()
        .map(|&(gap, vendor)| gap.cure(vendor).to_owned())
        .collect();
    if !held.is_empty() {
        lines.push(format!("the file was compiled for {}", join(held, ", ")));
    }
    lines.join("\n")
}
