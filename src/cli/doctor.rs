//! `specnix doctor`

use std::process::Command;

use humansize::{DECIMAL, format_size};
use miette::{IntoDiagnostic, Result, miette};
use rustix::fs::{Access, access};
use rustix::io::Errno;
use serde::Serialize;

use super::Context;
use super::progress::counted;
use crate::enter::{self, Driver};
use specnix_fetch::{Addresses, Fetcher};
use specnix_manifest::Config;
use specnix_project::Project;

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
    cure: Option<String>,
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

pub(super) fn run(context: &Context) -> Result<()> {
    let mut findings = vec![
        Finding::of("store", store(context)),
        Finding::of("sandbox", sandbox(context)),
    ];
    match fetcher() {
        Ok(fetcher) => {
            findings.extend(REPOSITORIES.map(|name| Finding::of(name, mirror(&fetcher, name))));
        }
        Err(report) => findings.push(Finding::of("mirrors", Err(report))),
    }
    findings.extend([
        optional(
            "git",
            "sources that are git repositories, and `specnix prep`",
        ),
        optional(
            "nix",
            "`nix build`, `specnix fetch --nix` and remote builders",
        ),
    ]);
    findings.extend(nix_settings());
    findings.extend([gpus(), nvidia_driver()]);

    let printer = &context.printer;
    if printer.json {
        printer.data_json(&findings)?;
    } else {
        findings
            .iter()
            .try_for_each(|finding| printer.data(finding.lines()))?;
    }
    match findings
        .iter()
        .filter(|it| it.state == State::Problem)
        .count()
    {
        0 => Ok(()),
        problems => Err(miette!("found {}", counted(problems, "problem"))),
    }
}

fn store(context: &Context) -> Result<String> {
    let store = context.store()?;
    store.scratch()?;
    let free = store.free_bytes().into_diagnostic()?;
    Ok(format!(
        "{}, {} free",
        store.dir().display(),
        format_size(free, DECIMAL)
    ))
}

fn sandbox(context: &Context) -> Result<String> {
    let store = context
        .store()
        .map_err(|_| miette!("cannot be tried without a store"))?;
    specnix_sandbox::probe(store.scratch()?.path())?;
    let system = rustix::system::uname();
    Ok(format!(
        "namespaces and overlays work, on Linux {}",
        system.release().to_string_lossy()
    ))
}

fn fetcher() -> Result<Fetcher> {
    let project = Project::around(&std::env::current_dir().into_diagnostic()?)?;
    let mirrors = project.map(|it| it.manifest.mirrors).unwrap_or_default();
    Ok(Fetcher::new(
        Addresses::new(&Config::load()?.mirrors, &mirrors),
        true,
    ))
}

/// Says where downloads would go. Nothing is contacted.
fn mirror(fetcher: &Fetcher, repository: &str) -> Result<String> {
    let addresses = fetcher.addresses(repository)?;
    let addresses: Vec<_> = addresses.iter().map(ToString::to_string).collect();
    Ok(format!("would download from {}", addresses.join(", ")))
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
    let show = [
        "--extra-experimental-features",
        "nix-command",
        "show-config",
    ];
    let settings = printed_by("nix", &show)?;
    let holds = |name: &str, word: &str| {
        let mut pairs = settings.lines().filter_map(|line| line.split_once(" = "));
        pairs.any(|(it, value)| it == name && value.split(' ').any(|it| it == word))
    };
    let wanted = [
        (
            holds("experimental-features", "flakes"),
            "flakes are off",
            "extra-experimental-features = nix-command flakes",
        ),
        (
            !holds("sandbox", "false"),
            "its sandbox is off",
            "sandbox = true",
        ),
    ];
    let lacking = wanted.into_iter().filter(|(is_set, ..)| !is_set);
    let (faults, lines): (Vec<_>, Vec<_>) = lacking.map(|(_, fault, line)| (fault, line)).unzip();
    let verdict = if faults.is_empty() {
        Ok("flakes and the sandbox are on".to_owned())
    } else {
        let cure = format!("add to nix.conf:\n{}", lines.join("\n"));
        Err(miette!(help = cure, "{}", faults.join(", and ")))
    };
    Some(Finding::advice("nix.conf", verdict))
}

fn gpus() -> Finding {
    let verdict = match enter::native_arches() {
        Err(enter::Error::NoGpu) => {
            return Finding::absent("gpu", "running GPU code, and `--arch native`");
        }
        Err(error) => Err(error.into()),
        Ok(_) if access(AMD_DEVICE, Access::WRITE_OK) == Err(Errno::ACCESS) => Err(miette!(
            help = "join the group that owns it, usually `render`, and log in again",
            "you may not open {AMD_DEVICE}"
        )),
        Ok(arches) => Ok(arches
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(", ")),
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
        Self {
            state: if result.is_ok() {
                State::Ok
            } else {
                State::Warning
            },
            ..Self::of(subject, result)
        }
    }

    fn of(subject: &'static str, result: Result<String>) -> Self {
        let (state, detail, cure) = match result {
            Ok(detail) => (State::Ok, detail, None),
            Err(report) => (
                State::Problem,
                format!("{report:#}"),
                report.help().map(|cure| cure.to_string()),
            ),
        };
        Self {
            subject,
            state,
            detail,
            cure,
        }
    }

    fn lines(&self) -> String {
        let state = match self.state {
            State::Ok => "ok",
            State::Absent => "absent",
            State::Warning => "warning",
            State::Problem => "PROBLEM",
        };
        let cure = self.cure.iter().flat_map(|cure| cure.lines());
        let mut lines = vec![format!("{state:<8}{:<12} {}", self.subject, self.detail)];
        lines.extend(cure.map(|line| format!("{:21}{line}", "")));
        lines.join("\n")
    }
}
