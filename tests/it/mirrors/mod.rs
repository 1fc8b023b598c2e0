//! Finding and reaching mirrors as the machine's own package managers do.

mod indexes;
mod logins;
mod settings;

use std::process::Command;

use crate::support::{Project, Ran, small_spec};

/// A project that is also its user's home, on a machine where apt reads the folder `apt`.
struct Machine(Project);

impl Machine {
    /// Its one spec has a source from this entry of the manifest, or with none from `%pypi_source`.
    fn new(entry: Option<&str>) -> Self {
        let mut project = Project::plain();
        let bound =
            entry.map(|it| format!("sources.Source0 = 'it'\n[sources.it]\n{it}\nfrom = '*'"));
        let manifest = format!(
            "[targets.it]\nspec = 'it.spec'\n{}",
            bound.unwrap_or_default()
        );
        project.write("specnix.toml", manifest);
        project.copy("specnix.lock", "specnix.lock");
        let spec = small_spec(
            "it",
            "Source0: %{pypi_source my_tool}",
            "cp %{SOURCE0} file",
        );
        project.write("it.spec", spec);
        project.write(
            "apt.conf",
            format!("Dir::Etc \"{}\";", project.path("apt").display()),
        );
        project.store = project.path("store");
        Self(project)
    }

    /// Takes this machine's own settings out of a command's environment.
    fn isolate<'a>(&self, command: &'a mut Command, variables: &[(&str, &str)]) -> &'a mut Command {
        (command.env_clear().current_dir(self.0.dir()))
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", self.0.dir())
            .env("SPECNIX_STORE", &self.0.store)
            .env("APT_CONFIG", self.0.path("apt.conf"))
            .envs(variables.iter().copied())
    }

    fn run(&self, arguments: &[&str], variables: &[(&str, &str)]) -> Ran {
        Ran::of(self.isolate(&mut self.0.command(arguments), variables))
    }

    /// What `doctor`, which contacts nothing, says of a repository.
    fn address(&self, repository: &str, variables: &[(&str, &str)]) -> String {
        let printed = self.run(&["doctor", "--json"], variables).stdout;
        let findings: Vec<serde_json::Value> = serde_json::from_str(&printed).unwrap();
        let found = findings.iter().find(|it| it["subject"] == repository);
        let detail = found.unwrap()["detail"].as_str().unwrap();
        detail.trim_start_matches("would download from ").to_owned()
    }
}
