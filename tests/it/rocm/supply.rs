//! `fetch --from`, for a pinned file that no address serves.

use specnix_base::digest::Digest;

use crate::support::{Project, nonce, small_spec};

#[test]
fn a_missing_download_is_named_and_only_the_pinned_bytes_supply_it() {
    let spec = small_spec("a", "Source0: data.txt", "cp %{SOURCE0} .");
    let project = Project::of_specs(&[("a", &spec)]);
    let manifest = format!(
        "{}sources.Source0 = 'data'\n[sources.data]\ndebian = 'ours/a'\nfile = 'data.txt'\n\
         [mirrors]\nours = 'file:///nonexistent'\n",
        project.read("specnix.toml")
    );
    project.write("specnix.toml", manifest);
    let content = nonce();
    let hash = Digest::of(&content).to_string();
    let pin = format!(
        "\n[sources.\"debian ours/a data.txt\"]\nrepository = 'ours'\npath = 'pool/data.txt'\n\
         size = {}\nsha256 = '{hash}'\n",
        content.len()
    );
    project.append("specnix.lock", &pin);

    let missing = ["ours:pool/data.txt was not found", "fetch --from FILE"];
    project.run(&["build", "a"]).failed_with(&missing);

    let supply = |file| project.run(&["fetch", "--from", file]);
    project.write("mine/data.txt", content.clone() + "\n");
    project.write("mine/other", "other");
    supply("mine/data.txt").failed_with(&["is not the pinned file ours:pool/data.txt", &hash]);
    supply("mine/other").failed_with(&["is none of the pinned downloads"]);
    supply("mine").failed_with(&["mine is not a file"]);
    project.run(&["build", "a"]).failed_with(&missing);

    project.write("mine/any name", &content);
    supply("mine/any name").succeeded();
    project.build(&["a"]);
    assert_eq!(project.read("result/share/a/data.txt"), content);
}
