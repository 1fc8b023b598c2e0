//! Checks a unit's GPU compiler against its root and its architectures.

use miette::{Diagnostic, LabeledSpan, Report, Result, miette};
use specnix_gpu::{ArchList, Mismatch, Toolchain, ToolchainError, Toolchains};
use specnix_resolve::Environment;

use super::TargetSpec;

/// Words by which a requirement is known to bring in the GPU compiler, the surest first.
const COMPILER_WORDS: [&str; 5] = ["nvcc", "hipcc", "cuda", "rocm-hip", "rocm"];

const OLD_LLVM: &str = "15";
const OLD_ROCM: &str = "bookworm's ROCm 5.2 knows no recent GPU, and has no HIP language for \
                        CMake: set `base = \"trixie\"` in the target";

/// A list in which `all` or `all-major` stands for what it does in this root.
pub fn expanded(table: &Toolchains, list: ArchList, environment: &Environment) -> ArchList {
    let toolkit = environment.toolkits.first();
    list.expanded(toolkit.map_or(&[], |it| table.arches_of(&it.version)))
}

/// Returns the architectures that the spec is built for, and what the user should know.
pub fn check_toolchain(
    table: &Toolchains,
    source: &TargetSpec,
    environment: &Environment,
) -> Result<(ArchList, Vec<String>)> {
    // Only here must the spec's own list parse: other specs use these macros in other ways.
    let matters = !environment.toolkits.is_empty()
        || !source.target.expect.gpu_code.is_empty()
        || source.takes_arches();
    let llvm = environment.rocm().map(|it| it.llvm);
    let llvm = llvm.or(environment.has_old_rocm().then_some(OLD_LLVM));
    let mut warnings = Vec::new();
    let arches = match source.arches() {
        arches if matters => arches?,
        _ if llvm.is_none() => ArchList::default(),
        // As where the list is a shell variable that `module load` sets.
        arches => arches.unwrap_or_else(|error| {
            warnings.push(format!("the spec's architectures are not checked: {error}"));
            ArchList::default()
        }),
    };

    let arches = expanded(table, arches, environment);

    let package = &source.spec.name;
    let cuda = environment.toolkits.iter().map(|toolkit| {
        table.check_cuda(&Toolchain {
            package,
            cuda: &toolkit.version,
            gcc: environment.cuda_host_compiler_version(),
            glibc: environment.libc_version(),
            arches: &arches,
        })
    });
    // Beside a CUDA toolkit, HIP is only a set of headers over it.
    let llvm = llvm.filter(|_| environment.toolkits.is_empty());
    let hip = llvm.map(|llvm| table.check_hip(package, llvm, &arches));
    warnings.extend((llvm == Some(OLD_LLVM)).then(|| OLD_ROCM.to_owned()));
    for found in cuda.chain(hip) {
        let found = found.map_err(|error| at_its_line(source, error))?;
        warnings.extend(found.iter().map(|warning| match warning.help() {
            Some(fix) => format!("{warning}: {fix}"),
            None => warning.to_string(),
        }));
    }
    Ok((arches, warnings))
}

/// Points at the spec's own list if that is at fault, and else at its request for the compiler.
fn at_its_line(source: &TargetSpec, error: ToolchainError) -> Report {
    let refused = error.mismatches.iter().find_map(|it| match it {
        Mismatch::Arches(arches) => arches.first(),
        Mismatch::Feature(arch) | Mismatch::Overlap(_, arch) => Some(arch),
        Mismatch::Gcc { .. } | Mismatch::Glibc { .. } => None,
    });
    let of_list = || {
        let refused = refused.filter(|_| !source.takes_arches())?.plain();
        Some((list_line(&source.text()?, &refused)?, "the list is here"))
    };
    let of_compiler = || {
        let asked = || source.spec.build_requires.iter();
        let mut words = COMPILER_WORDS.iter();
        let requirement = words.find_map(|word| asked().find(|it| it.text.contains(word)))?;
        Some((requirement.line, "this asks for that compiler"))
    };
    let place = of_list().or_else(of_compiler);
    match place.and_then(|(number, label)| Some((source.line(number)?, label))) {
        Some(((spec, line), label)) => miette!(
            code = "specnix::gpu::toolchain",
            labels = vec![LabeledSpan::at(line, label)],
            help = error.help().map(|it| it.to_string()).unwrap_or_default(),
            "{error}"
        )
        .with_source_code(spec),
        None => error.into(),
    }
}

/// The number of the first line that names a list macro, or of the first such that has this arch.
fn list_line(text: &str, arch: &str) -> Option<usize> {
    let names_a_list = |line: &str| {
        !line.trim_start().starts_with('#')
            && specnix_gpu::list_macro_names().any(|it| line.contains(it))
    };
    let lines = (1..).zip(text.lines());
    let lists = lines.filter(|(_, line)| names_a_list(line));
    let (number, _) = lists.min_by_key(|(_, line)| !line.contains(arch))?;
    Some(number)
}
