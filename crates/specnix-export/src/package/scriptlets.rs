//! Puts scriptlets and triggers into a header.

use rpm::{DependencyFlags as Sense, IndexTag as Tag, ScriptletFlags};
use specnix_spec::Scriptlet;

use super::dependencies::{Dependencies, Retagged, describe_list, qualifier_flag};
use super::header::Tags;
use crate::Error;

/// For each scriptlet, the tags of its text, its program and its flags.
#[rustfmt::skip]
const SCRIPTLETS: [(&str, [Tag; 3]); 9] = [
    ("pre", [Tag::RPMTAG_PREIN, Tag::RPMTAG_PREINPROG, Tag::RPMTAG_PREINFLAGS]),
    ("post", [Tag::RPMTAG_POSTIN, Tag::RPMTAG_POSTINPROG, Tag::RPMTAG_POSTINFLAGS]),
    ("preun", [Tag::RPMTAG_PREUN, Tag::RPMTAG_PREUNPROG, Tag::RPMTAG_PREUNFLAGS]),
    ("postun", [Tag::RPMTAG_POSTUN, Tag::RPMTAG_POSTUNPROG, Tag::RPMTAG_POSTUNFLAGS]),
    ("pretrans", [Tag::RPMTAG_PRETRANS, Tag::RPMTAG_PRETRANSPROG, Tag::RPMTAG_PRETRANSFLAGS]),
    ("posttrans", [Tag::RPMTAG_POSTTRANS, Tag::RPMTAG_POSTTRANSPROG, Tag::RPMTAG_POSTTRANSFLAGS]),
    ("preuntrans", [Tag::RPMTAG_PREUNTRANS, Tag::RPMTAG_PREUNTRANSPROG, Tag::RPMTAG_PREUNTRANSFLAGS]),
    ("postuntrans", [Tag::RPMTAG_POSTUNTRANS, Tag::RPMTAG_POSTUNTRANSPROG, Tag::RPMTAG_POSTUNTRANSFLAGS]),
    ("verifyscript", [Tag::RPMTAG_VERIFYSCRIPT, Tag::RPMTAG_VERIFYSCRIPTPROG, Tag::RPMTAG_VERIFYSCRIPTFLAGS]),
];

/// The lists in which a header keeps one kind of trigger.
struct Triggers {
    /// How their headings begin.
    prefix: &'static str,
    /// Texts, programs and flags.
    scripts: [Tag; 3],
    /// The names, versions and flags of what they watch.
    watched: [Tag; 3],
    /// For each thing watched, the number of its script.
    index: Tag,
    priorities: Option<Tag>,
}

#[rustfmt::skip]
const TRIGGERS: [Triggers; 3] = [
    Triggers {
        prefix: "trigger",
        scripts: [Tag::RPMTAG_TRIGGERSCRIPTS, Tag::RPMTAG_TRIGGERSCRIPTPROG, Tag::RPMTAG_TRIGGERSCRIPTFLAGS],
        watched: [Tag::RPMTAG_TRIGGERNAME, Tag::RPMTAG_TRIGGERVERSION, Tag::RPMTAG_TRIGGERFLAGS],
        index: Tag::RPMTAG_TRIGGERINDEX,
        priorities: None,
    },
    Triggers {
        prefix: "filetrigger",
        scripts: [Tag::RPMTAG_FILETRIGGERSCRIPTS, Tag::RPMTAG_FILETRIGGERSCRIPTPROG, Tag::RPMTAG_FILETRIGGERSCRIPTFLAGS],
        watched: [Tag::RPMTAG_FILETRIGGERNAME, Tag::RPMTAG_FILETRIGGERVERSION, Tag::RPMTAG_FILETRIGGERFLAGS],
        index: Tag::RPMTAG_FILETRIGGERINDEX,
        priorities: Some(Tag::RPMTAG_FILETRIGGERPRIORITIES),
    },
    Triggers {
        prefix: "transfiletrigger",
        scripts: [Tag::RPMTAG_TRANSFILETRIGGERSCRIPTS, Tag::RPMTAG_TRANSFILETRIGGERSCRIPTPROG, Tag::RPMTAG_TRANSFILETRIGGERSCRIPTFLAGS],
        watched: [Tag::RPMTAG_TRANSFILETRIGGERNAME, Tag::RPMTAG_TRANSFILETRIGGERVERSION, Tag::RPMTAG_TRANSFILETRIGGERFLAGS],
        index: Tag::RPMTAG_TRANSFILETRIGGERINDEX,
        priorities: Some(Tag::RPMTAG_TRANSFILETRIGGERPRIORITIES),
    },
];

const USUAL_PRIORITY: u32 = 1_000_000;

/// Refuses, before anything is built, a scriptlet that a package could not hold.
pub(super) fn check(spec: &str, scriptlet: &Scriptlet) -> Result<(), Error> {
    let (problem, fix) = match (&scriptlet.file, &scriptlet.priority) {
        (Some(file), _) => (
            format!("takes its text from {file} in the build folder, which a build does not keep"),
            "write the text in the spec, or %include it from a file beside the spec",
        ),
        (_, Some(priority)) if priority.parse::<u32>().is_err() => (
            format!("has the priority `{priority}`"),
            "give a whole number after `-P`",
        ),
        _ => return Ok(()),
    };
    Err(Error::Scriptlet {
        spec: spec.to_owned(),
        line: scriptlet.line,
        problem,
        fix,
    })
}

pub(super) fn describe(
    tags: &mut Tags,
    dependencies: &mut Dependencies,
    retagged: &Retagged,
    scriptlets: &[Scriptlet],
) {
    for scriptlet in scriptlets {
        let mut sense = Sense::INTERP;
        let mut known = SCRIPTLETS.into_iter();
        if let Some((name, own)) = known.find(|(name, _)| *name == scriptlet.section) {
            // With a text, even an empty one, `-p /sbin/ldconfig` would be given a file to read.
            if !scriptlet.body.is_empty() {
                tags.text(own[0], &scriptlet.body);
            }
            tags.texts(own[1], program(scriptlet));
            tags.numbers(own[2], Some(flags(scriptlet)).filter(|it| *it != 0));
            sense |= qualifier_flag(name);
        }
        match program(scriptlet).next().unwrap_or_default() {
            "<lua>" => dependencies.needs_feature("BuiltinLuaScripts", "4.2.2-1"),
            program => dependencies.add("Requires", program, sense, ""),
        }
        if flags(scriptlet) != 0 {
            dependencies.needs_feature("ScriptletExpansion", "4.9.0-1");
        }
    }
    for kind in &TRIGGERS {
        kind.describe(tags, retagged, scriptlets);
    }
}

impl Triggers {
    fn describe(&self, tags: &mut Tags, retagged: &Retagged, scriptlets: &[Scriptlet]) {
        let is_own = |it: &&Scriptlet| it.section.starts_with(self.prefix);
        let own = || scriptlets.iter().filter(is_own);
        tags.texts(self.scripts[0], own().map(|it| &it.body));
        tags.texts(self.scripts[1], own().filter_map(|it| program(it).next()));
        tags.numbers(self.scripts[2], own().map(flags));
        if let Some(tag) = self.priorities {
            let given = |it: &Scriptlet| it.priority.as_ref()?.parse().ok();
            tags.numbers(tag, own().map(|it| given(it).unwrap_or(USUAL_PRIORITY)));
        }
        let mut watched = Vec::new();
        for (index, trigger) in (0..).zip(own()) {
            let sense = match &trigger.section[self.prefix.len()..] {
                "prein" => Sense::TRIGGERPREIN,
                "un" => Sense::TRIGGERUN,
                "postun" => Sense::TRIGGERPOSTUN,
                _ => Sense::TRIGGERIN,
            };
            let own = trigger.watches.iter();
            watched.extend(own.map(|it| (retagged.dependency(it, sense), index)));
        }
        watched.sort();
        let (entries, numbers): (Vec<_>, Vec<_>) = watched.iter().map(|it| (&it.0, it.1)).unzip();
        describe_list(tags, self.watched, &entries);
        tags.numbers(self.index, numbers);
    }
}

/// The program and its arguments.
fn program(scriptlet: &Scriptlet) -> impl Iterator<Item = &str> {
    let line = scriptlet.program.as_deref().unwrap_or("/bin/sh");
    line.split_whitespace()
}

fn flags(scriptlet: &Scriptlet) -> u32 {
    let mut flags = ScriptletFlags::empty();
    flags.set(ScriptletFlags::EXPAND, scriptlet.expands_macros);
    flags.set(ScriptletFlags::QFORMAT, scriptlet.expands_query);
    flags.bits()
}
