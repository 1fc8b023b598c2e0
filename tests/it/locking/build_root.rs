//! What a spec finds in its build root, with the real packages of this repository's lock.

use serde_json::json;
use specnix_base::digest::Digest;
use tar::EntryType::Regular;

use crate::support::nix::Nix;
use crate::support::packages::{conda, tarball};
use crate::support::{Project, small_spec};

#[test]
fn commands_and_file_tests_see_the_build_requirements() {
    let preamble = r#"Source0: note
%global major %(gcc -dumpversion)
BuildRequires: gcc lib
%if %{major} >= 11
BuildRequires: fmt-devel
%endif
%global fmt %(pkg-config --modversion fmt 2>/dev/null || echo none)
%{load:/usr/share/lib/macros}
%{lua:
function look()
  local header = io.open("/usr/include/fmt/std.h")
  print(header:read("l"):sub(1, 13), io.popen("gcc -dumpmachine"):read("l"), posix.stat("/usr/include/fmt", "type"))
  print("", posix.access("/usr/bin/make", "x"), rpm.glob("/usr/include/fmt/co*.h")[1], io.open("/usr/bin/git"))
end}"#;
    let install = "echo '%major %fmt %{exists:/usr/bin/make}%{exists:/usr/bin/git} %from_lib %(cat %{SOURCE0})' >file\n\
                   echo '%{lua:look()}' >lua";
    let lib = small_spec("lib", "", "echo '%%from_lib loaded' >macros");
    let mut project =
        Project::of_specs(&[("a", &small_spec("a", preamble, install)), ("lib", &lib)]);
    project.write("note", "first");
    project.build(&["a"]);
    assert_eq!(
        project.read("result/share/a/file"),
        "12 9.1.0 10 loaded first\n"
    );
    let found = "// Formatting\tx86_64-linux-gnu\tdirectory\t0\t/usr/include/fmt/color.h\tnil";
    let lua = project.read("result/share/a/lua");
    assert!(lua.starts_with(found), "{lua}");

    project.write("note", "second");
    project.run(&["lock", "--offline"]).succeeded();
    assert!(
        project
            .read("derivations/plan.json")
            .contains("12 9.1.0 10 loaded second")
    );
    // The lock has the answers, so planning needs no root.
    project.store = project.path("empty-store");
    project.run(&["lock", "--check", "--offline"]).succeeded();
}

#[test]
fn a_spec_that_is_wrong_in_its_whole_root_fails_at_its_line() {
    let spec = small_spec(
        "a",
        "BuildRequires: make\n%if %(git --version) > 1\n%endif",
        "",
    );
    let ran = Project::of_specs(&[("a", &spec)]).run(&["graph", "a"]);
    ran.failed_with(&["a.spec:7"]);
}

#[test]
fn python_extras_and_exclusions_are_required() {
    let metadata = "Metadata-Version: 2.1\nName: lib\nVersion: 1\nProvides-Extra: all\nProvides-Extra: build\n\
                    Requires-Dist: lib[build]; extra == 'all'\nRequires-Dist: flit_core>=3.2; extra == 'build'";
    let folder = "/usr/lib/python3/dist-packages/lib-1.dist-info";
    let install = format!(
        "mkdir -p %buildroot{folder}\ncat >%buildroot{folder}/METADATA <<END\n{metadata}\nEND"
    );
    let lib = small_spec("python3-lib", "", &install) + folder;
    let asking = |preamble: &str| {
        Project::of_specs(&[
            ("a", &small_spec("a", preamble, "touch file")),
            ("lib", &lib),
        ])
    };
    let has_flit = |project: &Project| {
        project
            .run(&["graph", "--json", "a"])
            .succeeded()
            .stdout
            .contains("\"flit-3")
    };

    assert!(!has_flit(&asking("BuildRequires: python3dist(lib)")));
    assert!(has_flit(&asking("BuildRequires: python3dist(lib[all])")));
    let ran = asking("BuildRequires: python3dist(lib[al])").run(&["graph", "a"]);
    ran.failed_with(&["a.spec:6", "no extra `al`"]);

    let project = asking("BuildRequires: python3-devel");
    let script = "%generate_buildrequires\nprintf '%%s\\n' lib[all] 'pip!=1.2,!=2.*' >list\n%pyproject_buildrequires -N list\n%install";
    project.edit("a.spec", "%install", script);
    // These are not in the repository's lock, and no test reads a live index.
    let excluded = [
        "< 1.2 or python3dist(pip) > 1.2",
        "< 2 or python3dist(pip) >= 3",
    ];
    let excluded = excluded.map(|it| format!("(python3dist(pip) {it})"));
    project.edit(
        "specnix.toml",
        "spec = ",
        &format!("drop-requires = {excluded:?}\nspec = "),
    );
    project.run(&["lock"]).succeeded();
    assert!(has_flit(&project));
    let lock = project.read("specnix.lock");
    assert!(excluded.iter().all(|it| lock.contains(it)), "{lock:.900}");
}

#[test]
fn condas_placeholder_becomes_the_toolkits_folder_under_both_executors() {
    let placeholder = "/home/conda/_h_env_placehold_placehold";
    let (text, binary) = (
        format!("prefix={placeholder}\n"),
        format!("a\0-L{placeholder}/lib:{placeholder}\0b"),
    );
    let files = tarball(&[
        (Regular, "lib/é \"x\".pc", 0o444, &text),
        (Regular, "bin/tool", 0o755, &binary),
    ]);
    let paths = json!({ "paths": [
        { "_path": "lib/é \"x\".pc", "file_mode": "text", "prefix_placeholder": placeholder, "size_in_bytes": 1 },
        { "_path": "bin/tool", "file_mode": "binary", "prefix_placeholder": placeholder },
    ] });
    let package = conda(&files, &paths.to_string().replace('é', r"\u00e9"));

    let install = "cat /usr/local/cuda/bin/tool /usr/local/cuda/lib/*.pc >file";
    let project = Project::of_specs(&[("a", &small_spec("a", "BuildRequires: gcc tool", install))]);
    project.copy("derivations/templates/flake.nix", "flake.nix");
    project.write("channel/tool.conda", &package);
    let channel = url::Url::from_file_path(project.path("channel")).unwrap();
    project.append(
        "specnix.toml",
        &format!("[mirrors]\nconda-forge = '{channel}'\n"),
    );
    let (size, hash) = (package.len(), Digest::of(&package));
    let pins = format!(
        "[pins.'cuda-12.5']\nformat = 'conda'\nrepository = 'conda-forge'\nindexes = 'linux-64, noarch'\n\
         packages.tool = {{ version = '1', path = 'tool.conda', size = {size}, sha256 = '{hash}' }}\n\
         [requirements.bookworm]\ntool = ['cuda-12.5/tool']"
    );
    project.edit("specnix.lock", "[requirements.bookworm]", &pins);

    project.build(&["a"]);
    let padding = "\0".repeat(2 * (placeholder.len() - "/usr/local/cuda".len()));
    let expected =
        format!("a\0-L/usr/local/cuda/lib:/usr/local/cuda{padding}\0bprefix=/usr/local/cuda\n");
    assert_eq!(project.read("result/share/a/file"), expected);

    project.run(&["lock"]).succeeded();
    let nix = Nix::new();
    nix.fetch(&project, "a");
    let path = nix.path_of(&project, "a.payloads.a");
    let built = fs_err::read_to_string(nix.real(&path).join("usr/share/a/file"));
    assert_eq!(built.unwrap(), expected);
}
