//! Splits the step in which clang's new driver makes the machine code of all arches.
//!
//! The packager and the linker wrapper run once for each arch, which gives a bundle with one code
//! object. A last step bundles those as the wrapper would have.

use super::Stage;
use super::clang_plan::join;
use super::plan::value_of;

/// How the wrapper's options begin that bear on one arch's code alone, or on nothing.
const OF_EACH_ARCH: [&str; 8] = [
    "--device-compiler=",
    "--device-linker=",
    "--emit-fatbin-only",
    "--host-triple=",
    "--linker-path=",
    "--offload-opt=",
    "--should-extract=",
    "--wrapper-jobs=",
];

/// The arguments are the bundler, and then the bundles. The entries' names depend on the release.
const REBUNDLE: &str = r#"bundler=$1 host= targets= inputs=; shift
for bundle; do for entry in $("$bundler" -list -type=o "-input=$bundle"); do case $entry in
host-*) host=$entry ;;
*) "$bundler" -unbundle -type=o "-targets=$entry" "-input=$bundle" "-output=$bundle.co" || exit
targets=$targets,$entry inputs="$inputs -input=$bundle.co" ;;
esac; done; done
exec "$bundler" -type=o -bundle-align=4096 "-targets=$host$targets" -input=/dev/null $inputs"#;

/// Each step's part, its shell script and its temporary files, unless an option is unknown.
pub(super) fn by_arch(
    packager: &[String],
    wrapper: &[String],
) -> Option<Vec<(Stage, String, Vec<String>)>> {
    let (package, output) = (value_of(packager, "-o")?, value_of(wrapper, "-o")?);
    let bundler = value_of(wrapper, "--linker-path")?.to_owned();
    let (mut shared, mut compression) = (vec![wrapper[0].clone()], Vec::new());
    for word in wrapper[1..]
        .iter()
        .filter(|it| !["-o", package, output].contains(&it.as_str()))
    {
        if word.starts_with("--compress") {
            compression.push(word[1..].to_owned());
        } else if !OF_EACH_ARCH.iter().any(|start| word.starts_with(start)) {
            return None;
        } else if !word.starts_with("--should-extract=") {
            shared.push(word.clone());
        }
    }

    let (mut steps, mut singles) = (Vec::new(), Vec::new());
    for image in packager[1..]
        .iter()
        .filter(|it| !["-o", package].contains(&it.as_str()))
    {
        let field = |name| {
            image
                .strip_prefix("--image=")?
                .split(',')
                .find_map(|it| it.strip_prefix(name))
        };
        let (code, arch): (&str, &str) = (field("file=")?, field("arch=")?);
        let [packed, bundle] = ["out", "hipfb"].map(|ending| format!("{code}.{ending}"));
        let pack = [&packager[0], "-o", &packed, image].map(str::to_owned);
        let own = [&format!("--should-extract={arch}"), "-o", &bundle, &packed].map(str::to_owned);
        let script = format!("{} && exec {} {}", join(&pack), join(&shared), join(&own));
        steps.push((
            Stage::Assemble,
            script,
            vec![code.to_owned(), bundle.clone()],
        ));
        singles.push((arch, bundle));
    }
    // The wrapper sorts them by name, backwards.
    singles.sort_by(|a, b| b.cmp(a));
    let mut files: Vec<_> = singles.into_iter().map(|it| it.1).collect();
    compression.push(format!("-output={output}"));
    let (given, last) = (join(&[&[bundler][..], &files].concat()), join(&compression));
    files.push(output.to_owned());
    steps.push((
        Stage::Bundle,
        format!("set -- {given}\n{REBUNDLE} {last}"),
        files,
    ));
    Some(steps)
}
