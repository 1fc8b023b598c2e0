//! Exported RPMs fit a system that is not Debian.

use super::{export, printed};
use crate::support::{Project, small_spec};

#[test]
fn a_search_path_keeps_only_what_the_spec_chose_or_the_package_needs() {
    let install = "echo 'int lib(void) { return 0; }' >l.c; echo 'int lib(); int main() { return lib(); }' >m.c
        gcc $LDFLAGS -shared -fPIC l.c -o libown.so
        gcc $LDFLAGS m.c -L. -lown -o beside
        gcc $LDFLAGS m.c l.c -o plain
        gcc -Wl,-rpath,/opt/first $LDFLAGS -Wl,-rpath,/opt/last m.c l.c -o chosen";
    let spec = small_spec("it", "BuildRequires: gcc-c++", install);
    let project = Project::of_specs(&[("it", &spec)]);
    export(&project, &["rpm", "it"]);
    let script = r#"rpm --root "$PWD/root" --dbpath /db -i --nodeps *.rpm; cd root/usr/share/it
        for file in libown.so beside plain chosen; do
            echo $file $(readelf -d $file | grep -o 'runpath.*'); [ $file = libown.so ] || ./$file
        done
        id=$(readelf -n plain | sed -n 's/.*Build ID: \(..\)/\1\//p')
        readelf -S ../../lib/debug/.build-id/$id.debug 2>&1 | grep -o '[.]symtab'"#;
    assert_eq!(
        printed(&project, script),
        "libown.so\nbeside runpath: [$ORIGIN]\nplain\nchosen runpath: [/opt/first:/opt/last]\n.symtab\n"
    );
}

#[test]
fn python_modules_lie_in_their_pythons_folder_and_state_what_they_need() {
    let install = "modules=%{buildroot}%{python3_sitelib}; mkdir -p $modules/My_Tool-1.0.dist-info
        printf '%s\\n' 'Name: My_Tool' 'Version: 1.0' 'Requires-Dist: Other.One>=2.0,!=2.1' \
            'Requires-Dist: old; python_version < \"3\"' 'Requires-Dist: more; extra == \"all\"' \
            >$modules/My_Tool-1.0.dist-info/METADATA
        echo 'print(1)' >$modules/tool.py; ln -sr $modules/tool.py link
        printf '#!/usr/bin/python3 -s\\nimport tool\\n' >tool; chmod +x tool";
    let preamble = "BuildArch: noarch\nBuildRequires: python3-devel";
    let spec = small_spec("it", preamble, install) + "%{python3_sitelib}/*\n";
    let project = Project::of_specs(&[("it", &spec)]);
    let ran = project.run(&["export", "rpm", "it"]).succeeded();
    ran.said(&["fit RHEL 8, RHEL 9; not RHEL 10", "(no Python 3.11)"]);
    let script = r#"rpm -qp --requires --provides *.rpm | grep python
        rpm --root "$PWD/root" --dbpath /db -i --nodeps *.rpm; cd root/usr
        head -1 share/it/tool; realpath -m share/it/link | grep -o '/usr/lib.*'; find . -name tool.py"#;
    let expected = "(python3.11dist(other-one) >= 2 with (python3.11dist(other-one) < 2.1 or python3.11dist(other-one) > 2.1))
/usr/bin/python3.11
python(abi) = 3.11
python3.11dist(my-tool) = 1
python3dist(my-tool) = 1
#!/usr/bin/python3.11 -s
/usr/lib/python3.11/site-packages/tool.py
./lib/python3.11/site-packages/tool.py
";
    assert_eq!(printed(&project, script), expected);
}

#[test]
fn a_distributions_build_of_the_same_release_is_newer() {
    let project = Project::of_specs(&[("it", &small_spec("it", "", "touch a"))]);
    export(&project, &["rpm", "it"]);
    let script = r#"ours=$(rpm -qp --qf '%{release}' *.rpm)
        for theirs in 1.fc44 1.el9 1.azl3 1; do rpm -E "%{lua:print(rpm.vercmp('$ours', '$theirs'))}"; done"#;
    assert_eq!(printed(&project, script), "-1\n".repeat(4));
}

/// What rpmlint's own settings, with no distribution's, also say of `rpmbuild`'s packages of such specs.
const NOT_OUR_DOING: [&str; 9] = [
    "library-without-ldconfig-postin",
    "library-without-ldconfig-postun",
    "missing-hash-section",
    "no-changelogname-tag",
    "no-group-tag",
    "no-packager-tag",
    "no-signature",
    "non-versioned-file-in-library-package",
    "shared-library-without-dependency-information /usr/lib/debug/",
];

#[test]
fn rpmlint_finds_no_error_of_ours_in_kineto() {
    let project = Project::own();
    let ran = project.run(&["export", "rpm", "kineto-cu126", "-o", "out"]);
    ran.succeeded().said(&["not RHEL 9 (no GLIBCXX_3.4.30)"]);
    let report = printed(&project, "PATH=/usr/bin rpmlint out/*.rpm || true");
    assert!(
        report.contains("5 packages and 0 specfiles checked"),
        "{report}"
    );
    for (_, error) in report.lines().filter_map(|it| it.split_once(": E: ")) {
        assert!(
            NOT_OUR_DOING.iter().any(|it| error.starts_with(it)),
            "{error}"
        );
    }
}

#[test]
fn a_compiled_module_lies_in_lib64_and_debians_symbol_versions_are_not_asked_for() {
    let install =
        "echo 'int f(void) { return 0; }' >f.c; echo 'int f(); int g() { return f(); }' >g.c
        echo 'CURL_OPENSSL_4 { global: f; };' >versions
        gcc -shared -fPIC f.c -Wl,-soname,libcurl.so.4,--version-script,versions -o /tmp/libcurl.so
        mkdir -p %{buildroot}%{python3_sitearch}; cd %{buildroot}%{python3_sitearch}
        gcc -shared -fPIC $OLDPWD/g.c /tmp/libcurl.so -o libown.so; echo 'a = 1' >own.py";
    let preamble = "BuildRequires: gcc-c++ python3-devel\n\
                    %global __provides_exclude_from ^%{python3_sitearch}/";
    let spec = small_spec("it", preamble, install) + "%{python3_sitearch}/*\n";
    let project = Project::of_specs(&[("it", &spec)]);
    export(&project, &["rpm", "it"]);
    let script = "rpm -qp --requires --provides --list it-1*.rpm | grep 'curl\\|libown'";
    assert_eq!(
        printed(&project, script),
        "libcurl.so.4()(64bit)\n/usr/lib64/python3.11/site-packages/libown.so\n"
    );
}
