//! The spec in a source package. No option reaches whoever builds it, so it carries the target's.

use regex::Regex;
use specnix_plan::recipe;

use super::evaluated::Evaluated;
use crate::departures;

/// The spec as rpm can read it, after the lines that make it build what the target builds.
pub(super) fn with_settings(text: &[u8], spec: &Evaluated) -> String {
    let (build, target) = (spec.build, &spec.target);
    let source = &build.unit.source;
    let mut text = specnix_base::text::decode(text);

    let mut lines: Vec<_> = departures(build).iter().map(|it| comment(it)).collect();
    lines.extend(target.define.iter().map(|(name, body)| define(name, body)));
    for name in &target.undefine {
        lines.push(format!("%undefine {name}"));
    }
    for (switch, names) in [("with", &target.with), ("without", &target.without)] {
        let switched = |name| define(&format!("_{switch}_{name}"), "1");
        lines.extend(names.iter().map(switched));
    }
    let mut overrides = target.overrides.clone();
    overrides.extend(target.arches.macros());
    overrides.retain(|name, _| source.spec.used_overrides.contains(name));
    for (name, body) in &overrides {
        lines.push(define(name, body));
        // In rpm the last definition wins, so the spec's own are given a name that nothing reads.
        let name = regex::escape(name);
        let own = format!(r"(%\{{?(?:global|define|undefine)[ \t:]+)({name}\b)");
        let own = Regex::new(&own).expect("the name is escaped");
        text = own.replace_all(&text, "${1}_overridden_${2}").into_owned();
    }
    if lines.is_empty() {
        return text;
    }
    let title = format!("Added by specnix, for the target {}:", source.name);
    format!("{}\n{}\n\n{text}", comment(&title), lines.join("\n"))
}

/// What the target does that a source package cannot say.
pub(super) fn not_carried(spec: &Evaluated) -> Vec<String> {
    let (build, target) = (spec.build, &spec.target);
    let narrows_modules = !target.arches.is_empty() && recipe::uses_modules(&spec.spec);
    let settings = [
        ("cmake-args", !target.cmake_args.is_empty()),
        ("add-requires", !target.add_requires.is_empty()),
        ("drop-requires", !target.drop_requires.is_empty()),
        ("force-arches", target.force_arches),
        ("cub-by-arch", target.cub_by_arch),
        ("nocheck", target.nocheck),
        ("arches", narrows_modules),
    ];
    let settings = settings.into_iter().filter(|(_, is_set)| *is_set);
    let settings = settings.map(|(name, _)| format!("the source package does not carry `{name}`"));
    let clones = (!build.unit.supplies.clones.is_empty()).then(|| {
        "%prep clones with git, so rpmbuild needs the network, and gets what the spec names, \
         not the pinned or replacing tree"
            .to_owned()
    });
    settings.chain(clones).collect()
}

/// As with `--define`, the body is expanded when it is used.
fn define(name: &str, body: &str) -> String {
    let body = if body.is_empty() { "%{nil}" } else { body };
    // A spec's line loses one backslash of two.
    let body = body.replace('\\', r"\\").replace('\n', "\\\n");
    format!("%define {name} {body}")
}

/// rpm expands macros even in comments, and joins a line that ends in a backslash to the next.
fn comment(text: &str) -> String {
    let line = text.replace(['\r', '\n'], " ").replace('%', "%%");
    format!("# {}", line.trim_end_matches('\\'))
}
