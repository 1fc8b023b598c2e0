//! `export srpm`

use super::{demo, export, printed};
use crate::support::{Project, small_spec};

#[test]
fn rpmbuild_builds_what_the_target_builds() {
    let project = demo("override = { punctuation = '!' }\n");
    let windows = format!(
        "\u{feff}{}",
        project.read("demo.spec").replace('\n', "\r\n")
    );
    project.write("demo.spec", windows);
    let options = ["--with", "loud", "--define", "greeting good day"];
    let files = export(&project, &[&["srpm", "demo"], &options[..]].concat());
    assert!(
        files[0].ends_with("demo-1.0~rc1-3~specnix.src.rpm"),
        "{files:?}"
    );

    // rpmbuild cannot work in a folder with a space in its name.
    let top = tempfile::tempdir().unwrap();
    let script = format!(
        "rpmbuild --quiet --nodeps -D '_topdir {0}' -rc *.src.rpm >&2
         cd {0}; strings=$(find BUILD -name libdemo.so.1.0); grep -ao 'good[^.!]*[.!]' $strings",
        top.path().display()
    );
    assert_eq!(printed(&project, &script), "good day LOUDLY!\n");
}

#[test]
fn a_replacement_is_shown_and_a_withheld_source_is_left_out() {
    let preamble = "Source0: https://example.org/it.txt\nSource1: secret.txt\nNoSource: 1\n\
                    Source2: more.inc\n%include %{SOURCE2}";
    let project = Project::new(
        "[targets.it]\nspec = 'it.spec'\nsources = { Source0 = 'near' }\nnocheck = true\n\
         [sources.near]\npath = 'near.txt'\nreplaces = 'https://example.org/it.txt'\n\
         why = \"100% offline\\n%{error:text stays text}\"\n",
    );
    project.write("it.spec", small_spec("it", preamble, "touch a"));
    for file in ["near.txt", "secret.txt", "more.inc"] {
        project.write(file, format!("# {file}\n"));
    }
    let ran = project.run(&["export", "srpm", "it"]).succeeded();
    let ran = ran.said(&["is replaced by near.txt", "does not carry `nocheck`"]);
    assert_eq!(ran.stdout, "./it-1-1~specnix.nosrc.rpm\n");

    let top = tempfile::tempdir().unwrap();
    let script = format!(
        "rpm() {{ command rpm -D '_topdir {0}' \"$@\"; }}; rpm -i *.rpm; rpm -qp --qf '%{{description}}' *.rpm
         cd {0}; ls SOURCES; cat SOURCES/it.txt; rpmspec -D '_topdir {0}' --parse SPECS/it.spec",
        top.path().display()
    );
    let told = printed(&project, &script);
    assert!(told.contains("it.txt\nmore.inc\n# near.txt\n"), "{told}");
    assert!(
        told.contains("is replaced by near.txt: 100% offline"),
        "{told}"
    );
    let spec = fs_err::read_to_string(top.path().join("SPECS/it.spec")).unwrap();
    assert!(
        spec.contains("\n# Source0 (https://example.org/it.txt) is replaced"),
        "{spec}"
    );
}
