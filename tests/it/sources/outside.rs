//! A project reads nothing outside its folder, unless the user allows it.

use super::git::Upstream;
use super::shell;
use crate::support::{Project, Ran, small_spec};

/// The folder `home/` beside the project `clone/`, whose one spec is `SPECS/t.spec`.
fn beside_home(tags: &str, prep: &str, setup: &str) -> Project {
    let site = Project::empty();
    site.write("home/private", "%global secret mine\n");
    site.write("home/macros", "%secret mine\n");
    site.write("clone/specnix.toml", "[targets.t]\nspec = 'SPECS/t.spec'\n");
    site.copy("specnix.lock", "clone/specnix.lock");
    let spec = format!("{}%prep\n{prep}\n", small_spec("t", tags, "touch file"));
    site.write("clone/SPECS/t.spec", spec);
    shell(&site, &format!("cd clone\n{setup}"));
    site
}

fn plan(site: &Project, allowed: &std::path::Path) -> Ran {
    let mut command = site.command(&["-C", "clone", "graph", "t"]);
    Ran::of(command.env("SPECNIX_ALLOW_READ", allowed))
}

#[test]
fn no_link_or_path_leads_out_of_a_project() {
    let moved = |file: &str| format!("mv {file} ../home/moved; ln -sr ../home/moved {file}");
    for (tags, setup) in [
        ("%include private", "ln -s ../home SOURCES".to_owned()),
        ("%{load:macros}", "ln -s ../home SOURCES".to_owned()),
        ("Source0: private", "ln -s ../home SOURCES".to_owned()),
        ("Patch0: private", "ln -s ../home patches".to_owned()),
        ("Patch0: a", "ln -s ../../home/private SPECS/a".to_owned()),
        ("", moved("SPECS/t.spec")),
        ("", moved("specnix.toml")),
        ("", moved("specnix.lock")),
        (
            "",
            "mv SPECS/t.spec ../home; sed -i s,SPECS,../home, specnix.toml".to_owned(),
        ),
    ] {
        let site = beside_home(tags, "", &setup);
        plan(&site, "".as_ref()).failed_with(&["outside"]);
        plan(&site, &site.path("home")).succeeded();
    }
}

#[test]
fn a_loose_spec_reads_only_its_folder_and_a_real_sources_folder() {
    for (tags, link) in [
        ("%include private", "ln -s ../home SOURCES"),
        ("Source0: private", "ln -s ../home SOURCES"),
        ("Source0: a", "ln -s ../../home/private SPECS/a"),
    ] {
        let site = beside_home(tags, "", &format!("rm specnix.*; {link}"));
        let refused = site.run(&["graph", "clone/SPECS/t.spec"]);
        refused.failed_with(&["outside"]);
        let evaluated = site.run(&["eval", "--expand", "%secret", "clone/SPECS/t.spec"]);
        assert!(!evaluated.stdout.contains("mine"));
    }
}

#[test]
fn an_allowed_folder_may_start_at_home_and_is_never_relative() {
    let site = beside_home("Source0: private", "", "ln -s ../home SOURCES");
    plan(&site, "../home".as_ref()).failed_with(&["SPECNIX_ALLOW_READ", "`../home` is a relative"]);

    let configured = |folder: &str| {
        let setting = format!("\nallow-read = ['{folder}']");
        site.write("config/specnix/config.toml", setting);
        let mut command = site.command(&["-C", "clone", "graph", "t"]);
        command.env("XDG_CONFIG_HOME", site.path("config"));
        Ran::of(command.env("HOME", site.dir()))
    };
    configured("../home").failed_with(&["config.toml:2", "`../home` is a relative"]);
    configured("~/other").failed_with(&["outside"]);
    configured("~/home").succeeded();
}

#[test]
fn a_repository_of_this_machine_is_cloned_only_with_the_users_word() {
    let upstream = Upstream::new();
    let site = beside_home("", &format!("git clone {}", upstream.url), "");
    plan(&site, "".as_ref()).failed_with(&["outside", "SPECNIX_ALLOW_READ"]);
    let setting = format!("allow-read = ['{}']", upstream.folder.path().display());
    site.write("config/specnix/config.toml", setting);
    let mut configured = site.command(&["-C", "clone", "graph", "t"]);
    Ran::of(configured.env("XDG_CONFIG_HOME", site.path("config"))).succeeded();

    // One inside the project is its own, unless it sends git elsewhere.
    let dep = upstream.folder.path().join("BUILD/dep");
    for (make, is_own) in [
        ("git clone -q DEP in", true),
        ("mkdir in; echo gitdir: DEP/.git >in/.git", false),
    ] {
        let site = beside_home(
            "",
            "git clone 'URL'",
            &make.replace("DEP", dep.to_str().unwrap()),
        );
        let url = format!("file://{}", site.path("clone/in").display());
        site.edit("clone/SPECS/t.spec", "URL", &url);
        let planned = plan(&site, "".as_ref());
        assert_eq!(planned.code == Some(0), is_own, "{}", planned.stderr);
    }
}
