//! What recompiles a unit of CUTLASS or of Composable Kernel, and what does not.

use crate::support::{Project, nonce, small_spec};

/// A unit of a real library, and the files of the root that its compiler reads.
struct RealUnit {
    /// The target's settings, which name its source in this repository's manifest.
    settings: &'static str,
    archive: &'static str,
    requires: &'static str,
    /// Fills the source folder, and leaves the unit in `$unit`.
    prepare: &'static str,
    /// With whole paths, as build systems give them.
    compile: &'static str,
    /// Parts of the compiler, which still work with zeros at their end.
    parts: &'static [&'static str],
}

const CUTLASS: RealUnit = RealUnit {
    settings: "sources.Source0 = 'cutlass-wheel'",
    archive: "nvidia_cutlass-3.6.0.0-py3-none-any.whl",
    requires: "gcc-c++ python3 cuda-nvcc-12-6 cuda-cudart-devel-12-6",
    prepare: "kernel=cutlass_tensorop_s16816gemm_f16_128x128_32x3_tn_align8
        unzip -q %{SOURCE0}
        python3 -m cutlass_library.generator --operations gemm --build-dir . --curr-build-dir . \
            --generator-target library --architectures 80 --kernels $kernel --cuda-version 12.6.0
        mv cutlass_library/source/{include,tools} .
        unit=unit.cu; cp generated/gemm/80/*/$kernel.cu $unit",
    compile: "/usr/local/cuda/bin/nvcc -arch=sm_80 -lineinfo --expt-relaxed-constexpr \
        -I$PWD/{include,tools/library/{include,src},tools/util/include} -c $PWD/unit.cu",
    parts: &[
        // It holds the device library, and reads no libdevice.10.bc.
        "/usr/local/cuda-12.6/nvvm/bin/cicc",
        "/usr/lib/x86_64-linux-gnu/libm.so.6",
    ],
};

const CK: RealUnit = RealUnit {
    settings: "sources.Source0 = 'ck-rocm57'\nbase = 'trixie'",
    archive: "ck.tar.gz",
    requires: "cmake gcc-c++ ninja-build rocm-hip-devel",
    prepare: "tar -xf %{SOURCE0} --strip-components=1
        sed '/#cmakedefine/d' include/ck/config.h.in >include/ck/config.h
        unit=unit.cpp
        cp library/src/*/gpu/max_pool_bwd/device_max_pool_bwd_f32_instance.cpp $unit
        cp library/src/*/gpu/max_pool_bwd/*.hpp .",
    compile: "hipcc --offload-arch=gfx1100 -x hip -I$PWD/{include,library/include} -c $PWD/unit.cpp",
    parts: &[
        "/usr/lib/llvm-17/bin/lld",
        "/usr/lib/x86_64-linux-gnu/libm.so.6",
        "/usr/lib/llvm-17/lib/clang/17/amdgcn/bitcode/ockl.bc",
    ],
};

/// A project that compiles one unit, in a root that also holds its package `extra`.
struct Trial<'a> {
    project: Project,
    unit: &'a RealUnit,
    name: String,
}

impl<'a> Trial<'a> {
    /// `mark` goes into the unit, so that no earlier run has compiled it.
    fn new(unit: &'a RealUnit, mark: &str) -> Self {
        let (project, name) = (Project::own(), format!("unit{}", nonce()));
        let manifest = project.read("specnix.toml");
        let sources = manifest
            .split("\n\n")
            .filter(|it| !it.contains("[targets."));
        let base = unit.settings.lines().nth(1).unwrap_or_default();
        let targets = format!(
            "\n[targets.{name}]\nspec = 'unit.spec'\n{}\n[targets.extra]\nspec = 'extra.spec'\n{base}",
            unit.settings
        );
        let tables = sources.collect::<Vec<_>>().join("\n\n");
        project.write("specnix.toml", tables + &targets);
        let preamble = format!(
            "Source0: {}\nBuildRequires: {} extra",
            unit.archive, unit.requires
        );
        let sections = format!(
            "%prep\n%setup -q -c -T\n{}\necho 'int mark{mark};' >>$unit\n\
             %build\n{} -std=c++17 -O3 -w\n",
            unit.prepare, unit.compile
        );
        let spec = small_spec(&name, &preamble, "touch built") + &sections;
        project.write("unit.spec", spec);
        let trial = Self {
            project,
            unit,
            name,
        };
        trial.put_in_root("/usr/include/unread.h", "echo old >$to");
        trial
    }

    /// Has `extra` hold one file, which `make` writes to `$to`.
    fn put_in_root(&self, path: &str, make: &str) {
        let preamble = format!(
            "BuildRequires: {}\n%global __os_install_post %{{nil}}\n%global debug_package %{{nil}}",
            self.unit.requires
        );
        let install = format!("to=%{{buildroot}}{path}; mkdir -p $(dirname $to)\n{make}");
        let spec = small_spec("extra", &preamble, &install) + path;
        self.project.write("extra.spec", spec);
    }

    /// The device compiles that were run, and those that were reused.
    fn build(&self) -> [u64; 2] {
        let report = self.project.build(&[&self.name]);
        ["run", "reused"].map(|count| report["device_compiles"][count].as_u64().unwrap())
    }
}

fn is_compiled_only_for_what_it_reads(unit: &RealUnit) {
    let mark = nonce();
    let trial = Trial::new(unit, &mark);
    assert_eq!(trial.build(), [1, 0]);
    for (spec, old, new) in [
        ("unit.spec", "BuildRequires:", "BuildRequires: fmt-devel"),
        ("extra.spec", "echo old", "echo new"),
        ("unit.spec", "Version: 1", "Version: 2"),
    ] {
        trial.project.edit(spec, old, new);
        assert_eq!(trial.build(), [0, 1], "{new}");
    }
    assert_eq!(Trial::new(unit, &mark).build(), [0, 1], "another project");

    let appended = |path, text| format!("cp {path} $to; chmod u+w $to; printf '{text}' >>$to");
    let (header, shadow) = ("/usr/include/stdlib.h", "/usr/local/include");
    let changed = |path, text| {
        (
            String::from(path),
            appended(path, text),
            format!("{path} changed"),
        )
    };
    let parts = unit.parts.iter().map(|&part| changed(part, r"\0\0\0\0"));
    let headers = [
        changed(header, "extern int added;"),
        (
            format!("{shadow}/stdlib.h"),
            appended(header, "extern int shadow;"),
            format!("{shadow} is new"),
        ),
    ];
    for (path, make, reason) in parts.chain(headers) {
        trial.put_in_root(&path, &make);
        assert_eq!(trial.build(), [1, 0], "{path}");
        let why = trial.project.run(&["why", &trial.name]).succeeded().stdout;
        assert!(why.contains(&reason), "{why}");
    }
}

#[test]
#[ignore = "compiles a GEMM five times: 2 minutes of CPU"]
fn of_cutlass() {
    is_compiled_only_for_what_it_reads(&CUTLASS);
}

#[test]
#[ignore = "compiles a unit of CK six times: 1 minute of CPU"]
fn of_composable_kernel() {
    is_compiled_only_for_what_it_reads(&CK);
}
