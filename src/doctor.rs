//! `specnix doctor`

use std::collections::BTreeMap;
use std::process::Command;

use miette::{IntoDiagnostic, Result, miette};
use rustix::fs::{Access, access};
use rustix::io::Errno;
use serde::Serialize;
use specnix_enter::Driver;
use specnix_fetch::{Addresses, Fetcher};
use specnix_manifest::Config;
use specnix_project::Project;
use specnix_sandbox::{HostProcess, Machine, SECCOMP_PROFILE};
use specnix_store::Store;

use super::Context;
use super::printer::{counted, size};

/// The repositories that every project, or every CUDA project, downloads from.
const REPOSITORIES: [&str; 2] = ["debian", "conda-forge"];
/// The oldest CUDA that a built-in target uses.
const CUDA: &str = "12.6";
const AMD_DEVICE: &str = "/dev/kfd";

#[derive(Serialize)]
struct Finding {
    subject: &'static str,
    state: State,
    detail: String,
    #[serde(rename = "cure")]
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum State {
    Ok,
    Absent,
    /// Builds work, and something else will not.
    Warning,
    Problem,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only print the seccomp profile that containers need
    #[arg(long)]
    seccomp_profile: bool,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    if args.seccomp_profile {
        return context.printer.lines(SECCOMP_PROFILE.lines());
    }
    let mut findings = vec![
        Finding::of("store", store(context)),
        Finding::of("sandbox", sandbox(context)),
    ];
    match fetcher() {
        Ok(fetcher) => {
            findings.extend(REPOSITORIES.map(|name| Finding::of(name, mirror(&fetcher, name))));
            findings.push(Finding::advice("pypi", mirror(&fetcher, "pypi")));
        }
        Err(report) => findings.push(Finding::of("mirrors", Err(report))),
    }
    findings.push(Finding::advice("compiles", watching(context)));
    findings.extend(remote_store(context));
    let git_purpose = "sources that are git repositories, and `specnix prep`";
    let nix_purpose = "`nix build`, `specnix fetch --nix` and remote builders";
    findings.extend([optional("git", git_purpose), optional("nix", nix_purpose)]);
    findings.extend(nix_settings());
    findings.extend([gpus(), nvidia_driver()]);

    let printer = &context.printer;
    if printer.json {
        printer.data_json(&findings)?;
    } else {
        printer.lines(findings.iter().map(Finding::lines))?;
    }
    let problems = findings.iter().filter(|it| it.state == State::Problem);
    match problems.count() {
        0 => Ok(()),
        problems => Err(miette!("found {}", counted(problems, "problem"))),
    }
}

fn store(context: &Context) -> Result<String> {
    let store = context.store()?;
    store.scratch()?;
    let free = store.free_bytes().into_diagnostic()?;
    Ok(format!("{}, {} free", store.dir().display(), size(free)))
}

/// The store's own finding says why it does not open.
fn store_for_trial(context: &Context) -> Result<Store> {
    context
        .store()
        .map_err(|_| miette!("cannot be tried without a store"))
}

fn sandbox(context: &Context) -> Result<String> {
    specnix_sandbox::probe(store_for_trial(context)?.scratch()?.path())?;
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    Ok(format!("namespaces and overlays work, on Linux {release}"))
}

/// The compile cache learns what a compiler reads in this way, in a sandbox or outside one.
fn watching(context: &Context) -> Result<String> {
    let scratch = store_for_trial(context)?.scratch()?;
    let process = HostProcess {
        args: ["/bin/sh", "-c", ": </dev/null"].map(str::to_owned).into(),
        env: BTreeMap::new(),
        temporary: scratch.path().to_owned(),
    };
    match process.run_watched::<Box<dyn std::error::Error>>(scratch.path(), |_| Ok(())) {
        Ok(_) => Ok("can be watched, so they are cached".to_owned()),
        Err(error) => Err(miette!(
            help = "allow `seccomp` and `process_vm_readv`, as `specnix doctor --seccomp-profile` \
                    does, and keep kernel.yama.ptrace_scope below 2. Under gVisor and WSL 1 there is no way",
            "cannot be watched, so they run whole and are not cached: {}",
            specnix_base::with_causes(&*error)
        )),
    }
}

fn remote_store(context: &Context) -> Option<Finding> {
    let kind = Machine::remote_file_system(context.store().ok()?.dir())?;
    let verdict = miette!(
        help = Machine::this().store_fix(),
        "the store is on {kind}, where builds are slow, and overlays and locks may fail"
    );
    Some(Finding::advice("disk", Err(verdict)))
}

fn fetcher() -> Result<Fetcher> {
    let project = Project::around(&std::env::current_dir().into_diagnostic()?)?;
    let mirrors = project.map(|it| it.manifest.mirrors).unwrap_or_default();
    let addresses = Addresses::new(&Config::load()?.mirrors, &mirrors);
    Ok(Fetcher::new(addresses, true))
}

/// Says where downloads would go. Nothing is contacted.
fn mirror(fetcher: &Fetcher, repository: &str) -> Result<String> {
    let addresses = fetcher.addresses(repository)?;
    Ok(format!("would download from {}", listed(&addresses)))
}

fn listed(items: &[impl ToString]) -> String {
    let texts: Vec<_> = items.iter().map(ToString::to_string).collect();
    texts.join(", ")
}

fn optional(program: &'static str, purpose: &str) -> Finding {
    match printed_by(program, &["--version"]) {
        Some(version) => Finding::of(program, Ok(version)),
        None => Finding::absent(program, purpose),
    }
}

fn printed_by(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).output();
    let output = output
        .inspect_err(|error| tracing::debug!("cannot run {program}: {error}"))
        .ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    output.status.success().then(|| text.trim().to_owned())
}

fn nix_settings() -> Option<Finding> {
    // Later versions call it `config show`, and still know this name.
    let features = "--extra-experimental-features";
    let settings = printed_by("nix", &[features, "nix-command", "show-config"])?;
    let holds = |name: &str, word: &str| {
        let mut pairs = settings.lines().filter_map(|line| line.split_once(" = "));
        pairs.any(|(it, value)| it == name && value.split(' ').any(|it| it == word))
    };
    let (mut faults, mut lines) = (Vec::new(), Vec::new());
    if !holds("experimental-features", "flakes") {
        faults.push("flakes are off");
        lines.push("extra-experimental-features = nix-command flakes");
    }
    if holds("sandbox", "false") {
        faults.push("its sandbox is off");
        lines.push("sandbox = true");
    }
    let verdict = if faults.is_empty() {
        Ok("flakes and the sandbox are on".to_owned())
    } else {
        let fix = format!("add to nix.conf:\n{}", lines.join("\n"));
        Err(miette!(help = fix, "{}", faults.join(", and ")))
    };
    Some(Finding::advice("nix.conf", verdict))
}

fn gpus() -> Finding {
    let verdict = match specnix_enter::native_arches() {
        Err(specnix_enter::Error::NoGpu) => {
            return Finding::absent("gpu", "running GPU code, and `--arch native`");
        }
        Err(error) => Err(error.into()),
        Ok(_) if access(AMD_DEVICE, Access::WRITE_OK) == Err(Errno::ACCESS) => Err(miette!(
            help = "join the group that owns it, usually `render`, and log in again",
            "you may not open {AMD_DEVICE}"
        )),
        Ok(arches) => Ok(listed(&arches)),
    };
    Finding::advice("gpu", verdict)
}

fn nvidia_driver() -> Finding {
    let Some(driver) = Driver::find() else {
        return Finding::absent("libcuda", "running CUDA programs");
    };
    let verdict = match driver.too_old_for(CUDA) {
        Some(why) => Err(miette!("{why}")),
        None => Ok(driver.main_library().display().to_string()),
    };
    Finding::advice("libcuda", verdict)
}

impl Finding {
    fn absent(subject: &'static str, purpose: &str) -> Self {
        Self {
            state: State::Absent,
            ..Self::of(subject, Ok(format!("needed only for {purpose}")))
        }
    }

    /// A finding about something that builds do not need.
    fn advice(subject: &'static str, result: Result<String>) -> Self {
        let mut finding = Self::of(subject, result);
        if finding.state == State::Problem {
            finding.state = State::Warning;
        }
        finding
    }

    fn of(subject: &'static str, result: Result<String>) -> Self {
        let (state, detail, fix) = match result {
            Ok(detail) => (State::Ok, detail, None),
            Err(report) => (
                State::Problem,
                format!("{report:#}"),
                report.help().map(|fix| fix.to_string()),
            ),
        };
        Self {
            subject,
            state,
            detail,
            fix,
        }
    }

    fn lines(&self) -> String {
        let state = match self.state {
            State::Ok => "ok",
            State::Absent => "absent",
            State::Warning => "warning",
            State::Problem => "PROBLEM",
        };
        let fix = self.fix.iter().flat_map(|fix| fix.lines());
        let mut lines = vec![format!("{state:<8}{:<12} {}", self.subject, self.detail)];
        lines.extend(fix.map(|line| format!("{:21}{line}", "")));
        lines.join("\n")
    }
}
