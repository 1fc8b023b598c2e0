//! Sorts a compiler's command line by what it is for.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::depfile::DepfileStyle;

/// The kind of driver behind a wrapper.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Compiler {
    /// gcc or g++.
    Gcc,
    /// NVIDIA's driver.
    Nvcc,
    /// clang under any of its names, also when hipcc runs it.
    Clang,
}

/// What a command is for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It turns sources into objects, and may be cached.
    Compile,
    /// It compiles, but for this reason cannot be cached.
    Uncacheable(String),
    /// It links objects.
    Link,
    /// It is a build system's trial of the compiler, under a name that never comes again.
    Probe,
    /// It answers a question, or may be part of a pipeline, and so must never wait its turn.
    Filter,
}

/// What is known of a command line before it runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Command {
    /// What it is for.
    pub purpose: Purpose,
    /// The first source that it names.
    pub source: Option<String>,
    /// Every file that it names without an option.
    pub inputs: Vec<String>,
    /// The value of `-o`.
    pub output: Option<String>,
    /// Whether it compiles CUDA or HIP source for a GPU.
    pub has_device_code: bool,
    /// How nvcc is to write a depfile, if it writes one.
    pub depfile: DepfileStyle,
}

const SOURCE_EXTENSIONS: [&str; 13] = [
    "c", "cc", "cp", "cpp", "cxx", "c++", "C", "cu", "hip", "i", "ii", "s", "S",
];
const DEVICE_LANGUAGES: [&str; 3] = ["cu", "cuda", "hip"];
const HEADER_EXTENSIONS: [&str; 5] = ["h", "hh", "hpp", "hxx", "H"];
const PROBE_MARKS: [&str; 7] = [
    "CMakeFiles/CMakeScratch",
    "CMakeFiles/CMakeTmp",
    "/CompilerIdC",
    "/CompilerIdHIP",
    "conftest.",
    "meson-private",
    "__cmake_determine",
];
/// Options whose next argument is neither a source nor an option of the driver.
const TAKE_A_VALUE: [&str; 13] = [
    "-D",
    "-I",
    "-U",
    "-MF",
    "-MQ",
    "-include",
    "-isystem",
    "-iquote",
    "-mllvm",
    "-target",
    "--pre-include",
    "--dependency-output",
    "--include-path",
];
/// Arguments with which a command reads standard input, or only preprocesses.
const MAKE_A_FILTER: [&str; 8] = [
    "-",
    "/dev/stdin",
    "-E",
    "-M",
    "-MM",
    "--generate-dependencies",
    "--generate-nonsystem-dependencies",
    "--preprocess",
];
/// The names of options that print or keep temporary names, times or memory figures, or that have
/// clang's driver itself write a file.
const REPORT_ON_THE_RUN: [&str; 21] = [
    "###",
    "dryrun",
    "fdevice-time-trace",
    "fmem-report",
    "fmem-report-wpa",
    "fproc-stat-report",
    "ftime-report",
    "ftime-report-details",
    "ftime-report-json",
    "ftime-trace",
    "gen-cdb-fragment-path",
    "gen-reproducer",
    "keep",
    "keep-dir",
    "objdir-as-tempdir",
    "objtemp",
    "save-stats",
    "save-temps",
    "time",
    "v",
    "verbose",
];
/// clang's options with which a compile for a GPU has no step for the host.
const NOT_SPLIT: [&str; 2] = ["--cuda-device-only", "--offload-device-only"];

impl Command {
    /// Reads arguments whose response files have been expanded, for a compiler run in `cwd`.
    pub(crate) fn read(compiler: Compiler, args: &[String], cwd: &str) -> Self {
        let mut command = Self {
            purpose: Purpose::Link,
            source: None,
            inputs: Vec::new(),
            output: None,
            has_device_code: false,
            depfile: DepfileStyle::default(),
        };
        let (mut stops_at_object, mut filters, mut is_header) = (false, false, false);
        let mut obstacle = None;
        let (mut moves_output, mut writes_depfile) = (false, false);
        let nvcc = compiler == Compiler::Nvcc;
        let (mut host_only, mut not_split) = (compiler == Compiler::Gcc, None);

        let mut rest = args.iter();
        while let Some(arg) = rest.next() {
            let (flag, attached) = match arg.split_once('=') {
                Some((flag, value)) if nvcc && flag.starts_with('-') => (flag, Some(value)),
                _ => (arg.as_str(), None),
            };
            let mut value = || attached.or_else(|| rest.next().map(String::as_str));
            match flag {
                "-o" | "--output-file" => command.output = value().map(str::to_owned),
                "-x" | "--x" => {
                    let language = value().unwrap_or_default();
                    command.has_device_code |= DEVICE_LANGUAGES.contains(&language);
                    is_header |= language.ends_with("-header");
                }
                "-xhip" | "-xcuda" => command.has_device_code = true,
                "--cuda-host-only" | "--offload-host-only" => host_only = true,
                _ if NOT_SPLIT.contains(&flag) => not_split = Some(flag),
                "-MT" | "--dependency-target-name" => {
                    command.depfile.target = value().map(str::to_owned);
                }
                "-MD" | "--generate-dependencies-with-compile" => writes_depfile = true,
                "-MMD" | "--generate-nonsystem-dependencies-with-compile" => {
                    writes_depfile = true;
                    command.depfile.omit_system = true;
                }
                "-MP" | "--generate-dependency-targets" => command.depfile.phony = true,
                "-odir" | "--output-directory" if nvcc => moves_output = value().is_some(),
                "-c" | "--compile" | "-S" => stops_at_object = true,
                "-dc" | "--device-c" | "-dw" | "--device-w" if nvcc => stops_at_object = true,
                _ if MAKE_A_FILTER.contains(&flag) => filters = true,
                _ if reports_on_its_run(flag) => obstacle = obstacle.or(Some(arg)),
                _ if TAKE_A_VALUE.contains(&flag) || passes_options_on(flag) => drop(value()),
                _ if flag.starts_with('-') => {}
                _ => {
                    command.inputs.push(arg.clone());
                    let extension = Path::new(arg).extension().unwrap_or_default();
                    if SOURCE_EXTENSIONS.iter().any(|known| extension == *known) {
                        command.has_device_code |=
                            DEVICE_LANGUAGES.iter().any(|it| extension == *it);
                        command.source.get_or_insert_with(|| arg.clone());
                    }
                    is_header |= HEADER_EXTENSIONS.iter().any(|known| extension == *known);
                }
            }
        }
        command.has_device_code &= !host_only;
        // Given nothing but a header, a compiler precompiles it.
        stops_at_object |= is_header && command.inputs.len() == 1;

        let output = command.output.as_deref().unwrap_or_default();
        let is_probe = |text: &str| PROBE_MARKS.iter().any(|mark| text.contains(mark));
        let uncacheable = |reason: &str| Purpose::Uncacheable(reason.to_owned());
        command.purpose = if is_probe(cwd) || args.iter().any(|arg| is_probe(arg)) {
            Purpose::Probe
        } else if filters
            || command.inputs.is_empty()
            || output == "-"
            || output.starts_with("/dev/")
        {
            Purpose::Filter
        } else if !stops_at_object && command.source.is_none() && !command.has_device_code {
            Purpose::Link
        } else if !stops_at_object {
            uncacheable("it does not stop at an object file (-c)")
        } else if let Some(option) = obstacle {
            uncacheable(&format!("what `{option}` gives depends on the run"))
        } else if let Some(option) = not_split.filter(|_| command.has_device_code) {
            uncacheable(&format!("a compile with `{option}` is not split by arch"))
        } else if moves_output && writes_depfile {
            uncacheable("it combines a depfile with `-odir`")
        } else {
            Purpose::Compile
        };
        command
    }
}

/// As `-Xptxas` and `--compiler-options` do.
pub(super) fn passes_options_on(flag: &str) -> bool {
    let is_long = flag.starts_with("--") && flag.ends_with("-options");
    (flag.starts_with("-X") || is_long) && !flag.contains('=')
}

fn reports_on_its_run(flag: &str) -> bool {
    let name = flag.trim_start_matches('-').split('=').next();
    let is_listed = name.is_some_and(|name| REPORT_ON_THE_RUN.contains(&name));
    (flag.starts_with('-') && is_listed) || flag.starts_with("-MJ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        shlex::split(line).unwrap()
    }

    fn purpose(compiler: Compiler, line: &str) -> Purpose {
        Command::read(compiler, &words(line), "/build").purpose
    }

    #[test]
    fn commands_are_sorted_by_what_they_are_for() {
        use Compiler::{Clang, Gcc, Nvcc};
        for (compiler, line, expected) in [
            (Gcc, "-O2 -MD -MF a.d -c a.c -o a.o", Purpose::Compile),
            (Gcc, "a.o b.o -o a", Purpose::Link),
            (Gcc, "--version", Purpose::Filter),
            (Gcc, "-c -x c - -o a.o", Purpose::Filter),
            (Gcc, "-E a.c", Purpose::Filter),
            (Gcc, "-c conftest.c", Purpose::Probe),
            (Nvcc, "-Xptxas -v -dc a.cu", Purpose::Compile),
            (Clang, "-fgpu-rdc -c k.hip", Purpose::Compile),
            (Clang, "--hip-link -fgpu-rdc k.o -o k", Purpose::Link),
            (Nvcc, "-dlink a.o -o link.o", Purpose::Link),
            (Nvcc, "--generate-dependencies a.cu", Purpose::Filter),
            (Nvcc, "-keep-device-functions -c a.cu", Purpose::Compile),
            (Nvcc, "-dlto -gen-opt-lto -dc a.cu", Purpose::Compile),
            (Gcc, "common.h -o common.h.gch", Purpose::Compile),
            (Gcc, "-x c++-header common -o common.gch", Purpose::Compile),
        ] {
            assert_eq!(purpose(compiler, line), expected, "{line}");
        }
        for (compiler, line) in [
            (Gcc, "a.c -o a"),
            (Nvcc, "-fdevice-time-trace t -c a.cu"),
            (Gcc, "-time=t -c a.c"),
            (Clang, "--offload-device-only -x hip -c k.cpp"),
            (Clang, "-MJ a.json -c a.c"),
            (Nvcc, "--keep-dir=x -c a.cu"),
        ] {
            let purpose = purpose(compiler, line);
            assert!(matches!(purpose, Purpose::Uncacheable(_)), "{line}");
        }
    }

    #[test]
    fn the_source_is_told_from_the_values_of_options() {
        let line = "-include pre.c -MT t.o -MMD -x cu -c dir/k.cpp -o=k.o";
        let command = Command::read(Compiler::Nvcc, &words(line), "/build");
        assert_eq!(command.source.as_deref(), Some("dir/k.cpp"));
        assert_eq!(command.output.as_deref(), Some("k.o"));
        assert_eq!(command.depfile.target.as_deref(), Some("t.o"));
        assert!(command.has_device_code && command.depfile.omit_system);
    }
}
