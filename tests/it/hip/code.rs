//! The reader of bundles and code objects, against LLVM's tools.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use fs_err as fs;
use specnix_gpu::{Arch, ArchList, Compression, FatbinError, ImageKind, Toolchains};

use super::{HEADER, NEW, OLD};
use crate::gpu_code::{check_bytes, read_all};
use crate::support::case::Case;
use crate::support::{Project, small_spec};

const BASES: [&str; 2] = [OLD, NEW];
/// The objects that are linked into the archive and the library, in that order.
const UNITS: [&str; 4] = ["matrix", "copy", "trap", "data"];

fn processors() -> Vec<String> {
    let table = include_str!("../../../derivations/gpu/amd-processors.toml");
    let table: toml::Table = table.parse().unwrap();
    table.keys().cloned().collect()
}

/// A file that `make-samples.sh` leaves on a base.
fn sample(base: &str, file: &str) -> PathBuf {
    static BUILT: LazyLock<[PathBuf; 2]> = LazyLock::new(|| {
        let make = include_str!("../../data/hip-code/make-samples.sh").replace('%', "%%");
        let names = processors().join(" ");
        let install = format!("{HEADER}bash -s {names} <<'SCRIPT'\n{make}SCRIPT");
        let keep = "%global debug_package %{nil}\n%global __os_install_post %{nil}";
        BASES.map(|base| {
            let preamble = format!("{}\n{keep}", Case::hip(base).requires);
            let project = Project::new(&format!("[targets.it]\nspec = 'it.spec'\nbase = '{base}'"));
            project.write("it.spec", small_spec("samples", &preamble, &install));
            let built = project.build(&["it"]);
            Path::new(built["targets"][0]["path"].as_str().unwrap()).join("share/samples")
        })
    });
    BUILT[usize::from(base == NEW)].join(file)
}

fn read(base: &str, file: &str) -> Vec<u8> {
    fs::read(sample(base, file)).unwrap()
}

fn text(base: &str, file: &str) -> String {
    fs::read_to_string(sample(base, file)).unwrap()
}

#[test]
fn every_code_object_has_the_bytes_and_functions_that_llvm_finds() {
    for base in BASES {
        for file in ["all.a", "all.so"] {
            let bytes = read(base, file);
            let mut images = specnix_gpu::list_images(&bytes).unwrap();
            images.retain(|image| image.kind == ImageKind::CodeObject);
            for image in &images {
                let name = format!("{}.dump/{}", UNITS[image.unit], image.arch);
                let contents = image.contents().unwrap();
                assert!(*contents == read(base, &name), "{base} {file} {name}");
                let functions = specnix_gpu::kernels(image.kind, &contents)
                    .unwrap()
                    .into_iter();
                let functions = functions.map(|it| format!("{} {}\n", it.name, it.code.len()));
                let theirs = text(base, &format!("{name}.functions"));
                assert_eq!(functions.collect::<String>(), theirs, "{base} {name}");
                assert_eq!(
                    specnix_gpu::list_images(&contents).unwrap()[0].arch,
                    image.arch
                );
            }
            let dumps = UNITS.map(|unit| fs::read_dir(sample(base, &format!("{unit}.dump"))));
            let dumped = dumps.into_iter().flat_map(Result::unwrap).count();
            assert_eq!((images.len(), dumped), (6, 12));
        }
    }
}

#[test]
fn compressed_bundles_of_each_version_are_read_and_a_later_one_is_refused_by_number() {
    let expected = read(NEW, "copy.dump/gfx1100");
    let (second, mut third) = (read(NEW, "version-2.bundle"), read(NEW, "copy.bundle"));
    assert_eq!(
        (&second[..5], &third[..5]),
        (&b"CCOB\x02"[..], &b"CCOB\x03"[..])
    );
    // No clang here writes the first, which lacks the second's total size, or uses zlib.
    let plain = zstd::decode_all(&second[24..]).unwrap();
    let mut first = [b"CCOB\x01\0\0\0", &second[12..24]].concat();
    let mut packer = flate2::read::ZlibEncoder::new(&*plain, flate2::Compression::fast());
    packer.read_to_end(&mut first).unwrap();
    let section = [&first[..], &second, &third].join(&[0; 5][..]);
    let images = specnix_gpu::list_images(&section).unwrap();
    let found = images
        .iter()
        .filter(|it| *it.contents().unwrap() == expected);
    let found: Vec<_> = found.map(|it| (it.unit, it.compression)).collect();
    let (zlib, zstd) = (Compression::Zlib, Compression::Zstd);
    assert_eq!(found, [(0, zlib), (1, zstd), (2, zstd)]);

    third[4] = 4;
    let refused = specnix_gpu::list_images(&third);
    assert!(matches!(refused, Err(FatbinError::UnknownVersion(4))));
}

#[test]
fn an_entry_whose_name_has_no_target_id_is_known_by_its_code() {
    let mut bundle = read(OLD, "trap.bundle");
    let at = bundle.windows(7).position(|it| it == b"gfx1102").unwrap();
    bundle[at..at + 7].copy_from_slice(b"unknown");
    let images = specnix_gpu::list_images(&bundle).unwrap();
    let arches: Vec<_> = images.iter().map(|it| it.arch.to_string()).collect();
    assert_eq!(arches, ["gfx1102"]);
}

#[test]
fn only_kernels_that_touch_memory_are_real_in_every_instruction_set() {
    for base in BASES {
        let families = text(base, "families").trim().replace(' ', ",");
        let check = |file| check_bytes(file, &read(base, file), &families);
        assert_eq!(check("every.o"), Ok(()), "{base}");
        let said = check("none.o").unwrap_err();
        let stubs = said.matches("(only stubs)").count();
        assert_eq!(stubs, families.split(',').count(), "{base}: {said}");
    }
}

#[test]
fn each_missing_architecture_is_named_with_what_stands_in_its_place() {
    for base in BASES {
        assert_eq!(
            text(base, "matrix.dump/gfx1101.functions"),
            "_Z6matrixPi 4\n"
        );
        let arches = "gfx90a-xnack+;gfx90a:xnack-;;gfx1030;gfx1100;gfx1101;gfx1102;gfx1103";
        let refused = check_bytes("all.a", &read(base, "all.a"), arches);
        assert_eq!(
            refused.unwrap_err(),
            "/all.a has no real GPU code for gfx90a:xnack- (nothing), \
             gfx1030 (only PTX or other intermediate code), gfx1101 (only stubs), \
             gfx1102 (only stubs), gfx1103 (no kernel); \
             it was compiled for gfx906:sramecc+:xnack-, gfx90a:xnack+, gfx1100"
        );
    }
}

#[test]
fn the_tables_have_each_clangs_own_processors_features_and_numbers() {
    for (base, clang) in [(OLD, "17"), (NEW, "22")] {
        let theirs: ArchList = text(base, "taken").parse().unwrap();
        let takes = |&arch: &Arch| {
            Toolchains::default().check_hip("samples", clang, &arch.into()) == Ok(vec![])
        };
        let ours = (processors().into_iter())
            .flat_map(|name| ["", ":sramecc+", ":xnack+"].map(|end| format!("{name}{end}")))
            .map(|arch| arch.parse().unwrap());
        let ours: BTreeSet<_> = ours.filter(takes).collect();
        let theirs = theirs.iter().copied().collect();
        let differences: Vec<_> = ours.symmetric_difference(&theirs).collect();
        assert!(differences.is_empty(), "clang {clang}: {differences:?}");

        for entry in fs::read_dir(sample(base, "processors")).unwrap() {
            let entry = entry.unwrap();
            let bytes = fs::read(entry.path()).unwrap();
            let arch = specnix_gpu::list_images(&bytes).unwrap()[0].arch;
            assert_eq!(entry.file_name(), *arch.to_string());
        }
    }
}

#[test]
fn damaged_files_give_errors_and_never_a_panic() {
    let mut random = fastrand::Rng::with_seed(5);
    for name in [
        "matrix.bundle",
        "copy.bundle",
        "copy.dump/gfx1100",
        "relocatable.o",
        "all.a",
    ] {
        let whole = read(NEW, name);
        let mut refused = 0;
        for _ in 0..500 {
            let mut file = whole.clone();
            for _ in 0..random.usize(1..6) {
                // Headers are at the start, and an ELF file's tables at the end.
                let (start, end) = (random.usize(..200), file.len() - random.usize(1..1000));
                let place = [start, end, random.usize(..file.len())][random.usize(..3)];
                file[place] = [0, 0xff, random.u8(..)][random.usize(..3)];
            }
            if random.usize(..8) == 0 {
                file.truncate(random.usize(..file.len()));
            }
            refused += usize::from(read_all(&file).is_err());
        }
        assert!(refused >= 50, "{name}: {refused}");
    }
}
