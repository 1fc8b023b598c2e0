//! The fat-binary reader and the check for real code, on what the pinned toolkits write.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use fs_err as fs;
use serde_json::Value;
use specnix_gpu::{Arch, ArchList, Compression, FatbinError, ImageKind, Toolchain};

use crate::support::case::Case;
use crate::support::{Project, Ran, repository};

const TOOLKITS: [&str; 2] = ["12.6", "12.9"];
/// Its samples are compressed together, and it has none of the old architectures.
const NEWEST: &str = "13.5";

const FILES: [&str; 8] = [
    "plain.o",
    "packed.o",
    "relocatable.o",
    "ptx.o",
    "empty.o",
    "all.a",
    "all.so",
    "program",
];

/// What `make-samples.sh` leaves for a toolkit.
fn samples(toolkit: &str) -> PathBuf {
    static BUILT: LazyLock<Value> = LazyLock::new(|| {
        Project::own().build(&[
            "test-gpu-samples-cu126",
            "test-gpu-samples-cu129",
            "test-gpu-samples-cu135",
        ])
    });
    let index = TOOLKITS.iter().position(|&it| it == toolkit).unwrap_or(2);
    Path::new(BUILT["targets"][index]["path"].as_str().unwrap()).join("share/samples")
}

pub(crate) fn read(toolkit: &str, file: &str) -> Vec<u8> {
    fs::read(samples(toolkit).join(file)).unwrap()
}

/// The files of a folder, by name.
fn folder(toolkit: &str, name: &str) -> Vec<(String, Vec<u8>)> {
    let entries = fs::read_dir(samples(toolkit).join(name)).unwrap();
    entries
        .map(Result::unwrap)
        .map(|entry| {
            let name = entry.file_name().into_string().unwrap();
            (name, fs::read(entry.path()).unwrap())
        })
        .collect()
}

/// Runs the plan's checker on one file that is expected to hold these architectures.
///
/// The error is its first complaint.
pub(crate) fn check_bytes(name: &str, bytes: &[u8], arches: &str) -> Result<(), String> {
    check_bytes_as(name, bytes, arches, "/*")
}

/// The same, where `glob` says what is expected to hold them.
pub(crate) fn check_bytes_as(
    name: &str,
    bytes: &[u8],
    arches: &str,
    glob: &str,
) -> Result<(), String> {
    static TOOLS: LazyLock<Ran> = LazyLock::new(|| {
        Ran::of(Command::new(repository("tests/tools/install.sh")).arg("zstd")).succeeded()
    });
    LazyLock::force(&TOOLS);
    let folder = Project::empty();
    folder.write(&format!("packages/one/{name}"), bytes);
    let arches = ArchList::from_items([arches]).unwrap();
    let arches: Vec<_> = arches.iter().map(Arch::to_string).collect();
    let processors =
        specnix_gpu::amd_processors().map(|(number, arch)| format!("{number} {arch} "));
    let program = repository("derivations/gpu/check");
    let mut perl = Command::new("perl");
    perl.arg("-I").arg(&program).arg(program.join("check.pl"));
    perl.args(["packages", &arches.join(" "), glob]);
    perl.env("PROCESSORS", processors.collect::<String>());
    let ran = Ran::of(perl.env("ASKED", "").current_dir(folder.dir()));
    if ran.code == Some(0) && ran.stderr.is_empty() {
        return Ok(());
    }
    assert!(ran.stderr.starts_with("error: "), "{}", ran.stderr);
    Err(ran.stderr.lines().next().unwrap()["error: ".len()..].to_owned())
}

fn check(toolkit: &str, file: &str, arches: &str) -> Result<(), String> {
    check_bytes(file, &read(toolkit, file), arches)
}

#[test]
fn every_image_has_the_name_and_the_bytes_that_cuobjdump_extracts() {
    // Both sides may end in padding.
    let unpadded = |bytes: &[u8]| {
        let end = bytes.iter().rposition(|&byte| byte != 0).unwrap();
        bytes[..=end].to_vec()
    };
    for toolkit in TOOLKITS.into_iter().chain([NEWEST]) {
        for file in FILES
            .into_iter()
            .chain((toolkit == NEWEST).then_some("blackwell.o"))
        {
            let mut theirs: Vec<_> = (folder(toolkit, &format!("{file}.dump")).iter())
                .map(|(name, bytes)| {
                    let arch_and_kind = &name[name.rfind("sm_").unwrap()..];
                    (arch_and_kind.to_owned(), unpadded(bytes))
                })
                .collect();
            let mut ours: Vec<_> = (specnix_gpu::list_images(&read(toolkit, file))
                .unwrap()
                .iter())
            .map(|image| {
                let name = format!("{}.{:?}", image.arch, image.kind).to_lowercase();
                // cuobjdump leaves a family's suffix out of a cubin's name.
                let name = name.replace("f.cubin", ".cubin");
                (name, unpadded(&image.contents().unwrap()))
            })
            .collect();
            theirs.sort();
            ours.sort();
            assert!(!ours.is_empty() && ours == theirs, "{toolkit} {file}");
        }
    }
}

#[test]
fn cubins_and_ptx_name_the_same_kernels_and_a_bare_cubin_states_its_arch() {
    for toolkit in TOOLKITS {
        for (file, count) in [("plain.o", 9), ("packed.o", 1)] {
            let file = read(toolkit, file);
            let mut names = BTreeSet::new();
            for image in specnix_gpu::list_images(&file).unwrap() {
                let contents = image.contents().unwrap();
                let kernels = specnix_gpu::kernels(image.kind, &contents).unwrap();
                assert_eq!(kernels.len(), count, "{} {}", image.arch, image.kind);
                names.extend(kernels.into_iter().map(|kernel| kernel.name));
                if image.kind == ImageKind::Cubin {
                    assert_eq!(
                        specnix_gpu::list_images(&contents).unwrap()[0].arch,
                        image.arch
                    );
                }
            }
            assert_eq!(names.len(), count);
        }
    }
}

/// Each is ptxas 13.0's cubin of a kernel that stores its argument. Their ELF flags are equal.
#[test]
fn a_cubin_of_cuda_13_is_told_from_that_of_the_plain_arch() {
    for arch in ["sm_90", "sm_90a"] {
        let file = repository(&format!("tests/data/gpu-code/cuda-13.0-{arch}.cubin"));
        let cubin = fs::read(file).unwrap();
        assert_eq!(check_bytes("cubin", &cubin, arch), Ok(()));
        assert_eq!(
            specnix_gpu::list_images(&cubin).unwrap()[0]
                .arch
                .to_string(),
            arch
        );
    }
}

#[test]
fn the_input_of_link_time_optimisation_is_not_taken_for_damage() {
    let case = Case::cuda("12.6");
    case.build(
        "for n in 1 2; do echo \"__global__ void k(int *p) { *p = $n; }\" >k.cu\n\
         /usr/local/cuda/bin/nvcc -fatbin -gencode arch=compute_80,code=lto_80 k.cu -o $out/$n; done",
    );
    let [one, two] = [1, 2].map(|n| {
        case.project
            .path(&format!("result/share/{}/{n}", case.name))
    });
    let report = specnix_diff::compare(&one, &two).unwrap();
    assert_eq!(report.causes(), [specnix_diff::Cause::Unknown].into());
    assert_eq!(
        report.findings[0].place.image.as_deref(),
        Some("intermediate code")
    );
}

#[test]
fn the_samples_hold_cubins_in_every_compression() {
    let mut seen = BTreeSet::new();
    for toolkit in TOOLKITS {
        let file = read(toolkit, "all.a");
        let images = specnix_gpu::list_images(&file).unwrap();
        let cubins = images.iter().filter(|it| it.kind == ImageKind::Cubin);
        seen.extend(cubins.map(|image| image.compression));
    }
    let all = [Compression::None, Compression::Lz4, Compression::Zstd];
    assert_eq!(seen, all.into());
}

#[test]
fn only_kernels_that_touch_global_memory_are_real_with_or_without_debug_info() {
    let arches = ["52", "61", "75", "86", "90"];
    let stubs = arches.map(|it| format!("sm_{it} (only stubs)")).join(", ");
    for toolkit in TOOLKITS {
        let kernels = [folder(toolkit, "kernels"), folder(toolkit, "debug")].concat();
        assert_eq!(kernels.len(), 9 + 10);
        for (name, fatbin) in kernels {
            let refusal = format!("/{name} has no real GPU code for {stubs}");
            let expected = name.starts_with("stub_").then_some(refusal);
            let found = check_bytes(&name, &fatbin, &arches.join(","));
            assert_eq!(found.err(), expected, "{toolkit}");
        }
    }
}

#[test]
fn real_code_is_found_in_every_kind_of_file() {
    for toolkit in TOOLKITS {
        for file in ["all.a", "all.so", "program"] {
            assert_eq!(check(toolkit, file, "52,80,90a"), Ok(()));
        }
        assert_eq!(check(toolkit, "relocatable.o", "90a"), Ok(()));
    }
}

#[test]
fn blackwells_forms_are_told_apart_in_images_that_are_compressed_together() {
    assert_eq!(check(NEWEST, "blackwell.o", "100f,100a,107,120"), Ok(()));
    let refusal = check(NEWEST, "blackwell.o", "120f").unwrap_err();
    assert!(
        refusal.ends_with("compiled for sm_100a, sm_100f, sm_107, sm_120"),
        "{refusal}"
    );
}

#[test]
fn each_missing_architecture_is_named_with_what_stands_in_its_place() {
    for toolkit in TOOLKITS {
        assert_eq!(
            check(toolkit, "all.a", "75,80,86,89,90").unwrap_err(),
            "/all.a has no real GPU code for sm_75 (only PTX or other intermediate code), \
             sm_86 (no kernel), sm_89 (nothing), sm_90 (only stubs); \
             it was compiled for sm_52, sm_80, sm_90a"
        );
    }
}

#[test]
fn a_check_that_could_say_nothing_is_an_error() {
    let object = read("12.6", "plain.o");
    for (bytes, arches, complaint) in [
        (&object[..], "", "but none was"),
        (&object, "gfx1100", "gfx1100 (nothing)"),
        (&object[..object.len() / 2], "80", "runs past the end"),
        (b"#!/bin/sh\n", "80", "it is not an ELF file"),
    ] {
        let said = check_bytes("file", bytes, arches).unwrap_err();
        assert!(said.contains(complaint), "{said}");
    }
}

pub(crate) fn read_all(file: &[u8]) -> Result<(), FatbinError> {
    for image in specnix_gpu::list_images(file)? {
        specnix_gpu::kernels(image.kind, &image.contents()?)?;
    }
    Ok(())
}

#[test]
fn damaged_files_give_errors_and_never_a_panic() {
    let mut random = fastrand::Rng::with_seed(4);
    for toolkit in TOOLKITS {
        for name in ["packed.o", "all.a", "kernels/stub_trap"] {
            let whole = read(toolkit, name);
            // Most bytes are payload, so half of the damage is aimed at the first headers.
            let magic = 0xba55_ed50_u32.to_le_bytes();
            let headers = whole.windows(4).position(|it| it == magic).unwrap();
            let mut refused = 0;
            for _ in 0..500 {
                let mut file = whole.clone();
                for _ in 0..random.usize(1..6) {
                    let place = if random.bool() {
                        headers + random.usize(..160)
                    } else {
                        random.usize(..file.len())
                    };
                    file[place] = [0, 0xff, random.u8(..)][random.usize(..3)];
                }
                if random.usize(..8) == 0 {
                    file.truncate(random.usize(..file.len()));
                }
                refused += usize::from(read_all(&file).is_err());
            }
            assert!((100..500).contains(&refused), "{name}: {refused}");
        }
    }
}

#[test]
fn the_toolchain_table_has_each_toolkits_own_limits() {
    for cuda in TOOLKITS.into_iter().chain([NEWEST]) {
        let text = |file| String::from_utf8(read(cuda, file)).unwrap();
        let fits = |gcc: u32, arch: Arch| {
            let toolchain = Toolchain {
                package: "samples",
                cuda,
                gcc: Some(&gcc.to_string()),
                glibc: None,
                arches: &arch.into(),
            };
            specnix_gpu::Toolchains::default().check_cuda(&toolchain) == Ok(vec![])
        };
        let newest_gcc = text("newest-gcc").trim().parse().unwrap();
        let theirs: ArchList = text("arches").parse().unwrap();
        assert!(!fits(newest_gcc + 1, theirs[0]));
        let ours = (10..200)
            .flat_map(|number| ["", "a", "f"].map(|suffix| format!("{number}{suffix}")))
            .map(|arch| arch.parse().unwrap())
            .filter(|&arch| fits(newest_gcc, arch));
        assert_eq!(ArchList::new(ours), Ok(theirs), "CUDA {cuda}");
    }
}
