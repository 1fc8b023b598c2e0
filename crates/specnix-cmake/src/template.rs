//! Writes a folder's spec, and the manifest's tables for it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::{Captures, Regex};
use specnix_fetch::SourceFolder;
use specnix_gpu::{ArchList, Vendor};
use specnix_manifest::Target;
use toml::{Table, Value};

use super::arches::chosen_arches;
use super::outline::Outline;
use super::reader::Reader;
use super::requirements::{at_run_time, gpu_packages, other_packages, tools};
use super::{Error, LISTS_FILE, downloads};

/// The macro whose value `CMake` gets as further arguments.
pub(super) const OPTIONS_MACRO: &str = "cmake_options";

const TEMPLATE: &str = include_str!("../../../derivations/cmake/template.spec");
/// The release of CUDA where none is asked for. It has the most architectures: from 50 to 121.
pub const USUAL_CUDA: [u32; 3] = [12, 9, 0];

/// The spec of one folder.
#[derive(Debug)]
pub struct Generated {
    /// The name of its target and of its source's entry.
    pub name: String,
    /// Its text.
    pub spec: String,
    /// The architectures that it is built for. Without a GPU language there are none.
    pub arches: ArchList,
    /// The macros that its target defines.
    define: BTreeMap<String, String>,
    /// The manifest's entries for what `FetchContent` would clone.
    downloads: Vec<Table>,
}

impl Generated {
    /// Reads a folder, as `CMake` would with the options among these macros.
    pub fn of_folder(
        folder: &Path,
        arches: Option<&ArchList>,
        define: &BTreeMap<String, String>,
    ) -> Result<Self, Error> {
        let top = fs_err::canonicalize(folder)?;
        let no_lists = || Error::NoLists(top.display().to_string());
        let lists = top.join(LISTS_FILE);
        if !lists.is_file() {
            return Err(no_lists());
        }
        let sources = SourceFolder::of_project(&top, ".")?;
        let files = sources.paths();
        if !files.contains(&lists) {
            return Err(no_lists());
        }
        let text = define.get(OPTIONS_MACRO).map_or("", String::as_str);
        let words = shlex::split(text).ok_or_else(|| Error::Options(text.to_owned()))?;
        let outline = Reader::read(&top, files, &words)?;

        // The folder's name would differ between two clones.
        let name = Target::name_for(outline.name.as_deref().unwrap_or_default());
        let name = Some(name.trim_matches(['-', '_'])).filter(|it| !it.is_empty());
        let name = name.unwrap_or("project").to_owned();
        let read_with = |option: &str| {
            Reader::read(&top, files, &[&words[..], &[option.to_owned()]].concat()).ok()
        };
        let arches = chosen_arches(&name, &outline, arches, &read_with)?;
        Ok(Self {
            spec: spec(&name, &outline, arches.vendor(), files)?,
            define: define.clone(),
            downloads: downloads::parts(&outline),
            arches,
            name,
        })
    }

    /// The source's entry and the target, for a manifest in the folder itself.
    pub fn tables(&self, spec: &str) -> String {
        let (name, spec) = (&self.name, Value::from(spec));
        let mut origin = "path = \".\"".to_owned();
        if !self.downloads.is_empty() {
            let parts = self
                .downloads
                .iter()
                .map(|it| format!("    {},\n", Value::from(it.clone())));
            origin = format!(
                "parts = [\n    {{ {origin} }},\n{}]",
                parts.collect::<String>()
            );
        }
        let mut lines = vec![
            format!("\n[sources.{name}]\n{origin}\n"),
            format!("[targets.{name}]\nspec = {spec}\nsources = {{ Source0 = \"{name}\" }}"),
        ];
        if !self.arches.is_empty() {
            let arches = self.arches.to_string();
            let arches = Value::from(arches.split(", ").collect::<Vec<_>>());
            lines.push(format!("arches = {arches}\nforce-arches = true"));
        }
        if !self.define.is_empty() {
            lines.push(format!("define = {}", Value::from(self.define.clone())));
        }
        lines.join("\n") + "\n"
    }
}

fn spec(
    name: &str,
    outline: &Outline,
    vendor: Option<Vendor>,
    files: &BTreeSet<PathBuf>,
) -> Result<String, Error> {
    let gpu = gpu_packages(outline, vendor, files)?;
    let requires = tools(outline).into_iter().chain(gpu.iter().cloned());
    let mut lines: Vec<_> = requires
        .chain(other_packages(outline))
        .map(|it| format!("BuildRequires:  {it}"))
        .collect();
    let settings = match vendor {
        Some(Vendor::Nvidia) => {
            let libraries = gpu.iter().filter_map(|it| at_run_time(it));
            lines.extend(libraries.map(|it| format!("Requires:       {it}")));
            let [major, minor, _] = outline.oldest_cuda.max(USUAL_CUDA);
            format!(
                "%{{!?cuda_release:%global cuda_release {major}.{minor}}}\n\
                 %global cuda %{{gsub %{{cuda_release}} [.] -}}\n"
            )
        }
        // Without the language, HIP sources go to the C++ compiler.
        Some(Vendor::Amd) if !outline.languages.contains_key("HIP") => {
            "%global toolchain rocm\n".to_owned()
        }
        _ => String::new(),
    };
    let is_plain = |it: &&str| {
        super::condition::version(it).is_some()
            && it.chars().all(|c| c.is_ascii_digit() || c == '.')
    };
    let version = outline.version.as_deref().filter(is_plain).unwrap_or("0");
    let downloads = downloads::in_spec(outline);
    let slot = Regex::new("@([A-Z]+)@").expect("the pattern is valid");
    let value = |found: &Captures| match &found[1] {
        "FOLDERS" => downloads.options.clone(),
        "SOURCES" => downloads.tags.clone(),
        "UNPACK" => downloads.prep.clone(),
        "NAME" => name.to_owned(),
        "REQUIRES" => lines.join("\n"),
        "SETTINGS" => settings.clone(),
        _ => version.to_owned(),
    };
    Ok(slot.replace_all(TEMPLATE, value).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_WAYS: &str = "\u{feff}cmake_minimum_required(VERSION 3.18...4.1)\r
        set(NAME wave)\r
        PROJECT(${NAME} VERSION 2.1 LANGUAGES CXX)
        option(WITH_HIP \"\" OFF)
        list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR}/cmake)
        include(Gpu)
        if(WIN32)
          find_package(DirectX REQUIRED)
        elseif(EXISTS /opt)
          find_package(Rare REQUIRED)
        endif()
        foreach(part lib)
          add_subdirectory(${part})
        endforeach()";
    const GPU: &str = "macro(use language package)
          enable_language(${language})
          find_package(${package} REQUIRED)
        endmacro()
        if(WITH_HIP)
          use(HIP rocfft)
          return()
        endif()
        set(CMAKE_CUDA_ARCHITECTURES 70 75)
        use(CUDA CUDAToolkit)
        set(FFT CUDA::cufft_static)";
    const LIBRARY: &str = "find_package(ZLIB REQUIRED) # find_package(Commented)
        find_package(fmt REQUIRED)
        find_package(\"a\n%(b)\")
        target_link_libraries(a ${FFT})";

    fn generated(arches: Option<&str>, options: Option<&str>) -> Result<Generated, Error> {
        let folder = tempfile::tempdir().unwrap();
        for (path, text) in [
            (LISTS_FILE, TWO_WAYS),
            ("cmake/Gpu.cmake", GPU),
            ("lib/CMakeLists.txt", LIBRARY),
            ("lib/a.cu", "#include <curand_kernel.h>"),
            ("unused/CMakeLists.txt", "find_package(Unused REQUIRED)"),
        ] {
            specnix_base::draft::write_unsynced(&folder.path().join(path), text).unwrap();
        }
        let arches = arches.map(|it| it.parse().unwrap());
        let define = options.map(|it| (OPTIONS_MACRO.to_owned(), it.to_owned()));
        Generated::of_folder(
            folder.path(),
            arches.as_ref(),
            &define.into_iter().collect(),
        )
    }

    fn requirements(generated: &Generated) -> String {
        let lines = generated.spec.lines();
        let names = lines.filter_map(|it| it.strip_prefix("BuildRequires:  "));
        names.collect::<Vec<_>>().join(", ")
    }

    const OTHERS: &str =
        "(cmake(Rare) or rare-devel or make), (cmake(fmt) or fmt-devel), zlib-devel";

    #[test]
    fn the_spec_asks_for_what_the_branches_that_may_run_ask_for() {
        let cuda = generated(None, None).unwrap();
        assert_eq!(
            (&*cuda.name, &*cuda.arches.to_string()),
            ("wave", "sm_70, sm_75")
        );
        assert!(cuda.spec.contains("Version:        2.1\n"));
        let gpu = "cuda-cudart-devel-%{cuda}, cuda-nvcc-%{cuda}, libcufft-devel-%{cuda}, libcurand-devel-%{cuda}";
        assert_eq!(
            requirements(&cuda),
            format!("cmake, gcc-c++, {gpu}, {OTHERS}")
        );

        let hip = generated(Some("gfx942"), Some("-DWITH_HIP:BOOL=ON")).unwrap();
        let expected = format!("cmake, gcc-c++, rocfft-devel, rocm-hip-devel, {OTHERS}");
        assert_eq!(requirements(&hip), expected);
    }

    #[test]
    fn an_architecture_of_a_language_that_is_off_names_the_option() {
        let error = generated(Some("gfx942"), None).unwrap_err();
        let fix = miette::Diagnostic::help(&error).unwrap().to_string();
        assert!(fix.contains("-DWITH_HIP=ON"), "{fix}");
    }

    #[test]
    fn a_project_that_includes_itself_is_read_to_an_end() {
        let folder = tempfile::tempdir().unwrap();
        let text = "project(a CUDA)\nfunction(f)\nset(x ${x}${x}y)\nf()\nendfunction()\nf()\nadd_subdirectory(.)";
        fs_err::write(folder.path().join(LISTS_FILE), text).unwrap();
        assert_eq!(
            Generated::of_folder(folder.path(), None, &BTreeMap::new())
                .unwrap()
                .name,
            "a"
        );
    }
}
