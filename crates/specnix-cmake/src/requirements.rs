//! The `BuildRequires` for what a project asks for.

use std::collections::BTreeSet;
use std::path::PathBuf;

use specnix_gpu::Vendor;

use super::outline::Outline;
use super::packages::{TABLE, of_module};
use super::{Error, FileKind, KnownPackage};

/// That of the oldest base.
const BASES_CMAKE: [u32; 3] = [3, 25, 1];
const SOURCE_ENDINGS: [&str; 10] = [
    "c", "cc", "cpp", "cu", "cuh", "cxx", "h", "hip", "hpp", "inl",
];

/// `CMake` and the compilers for the CPU.
pub(super) fn tools(outline: &Outline) -> Vec<String> {
    let cmake = match outline.oldest_cmake {
        oldest if oldest <= BASES_CMAKE => "cmake".to_owned(),
        // CMake 4 refuses the old projects that this one may hold a copy of.
        [3, ..] => "cpython(3.12) pypi(cmake==3.31.*) make".to_owned(),
        [major, minor, patch] => format!("cpython(3.12) pypi(cmake>={major}.{minor}.{patch}) make"),
    };
    let mut tools = vec![cmake, "gcc-c++".to_owned()];
    if outline.languages.contains_key("Fortran") {
        tools.push("gcc-gfortran".to_owned());
    }
    tools
}

/// The vendor's compiler, and those of its libraries that the project names.
pub(super) fn gpu_packages(
    outline: &Outline,
    vendor: Option<Vendor>,
    files: &BTreeSet<PathBuf>,
) -> Result<BTreeSet<String>, Error> {
    let compiler: &[&str] = match vendor {
        Some(Vendor::Nvidia) => &["cuda-nvcc-%{cuda}", "cuda-cudart-devel-%{cuda}"],
        Some(Vendor::Amd) => &["rocm-hip-devel"],
        None => return Ok(BTreeSet::new()),
    };
    let headers = included_headers(files)?;
    let is_named = |package: &&KnownPackage| {
        let (mut libraries, mut found) = (outline.library_words.iter(), outline.packages.keys());
        libraries.any(|it| package.has(FileKind::Library, it))
            || found.any(|it| package.has(FileKind::CmakePackage, it))
            || (package.needs_no_link && headers.iter().any(|it| package.has(FileKind::Header, it)))
    };
    let named = TABLE
        .package
        .iter()
        .filter(|it| it.vendor == vendor)
        .filter(is_named);
    // A library does not build on its own last release.
    let itself = format!(
        "{}-devel",
        outline.name.as_deref().unwrap_or_default().to_lowercase()
    );
    let named = named
        .map(|it| it.requirement("%{cuda}"))
        .filter(|it| *it != itself);
    Ok(named
        .chain(compiler.iter().map(|it| (*it).to_owned()))
        .collect())
}

fn included_headers(files: &BTreeSet<PathBuf>) -> Result<BTreeSet<String>, Error> {
    let include = regex::bytes::Regex::new(r#"(?-u)#[ \t]*include[ \t]*[<"]([\w/.]+)"#);
    let (include, mut headers) = (include.expect("the pattern is valid"), BTreeSet::new());
    let is_source = |path: &&PathBuf| {
        let ending = path.extension().unwrap_or_default();
        SOURCE_ENDINGS.iter().any(|it| ending == *it) && !path.is_symlink() && path.is_file()
    };
    for file in files.iter().filter(is_source) {
        let bytes = fs_err::read(file)?;
        let found = include.captures_iter(&bytes);
        headers.extend(found.map(|it| String::from_utf8_lossy(&it[1]).into_owned()));
    }
    Ok(headers)
}

/// What a project can do without ends in `or make`, which every root has: so it is taken if it exists.
pub(super) fn other_packages(outline: &Outline) -> BTreeSet<String> {
    let mut requirements = BTreeSet::new();
    let mut add = |names: String, is_needed: bool| {
        requirements.insert(match (is_needed, names.contains(' ')) {
            (false, _) => format!("({names} or make)"),
            (true, true) => format!("({names})"),
            (true, false) => names,
        })
    };
    for (name, &is_needed) in &outline.packages {
        let known = KnownPackage::with(FileKind::CmakePackage, name);
        if let Some(names) = of_module(name) {
            for name in names.split_whitespace() {
                add(name.to_owned(), true);
            }
        } else if known.is_none_or(|it| it.vendor.is_none()) {
            add(
                format!("cmake({name}) or {}-devel", name.to_lowercase()),
                is_needed,
            );
        }
    }
    for package in &outline.imports {
        add(format!("python3dist({package})"), false);
    }
    for component in &outline.boost_components {
        add(format!("boost-{component}-devel"), false);
    }
    for (module, &is_needed) in &outline.modules {
        add(format!("pkgconfig({module})"), is_needed);
    }
    requirements
}

/// The package that has the shared libraries of one of NVIDIA's, unless the driver has them.
pub(super) fn at_run_time(package: &str) -> Option<String> {
    match package.strip_suffix("-%{cuda}") {
        Some("cuda-nvcc" | "cuda-nvml-devel" | "cuda-profiler-api") => None,
        None if package.ends_with("-devel") => Some(package.to_owned()),
        _ => Some(package.replace("-devel", "")),
    }
}
