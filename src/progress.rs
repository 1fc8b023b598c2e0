//! Shows a build's events: bars on a terminal, a few plain lines elsewhere, everything with `-v`.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use humansize::{DECIMAL, format_size};
use indicatif::{ProgressBar, ProgressStyle};
use specnix_base::lock;
use specnix_build::{Event, Events, Forecast, Work};
use specnix_compile::{Counts, Tally};
use specnix_plan::{NodeId, Plan};
use specnix_sandbox::Usage;

use super::Printer;
use super::printer::{counted, size};
use super::step_names::{MOST_ARCHES_NAMED, StepNames};

const REDRAW: Duration = Duration::from_millis(200);
/// Without bars, a sign of life is printed this often.
const HEARTBEAT: Duration = Duration::from_secs(30);
const WIDEST_HEARTBEAT: usize = 120;
/// Smaller downloads are over before a bar of their own could be read.
const BYTES_WORTH_A_BAR: u64 = 4_000_000;

const DOWNLOAD_BAR: &str =
    "{prefix:32!} [{bar:24}] {decimal_bytes}/{decimal_total_bytes} {decimal_bytes_per_sec}";
const STEPS_BAR: &str = "{prefix:32!} [{bar:24}] {pos}/{len} {wide_msg}";
const SCRIPT_BAR: &str = "{prefix:32!} {elapsed_precise} {wide_msg}";
const COMPILES_BAR: &str = "  {wide_msg}";

/// Draws the builds of one run of the program.
pub(crate) struct Progress {
    printer: Printer,
    names: Mutex<StepNames>,
    /// `None` between builds.
    bars: Mutex<Option<Bars>>,
}

/// The bars also keep the counts when they are hidden.
struct Bars {
    printer: Printer,
    names: StepNames,
    downloads: ProgressBar,
    steps: ProgressBar,
    running: BTreeMap<NodeId, ProgressBar>,
    received: BTreeMap<NodeId, u64>,
    /// Root steps that have compiled something, and the bar that says how much.
    compiles: BTreeMap<NodeId, (Tally, ProgressBar)>,
    last_heartbeat: Instant,
}

impl Progress {
    /// Prints through this printer.
    pub(crate) fn new(printer: &Printer) -> Self {
        Self {
            printer: printer.clone(),
            names: Mutex::default(),
            bars: Mutex::new(None),
        }
    }

    /// From now on, a spec's build goes by its target's name.
    pub(crate) fn name_steps(&self, plan: &Plan) {
        *lock(&self.names) = StepNames::new(plan);
    }
}

impl Events for Progress {
    fn emit(&self, event: Event<'_>) {
        let mut bars = lock(&self.bars);
        match (event, &mut *bars) {
            (Event::Planned(forecast), _) => {
                // Only what a run with no work prints is ever printed again.
                self.printer.end_transcript();
                let names = lock(&self.names).clone();
                *bars = Some(Bars::new(&self.printer, names, forecast));
            }
            (Event::Ended, _) => *bars = None,
            (event, Some(bars)) => bars.show(event),
            (_, None) => {}
        }
    }
}

impl Bars {
    fn new(printer: &Printer, names: StepNames, forecast: &Forecast) -> Self {
        let (fetched, downloaded) = (forecast.fetch_bytes(), forecast.download_bytes());
        if !forecast.fetch.is_empty() {
            let paths = counted(forecast.fetch.len(), "path");
            let size = size(fetched);
            printer.status(format_args!("fetching {paths} ({size}) from the cache"));
        }
        if !forecast.download.is_empty() {
            let files = counted(forecast.download.len(), "file");
            let size = size(downloaded);
            printer.status(format_args!("downloading {files} ({size})"));
        }
        let total = |label: &str, template, length| {
            let bar = bar(label, template, length);
            if length == 0 {
                bar
            } else {
                printer.bars.add(bar)
            }
        };
        Self {
            printer: printer.clone(),
            names,
            downloads: total("downloads", DOWNLOAD_BAR, fetched + downloaded),
            steps: total("steps", STEPS_BAR, forecast.build.len() as u64),
            running: BTreeMap::new(),
            received: BTreeMap::new(),
            compiles: BTreeMap::new(),
            last_heartbeat: Instant::now(),
        }
    }

    fn show(&mut self, event: Event<'_>) {
        match event {
            Event::Waiting(id) => self.printer.status(format_args!(
                "waiting for another specnix, which is making {}",
                self.names.of(id)
            )),
            Event::Reused(id, work) => {
                self.printer
                    .detail(format_args!("reusing {}", self.names.of(id)));
                self.count(id, work);
            }
            Event::Started(id, work) => self.started(id, work),
            Event::Received(id, bytes) => self.received(id, bytes),
            Event::Line(id, line) => self.line(id, line),
            Event::Compiled(id, tally) => self.compiled(id, tally),
            Event::Silent(id, lasted, commands) => self.printer.status(format_args!(
                "{} has been quiet for {}, and is running {commands}",
                self.names.of(id),
                span(lasted)
            )),
            Event::Warning(id, text) => self
                .printer
                .warning(format_args!("{}: {text}", self.names.of(id))),
            Event::Finished {
                id,
                work,
                elapsed,
                usage,
            } => {
                self.count(id, work);
                let built = |usage| built(&self.names.of(id), elapsed, usage);
                match (work, usage) {
                    (Work::RootStep, Some(usage)) => self.printer.status(built(usage)),
                    (_, Some(usage)) => self.printer.detail(built(usage)),
                    (_, None) => {}
                }
                if let Some((tally, bar)) = self.compiles.remove(id) {
                    bar.finish_and_clear();
                    self.printer
                        .status(format_args!("  {}", compiled(&tally, None)));
                }
            }
            Event::Planned(_) | Event::Ended => {}
        }
    }

    fn started(&mut self, id: &NodeId, work: Work) {
        let name = self.names.of(id);
        let own_bar = match work {
            Work::Download(size) => {
                self.printer.detail(format_args!("downloading {name}"));
                match size {
                    Some(size) if size < BYTES_WORTH_A_BAR => None,
                    Some(size) => Some(bar(&name, DOWNLOAD_BAR, size)),
                    None => Some(bar(&name, SCRIPT_BAR, 0).with_message("fetching with git")),
                }
            }
            Work::Copy => None,
            Work::Unpack => {
                self.printer.detail(format_args!("unpacking {name}"));
                self.steps.set_message(format!("unpacking {name}"));
                None
            }
            Work::RootStep if self.printer.bars.is_hidden() => {
                self.printer.status(format_args!("building {name}"));
                None
            }
            Work::ToolStep | Work::RootStep => {
                self.printer.detail(format_args!("building {name}"));
                Some(bar(&name, SCRIPT_BAR, 0))
            }
        };
        if let Some(bar) = own_bar.filter(|_| !self.printer.bars.is_hidden()) {
            let bar = self.printer.bars.add(bar);
            bar.enable_steady_tick(REDRAW);
            self.running.insert(id.clone(), bar);
        }
    }

    fn received(&mut self, id: &NodeId, bytes: u64) {
        let before = self.received.insert(id.clone(), bytes).unwrap_or(0);
        let total = self.downloads.position() + bytes - before;
        self.downloads.set_position(total);
        if let Some(bar) = self.running.get(id) {
            bar.set_position(bytes);
        }
        if self.heartbeat_is_due() {
            let [done, all] = [total, self.downloads.length().unwrap_or(0)].map(size);
            self.printer.status(format!("downloaded {done} of {all}"));
        }
    }

    fn line(&mut self, id: &NodeId, line: &str) {
        if self.printer.verbose {
            self.printer
                .detail(format_args!("{}> {line}", self.names.of(id)));
        } else if let Some(bar) = self.running.get(id) {
            bar.set_message(line.to_owned());
        } else if !self.compiles.contains_key(id) && self.heartbeat_is_due() {
            self.printer.status(format_args!(
                "{}> {line:.WIDEST_HEARTBEAT$}",
                self.names.of(id)
            ));
        }
    }

    fn compiled(&mut self, id: &NodeId, tally: &Tally) {
        let text = compiled(tally, Some(Instant::now()));
        if self.heartbeat_is_due() {
            self.printer
                .status(format_args!("{}: {text}", self.names.of(id)));
        }
        let (shown, own_bar) = self.compiles.entry(id.clone()).or_insert_with(|| {
            let own_bar = bar("", COMPILES_BAR, 0);
            let own_bar = match self.running.get(id) {
                Some(step) => self.printer.bars.insert_after(step, own_bar),
                None => own_bar,
            };
            (Tally::default(), own_bar)
        });
        shown.clone_from(tally);
        own_bar.set_message(text);
    }

    /// Moves the totals past a node that is now in the store.
    fn count(&mut self, id: &NodeId, work: Work) {
        if let Some(bar) = self.running.remove(id) {
            bar.finish_and_clear();
        }
        if let Work::Download(Some(size)) = work {
            self.received(id, size);
            if Some(self.downloads.position()) == self.downloads.length() {
                self.downloads.finish_and_clear();
            }
        } else if work.is_step() {
            self.steps.set_message("");
            self.steps.inc(1);
        }
    }

    fn heartbeat_is_due(&mut self) -> bool {
        let due = self.printer.bars.is_hidden() && self.last_heartbeat.elapsed() >= HEARTBEAT;
        if due {
            self.last_heartbeat = Instant::now();
        }
        due
    }
}

impl Drop for Bars {
    fn drop(&mut self) {
        for bar in self.running.values().chain([&self.downloads, &self.steps]) {
            bar.finish_and_clear();
        }
        for (_, bar) in self.compiles.values() {
            bar.finish_and_clear();
        }
    }
}

/// A bar that is drawn only once it is added to the printer's.
fn bar(label: &str, template: &str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are tested");
    let bar = ProgressBar::hidden().with_style(style.progress_chars("=> "));
    bar.set_length(length);
    bar.with_prefix(label.to_owned())
}

fn built(name: &str, elapsed: Duration, usage: Usage) -> String {
    format!(
        "built {name} in {} ({} of CPU, {} of memory)",
        span(elapsed),
        span(usage.cpu),
        format_size(usage.peak_memory, DECIMAL.decimal_places(0))
    )
}

/// With the time given, it also estimates what is left.
fn compiled(tally: &Tally, now: Option<Instant>) -> String {
    let mut parts = vec![format!("{} done", counted(tally.done(), "unit"))];
    parts.push(format!("{} reused", tally.units.reused));
    let fetched = || format!("{} from the cache", counted(tally.fetched, "step"));
    parts.extend((tally.fetched > 0).then(fetched));
    parts.extend((tally.whole > 0).then(|| format!("{} uncached", tally.whole)));
    if let Some(now) = now {
        parts.extend(tally.left().map(|left| format!("about {left} left")));
        let time_left = tally.time_left(now);
        parts.extend(time_left.map(|time| format!("{} to go", span(time))));
    }
    let arches = by_arch(tally).into_iter();
    let arches = arches.map(|(arch, n)| format!("{arch} {} compiled, {} reused", n.run, n.reused));
    let parts: Vec<_> = [parts.join(", ")].into_iter().chain(arches).collect();
    parts.join("; ")
}

/// The device compiles of each arch. Of many arches, those are summed that fared alike.
pub(crate) fn by_arch(tally: &Tally) -> Vec<(String, Counts)> {
    let mut groups = BTreeMap::<_, (Vec<&str>, Counts)>::new();
    for (number, (arch, counts)) in tally.arches.iter().enumerate() {
        let is_one_of_few = tally.arches.len() <= MOST_ARCHES_NAMED;
        let kind = if is_one_of_few {
            number
        } else {
            usize::from(counts.run > 0)
        };
        let (names, sum) = groups.entry(kind).or_default();
        names.push(arch);
        (sum.run, sum.reused) = (sum.run + counts.run, sum.reused + counts.reused);
    }
    let named = groups.into_values().map(|(names, sum)| match names[..] {
        [only] => (only.to_owned(), sum),
        _ => (format!("{} arches:", names.len()), sum),
    });
    named.collect()
}

pub(crate) fn span(time: Duration) -> String {
    match time.as_secs() {
        0..60 => format!("{:.1}s", time.as_secs_f64()),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_template_is_valid() {
        for template in [DOWNLOAD_BAR, STEPS_BAR, SCRIPT_BAR, COMPILES_BAR] {
            assert_eq!(bar("label", template, 7).length(), Some(7));
        }
    }

    #[test]
    fn a_line_stays_short_with_eight_arches_and_names_a_new_one() {
        let mut tally = Tally::default();
        for arch in [52, 61, 70, 75, 80, 86, 89, 90] {
            let run = usize::from(arch == 90);
            (tally.arches).insert(
                format!("sm_{arch}"),
                Counts {
                    run,
                    reused: 1 - run,
                },
            );
        }
        let expected =
            "0 units done, 0 reused; 7 arches: 0 compiled, 7 reused; sm_90 1 compiled, 0 reused";
        assert_eq!(compiled(&tally, None), expected);
    }

    #[test]
    fn times_are_shown_in_at_most_two_units() {
        let spans = [1_500, 61_000, 7_380_000].map(|millis| span(Duration::from_millis(millis)));
        assert_eq!(spans, ["1.5s", "1m 01s", "2h 03m"]);
    }
}
