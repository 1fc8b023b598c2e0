//! Made-up command lines: cached equals whole, two runs are equal, and what links with no wrapper
//! links with it. `SPECNIX_TEST_SEED` picks others, and `SPECNIX_TEST_SCALE` multiplies their count.

use fastrand::Rng;

use crate::support::case::Case;
use crate::support::{note, setting};

/// Ways to say one thing, each a command that prepares and a part of the command line. `$E` is the
/// element type, which is all that differs between a case's two units.
type Ways = &'static [(&'static str, &'static str)];

const ELEMENT: Ways = &[
    ("", "-DELEM=$E"),
    ("", "-D ELEM=$E"),
    ("echo \"#define ELEM $E\" >elem.h", "-include elem.h"),
    ("echo \"#define ELEM $E\" >$E.h", "-include $E.h"),
];
const TEXT: Ways = &[
    ("", r#"-DTEXT='"plain"'"#),
    ("", r#"-DTEXT='"two  words"'"#),
    ("", r#"-DTEXT="\"it's\"""#),
    ("", r#"-DTEXT='"$WORD"'"#),
    ("export WORD=$E", r#"-DTEXT='"${WORD}s"'"#),
    ("", r#"-DTEXT='"`echo $E`"'"#),
    ("", "-DTEXT=__FILE__"),
    ("", "-DTEXT=__TIMESTAMP__"),
    ("export SOURCE_DATE_EPOCH=${#E}00000", "-DTEXT=__DATE__"),
];
const HEADER: Ways = &[
    ("", "-Iinc"),
    ("", "-I 'inc dir'"),
    ("", "-isystem \"$PWD/inc\""),
    ("export CPATH=inc", ""),
];
const OUTPUT: Ways = &[("", "-o $E.o"), ("", "-o op.o"), ("", "")];

pub(crate) struct Compiler {
    command: &'static str,
    /// Beside the ways that every compiler has.
    element: Ways,
    header: Ways,
    /// Each is given or not, by chance. The second of a pair is for the link.
    options: Ways,
    takes_file: &'static str,
    link: &'static str,
}

pub(crate) const GCC: Compiler = Compiler {
    command: "g++ -fPIC -c",
    element: &[("", "-Wp,-DELEM=$E")],
    header: &[("export CPLUS_INCLUDE_PATH='inc dir'", "")],
    options: &[
        ("-O2", ""),
        ("-g", ""),
        ("-g3", ""),
        ("-gsplit-dwarf", ""),
        ("-flto", "-flto"),
        ("-flto=auto -ffat-lto-objects", ""),
        ("--coverage", "--coverage"),
        ("-MD -MP", ""),
        ("-frecord-gcc-switches", ""),
        ("-Wall -Wextra -Wpadded", ""),
    ],
    takes_file: "@options",
    link: "g++ -shared",
};
pub(crate) const NVCC: Compiler = Compiler {
    command: "nvcc -gencode arch=compute_80,code=sm_80 -Xcompiler -fPIC -x cu -c",
    element: &[
        ("", "-Xcompiler '-DELEM=$E'"),
        ("export NVCC_APPEND_FLAGS=-DELEM=$E", ""),
        ("export NVCC_PREPEND_FLAGS=\"-D ELEM=$E\"", ""),
    ],
    header: &[("", "-Xcompiler '-I$INC'")],
    options: &[
        ("-rdc=true", ""),
        ("-dc", ""),
        ("-g", ""),
        ("-G", ""),
        ("-lineinfo", ""),
        ("-Xcompiler -flto,-ffat-lto-objects", "-Xcompiler -fno-lto"),
        ("-gencode arch=compute_80,code=lto_80 -dc", ""),
        ("-gencode arch=compute_75,code=compute_75", ""),
        ("-MD", ""),
        ("-t 2", ""),
    ],
    takes_file: "--options-file options",
    link: "nvcc -arch=sm_80 -Xcompiler -fPIC -shared",
};
pub(crate) const HIPCC: Compiler = Compiler {
    command: "hipcc -nogpuinc --offload-arch=gfx1100 -fPIC -c",
    element: &[("export HIPCC_COMPILE_FLAGS_APPEND=-DELEM=$E", "")],
    header: &[("export CPLUS_INCLUDE_PATH='inc dir'", "")],
    options: &[
        ("-O1", ""),
        ("-g", ""),
        ("-g3 -grecord-command-line", ""),
        ("-fgpu-rdc", "-fgpu-rdc --hip-link"),
        ("-flto=thin", "-flto=thin -fuse-ld=lld"),
        ("--offload-arch=gfx90a:xnack+", ""),
        ("--offload-compress", ""),
        ("-MD", ""),
    ],
    takes_file: "@options",
    link: "clang++ --offload-arch=gfx1100 -shared",
};

fn make_up(compiler: &Compiler, number: u64, random: &mut Rng) -> String {
    let mut choose = |ways: &[Ways]| random.choice(ways.concat()).unwrap();
    let said = [
        choose(&[ELEMENT, compiler.element]),
        choose(&[HEADER, compiler.header]),
        choose(&[TEXT]),
        choose(&[OUTPUT]),
    ];
    let (mut prepare, mut words): (Vec<_>, Vec<_>) = said.into_iter().unzip();
    let options = compiler.options.iter().filter(|_| random.u8(..3) == 0);
    let (options, linking): (Vec<_>, Vec<_>) = options.copied().unzip();
    words.extend(options);
    random.shuffle(&mut words);

    let mut filed = words.split_off(words.len() - random.usize(..3));
    let mut written = "${word@Q}";
    // nvcc reads no shell's quotes in a file.
    if compiler.command.starts_with("nvcc") {
        words.extend(filed.extract_if(.., |it| it.contains(['\'', '"'])));
        written = "$word";
    }
    let write = format!(
        "for word in {}; do echo \"{written}\"; done >options",
        filed.join(" ")
    );
    if !filed.is_empty() {
        prepare.push(&write);
        words.push(compiler.takes_file);
    }
    prepare.retain(|it| !it.is_empty());
    prepare.push("true");
    let texts = [
        &format!("case{number}"),
        &prepare.join("; "),
        &format!("{} {} op.cpp", compiler.command, words.join(" ")),
        &format!("{} {}", compiler.link, linking.join(" ")),
    ];
    format!(
        "check {}\n",
        shlex::try_join(texts.map(String::as_str)).unwrap()
    )
}

/// The calls of `check`, and how many they are.
pub(crate) fn checks(compiler: &Compiler, count: u64) -> (String, u64) {
    let count = count * setting("SPECNIX_TEST_SCALE", 1);
    let mut random = Rng::with_seed(setting("SPECNIX_TEST_SEED", 14));
    let checks = (0..count).map(|it| make_up(compiler, it, &mut random));
    (checks.collect(), count)
}

fn holds_for(case: &Case, compiler: &Compiler, count: u64) {
    let (checks, count) = checks(compiler, count);
    let script = [include_str!("../data/compile/property.sh"), &checks].concat();
    let script = format!(
        "{}bash -s $out <<'SCRIPT'\n{script}SCRIPT\n",
        crate::hip::HEADER
    );
    case.build(&script.replace('%', "%%"));
    assert_eq!(case.result("breaches"), "");

    // Some commands are rightly refused or run whole, but most must put the rules to the test.
    let linked = case.result("linked").lines().count() as u64;
    let whole = case
        .misses()
        .iter()
        .filter(|it| it["whole"] == true)
        .count() as u64;
    let counts = format!(
        "{count} cases, {linked} linked, {whole} of {} compiles whole",
        4 * count
    );
    assert!(
        2 * linked > count && whole < 3 * count,
        "{counts}\n{}\n{}",
        case.result("refused"),
        case.why()
    );
    note(&counts);
}

#[test]
fn of_gcc() {
    holds_for(&Case::gcc(), &GCC, 20);
}

#[test]
fn of_nvcc() {
    holds_for(&Case::cuda("12.6"), &NVCC, 4);
}

#[test]
fn of_hipcc() {
    holds_for(&Case::hip("sid-rocm"), &HIPCC, 6);
}
