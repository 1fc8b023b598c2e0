//! Takes the passwords out of an evaluated spec, so that nothing that is made from it holds one.

use specnix_manifest::{Credentials, Target};
use specnix_spec::Spec;

use super::shell;

/// The URLs of other commands may be data that the build needs whole.
const DOWNLOADERS: [&str; 3] = ["git", "curl", "wget"];

/// Leaves a spec's URLs and its target's settings without credentials, and returns those.
pub fn take_credentials(spec: &mut Spec, target: &mut Target) -> Credentials {
    let mut credentials = Credentials::default();
    let files = spec.sources.values_mut().chain(spec.patches.values_mut());
    for url in files.map(|it| &mut it.location).chain(&mut spec.url) {
        credentials.take_from(url);
    }
    for script in spec.scripts.values_mut() {
        if script.iter().any(|line| line.text.contains("://")) {
            let commands = shell::commands(script).into_iter();
            let downloads = commands.filter(|it| DOWNLOADERS.contains(&&*it.words[0]));
            for mut word in downloads.flat_map(|it| it.words) {
                credentials.take_from(&mut word);
            }
        }
    }
    for line in spec.scripts.values_mut().flatten() {
        line.text = credentials.remove_from(&line.text);
    }
    let defined = target.define.values_mut();
    for value in defined.chain(target.overrides.values_mut()) {
        *value = credentials.mask_setting(value);
    }
    credentials
}
