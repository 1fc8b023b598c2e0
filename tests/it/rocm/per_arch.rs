//! Targets that are built for one architecture at a time, and merged.

use crate::support::nix::Nix;
use crate::support::{Project, nonce, small_spec};

fn per_arch(script: &str) -> Project {
    let script = format!("# {}\n{script}", nonce());
    let spec = small_spec("a", "%global amdgpu_targets gfx1100", &script);
    let project = Project::of_specs(&[("a", &spec)]);
    project.edit("specnix.toml", "spec =", "per-arch = true\nspec =");
    project
}

const FILES: &str = "arch=%{amdgpu_targets}\nmkdir -p deep empty\necho same >shared\nln -s shared link\n\
                     echo $arch >\"deep/.kernels ${arch/:/-}\"\ninstall /dev/null run-$arch";

#[test]
fn the_merge_holds_every_file_under_both_executors() {
    let project = per_arch(FILES);
    let arches = "arches = ['gfx90a:xnack+', 'gfx90a:xnack-', 'gfx1100']\nspec =";
    project.edit("specnix.toml", "spec =", arches);
    let report = project.build(&["a"]);
    let folder = project.path("result/share/a");
    let entries = walkdir::WalkDir::new(&folder).sort_by_file_name();
    let names = entries.min_depth(1).into_iter().map(|entry| {
        let entry = entry.unwrap();
        entry.file_name().to_str().unwrap().to_owned()
    });
    assert_eq!(
        names.collect::<Vec<_>>().join(", "),
        "deep, .kernels gfx1100, .kernels gfx90a-xnack+, .kernels gfx90a-xnack-, empty, link, \
         run-gfx1100, run-gfx90a:xnack+, run-gfx90a:xnack-, shared"
    );

    project.run(&["init"]).succeeded();
    let nix = Nix::new();
    nix.fetch(&project, "a");
    let of_nix = nix.real(&nix.path_of(&project, "a.payloads.a"));
    let ours = report["targets"][0]["payloads"]["a"].as_str().unwrap();
    let ours = project.store.join(ours.replace("/nix/store", "paths"));
    let hash = |path| specnix_store::nar_hash(path).unwrap();
    assert_eq!(hash(&of_nix), hash(&ours));
}

#[test]
fn a_new_arch_builds_only_itself() {
    let project = per_arch(FILES);
    project.build(&["a"]);
    let wider = project.run(&["build", "a", "--arch", "gfx1101,gfx1100"]);
    let log = wider.succeeded().stderr;
    assert_eq!(log.matches("building a").count(), 1, "{log}");
    let narrower = project.run(&["build", "a", "--arch", "gfx1101"]);
    let log = narrower.succeeded().stderr;
    assert!(!log.contains("building a"), "{log}");
}

#[test]
fn two_arches_cannot_give_one_name_to_different_files() {
    for script in [
        "echo %{amdgpu_targets} >index",
        "ln -s %{amdgpu_targets} index",
        "[ %{amdgpu_targets} = gfx942 ] && mkdir index || touch index",
    ] {
        per_arch(script)
            .run(&["build", "a", "--arch", "gfx942,gfx950"])
            .failed_with(&["different files at /usr/share/a/index"]);
    }
}

#[test]
fn a_spec_that_reads_no_list_cannot_be_split() {
    per_arch("true")
        .run(&["build", "a"])
        .failed_with(&["is `per-arch`, but its spec reads no list"]);
}
