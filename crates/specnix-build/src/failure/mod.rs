//! Reads a failed script's log for the lines that tell why, and for a fix.

mod patterns;

use std::fmt;
use std::io::{self, BufReader};
use std::path::PathBuf;

use humansize::{DECIMAL, format_size};
use miette::Diagnostic;
use patterns::Patterns;
use serde::Deserialize;
use specnix_cmake::FileKind;
use specnix_plan::NodeId;
use specnix_sandbox::{Exit, Finished};

/// With less than this free, the disk is taken to be full.
const NEARLY_NO_BYTES: u64 = 1 << 20;

/// A script that failed.
#[derive(Debug, thiserror::Error)]
pub struct Failure {
    /// Its node.
    pub node: NodeId,
    /// Its name.
    pub step: String,
    /// How it ended.
    pub exit: Exit,
    /// The first errors near the end of its log, and that end.
    pub lines: Vec<String>,
    /// The last line that it printed.
    pub last_line: String,
    /// Its whole log.
    pub log: PathBuf,
    /// What it ran out of, if anything.
    pub exhausted: Option<Resource>,
    /// What may fix it.
    pub fix: Option<String>,
    /// The file that it has not found, if that is the cause.
    pub missing: Option<Missing>,
    /// How to look further into it.
    pub next: Option<String>,
}

/// Something that a script can run out of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resource {
    /// Space on the store's file system.
    Disk,
    /// Memory.
    Memory,
}

/// A file that a script has not found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Missing {
    /// What it is.
    pub kind: FileKind,
    /// As the script has named it.
    pub name: String,
}

/// The state of the machine just after a failure.
#[derive(Clone, Copy)]
pub(super) struct Machine {
    /// Whether the kernel killed any process for memory while the script ran.
    pub(super) killed_for_memory: bool,
    pub(super) free_disk: u64,
}

impl Failure {
    /// Reads the log of a script that its caller ran, by that log alone.
    pub fn of_log(node: &NodeId, step: &str, finished: Finished, log: PathBuf) -> io::Result<Self> {
        let disk = rustix::fs::statvfs(&log)?;
        let machine = Machine {
            killed_for_memory: false,
            free_disk: disk.f_bavail * disk.f_frsize,
        };
        Self::read(node, step, finished, log, machine)
    }

    pub(super) fn read(
        node: &NodeId,
        step: &str,
        finished: Finished,
        log: PathBuf,
        machine: Machine,
    ) -> io::Result<Self> {
        let patterns = Patterns::built_in();
        let lines = patterns.recent_lines(BufReader::new(fs_err::File::open(&log)?))?;
        let (exhausted, fix) = diagnose(&patterns, &lines, finished, machine);
        Ok(Self {
            node: node.clone(),
            step: step.to_owned(),
            exit: finished.exit,
            lines: patterns.telling(&lines),
            last_line: lines.last().cloned().unwrap_or_default(),
            log,
            missing: patterns.missing(&lines).filter(|_| exhausted.is_none()),
            exhausted,
            fix,
            next: None,
        })
    }
}

fn diagnose(
    patterns: &Patterns,
    lines: &[String],
    finished: Finished,
    machine: Machine,
) -> (Option<Resource>, Option<String>) {
    let was_killed = finished.exit.is_kill() || patterns.show_a_kill(lines);
    let (exhausted, fix) = if machine.free_disk < NEARLY_NO_BYTES {
        (Some(Resource::Disk), None)
    } else if machine.killed_for_memory && was_killed {
        (Some(Resource::Memory), None)
    } else {
        patterns.cause(lines).unwrap_or_default()
    };
    let fix = match exhausted {
        Some(Resource::Disk) => Some(format!(
            "the store's disk has {} free. Free some space, for example with `specnix store gc`, \
             or use `--store DIR` on a larger disk",
            format_size(machine.free_disk, DECIMAL)
        )),
        Some(Resource::Memory) => Some(format!(
            "its largest process held {}. Run fewer at once with `-j N`, or add memory or swap",
            format_size(finished.usage.peak_memory, DECIMAL)
        )),
        None => fix,
    };
    (exhausted, fix)
}

/// How many processes the kernel has killed for memory since it started, if it says.
pub(super) fn out_of_memory_kills() -> Option<u64> {
    let counters = fs_err::read_to_string("/proc/vmstat").ok()?;
    counters
        .lines()
        .find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.exhausted {
            Some(Resource::Disk) => "ran out of disk space and failed",
            Some(Resource::Memory) => "ran out of memory and failed",
            None => "failed",
        };
        write!(f, "{} {what} with {}", self.step, self.exit)?;
        self.lines
            .iter()
            .try_for_each(|line| write!(f, "\n  {line}"))
    }
}

impl Diagnostic for Failure {
    fn code(&self) -> Option<Box<dyn fmt::Display + '_>> {
        Some(Box::new("specnix::build::failed"))
    }

    fn help(&self) -> Option<Box<dyn fmt::Display + '_>> {
        let log = format!("the whole log is at {}", self.log.display());
        let lines = self.fix.iter().chain([&log]).chain(&self.next);
        Some(Box::new(lines.cloned().collect::<Vec<_>>().join("\n")))
    }
}

#[cfg(test)]
mod tests {
    use specnix_sandbox::Usage;

    use super::*;

    const HEALTHY: Machine = Machine {
        killed_for_memory: false,
        free_disk: 1 << 40,
    };

    fn diagnosis(line: &str, machine: Machine) -> (Option<Resource>, Option<String>) {
        let finished = Finished {
            exit: Exit::Code(2),
            usage: Usage::default(),
        };
        diagnose(&Patterns::built_in(), &[line.to_owned()], finished, machine)
    }

    #[test]
    fn a_fix_names_what_is_missing() {
        let line = "a.c:1:10: fatal error: zlib.h: No such file or directory";
        assert!(diagnosis(line, HEALTHY).1.unwrap().contains("`zlib.h`"));
    }

    #[test]
    fn memory_is_blamed_only_when_the_kernel_and_the_log_agree() {
        let killed = "g++: fatal error: Killed signal terminated program cc1plus";
        let short = Machine {
            killed_for_memory: true,
            ..HEALTHY
        };
        assert_eq!(diagnosis(killed, short).0, Some(Resource::Memory));
        assert_eq!(diagnosis(killed, HEALTHY).0, None);
        assert_eq!(diagnosis("a.c:1:1: error: expected ';'", short).0, None);
    }
}
