//! Writes the `%files` sections as the records that `derivations/runtime/files.sh` reads.
//!
//! Their lines are parsed there, by the code that also reads the lists that a build writes.

use specnix_spec::Spec;

use super::options::{FOLDERS, Macros};

pub(super) fn records(spec: &Spec) -> String {
    let macros = Macros::of(spec);
    let mut records = Vec::new();
    for name in FOLDERS {
        records.push(format!("macro\t{name}\t{}", macros.get(name)));
    }
    for package in &spec.packages {
        let Some(files) = &package.files else {
            continue;
        };
        let (name, line) = (&package.name, files.line);
        let folder = match macros.get("_docdir_fmt") {
            "" => name.clone(),
            format => format
                .replace("%{NAME}", name)
                .replace("%{VERSION}", &package.version),
        };
        records.push(format!("package\t{line}\t{name}"));
        for (kind, parent) in [("doc", "_defaultdocdir"), ("license", "_defaultlicensedir")] {
            records.push(format!("{kind}\t{line}\t{}/{folder}", macros.get(parent)));
        }
        for entry in files.lines.iter().filter(|it| !it.text.trim().is_empty()) {
            records.push(format!("entry\t{}\t{}", entry.number, entry.text.trim()));
        }
        for list in &files.lists {
            records.push(format!("list\t{line}\t{list}"));
        }
        records.push("end".to_owned());
    }
    records.join("\n") + "\n"
}
