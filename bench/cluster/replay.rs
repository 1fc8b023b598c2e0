//! A cluster with no workers, for bench/cluster.sh. It really runs the steps of the unit `k0000.cu`.
//! For any other `kNNNN.cu` it waits as long as those took, and gives results of their sizes.
//!
//! It prints its port, and when its input ends, what it has replayed.

#![expect(clippy::print_stdout, reason = "it reports to a script")]

#[path = "../../tests/it/cluster/stand_in.rs"]
mod stand_in;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use regex::Regex;
use specnix_base::digest::Digest;
use specnix_base::lock;
use specnix_compile::shipping::{ORDER, Order, REPORT, Report, decode, encode};
use stand_in::{Server, Settings, Task, api};
use tonic::Status;

const RECORDED: &str = "k0000";

struct Replayer {
    unit: Regex,
    /// By the step's arguments, as they were for the recorded unit.
    reports: Mutex<HashMap<String, Arc<Report>>>,
    /// When each replayed step began, and how long it took.
    steps: Mutex<Vec<(Instant, Duration)>>,
}

impl Replayer {
    fn run(&self, server: &Server, task: &Task) -> Result<api::ActionResult, Status> {
        let began = Instant::now();
        let top: api::Directory = server.message(task.action.input_root_digest.as_ref())?;
        let order = top.files.iter().find(|it| it.name == ORDER).unwrap();
        let packed = server.blob(order.digest.as_ref())?;
        let args = decode::<Order>(&packed)?.args.join(" ");
        let key = self.unit.replace_all(&args, RECORDED).into_owned();
        let unit = self.unit.find(&args).map(|it| it.as_str());
        let recorded = lock(&self.reports).get(&key).cloned();
        // ptxas is not told the unit's name.
        let is_recording = unit.map_or(lock(&self.steps).is_empty(), |it| it == RECORDED);
        let Some(recorded) = recorded.filter(|_| !is_recording) else {
            let result = server.run(task)?;
            let report = result.output_files.iter().find(|it| it.path == REPORT);
            let report = decode(&server.blob(report.unwrap().digest.as_ref())?)?;
            lock(&self.reports).insert(key, Arc::new(report));
            return Ok(result);
        };

        let mut report = Report::clone(&recorded);
        let rename = |text: &str| text.replace(RECORDED, unit.unwrap_or(RECORDED));
        report.order = Digest::of(&packed);
        for (_, path) in report.calls.iter_mut().filter(|it| it.1.contains(RECORDED)) {
            *path = rename(path);
        }
        report.stderr = rename(&String::from_utf8_lossy(&report.stderr))
            .into_bytes()
            .into();
        report.written = (report.written.into_iter().map(|it| (rename(&it.0), it.1))).collect();
        let mut files = Vec::new();
        for output in &mut report.outputs {
            // No two units may give the same bytes, or the next step would be a hit.
            output.digest = Digest::of_json(&(output.digest, report.order));
            if let Some(bytes) = &mut output.bytes {
                bytes.extend(report.order.to_string().bytes());
                (output.digest, output.size) = (Digest::of(&bytes), bytes.len() as u64);
            }
            let (hash, size_bytes) = (output.digest.to_string(), output.size.cast_signed());
            files.push(api::Digest { hash, size_bytes });
        }
        files.push(server.add(&encode(&report)?));
        let files = (task.command.output_paths.iter().rev()).zip(files.into_iter().rev());
        let files = files.map(|(path, digest)| api::OutputFile {
            path: path.clone(),
            digest: Some(digest),
            ..api::OutputFile::default()
        });
        let took = report.finished.usage.cpu;
        lock(&self.steps).push((began, took));
        std::thread::sleep(took.saturating_sub(began.elapsed()));
        Ok(api::ActionResult {
            output_files: files.collect(),
            ..api::ActionResult::default()
        })
    }
}

fn main() -> std::io::Result<()> {
    let replayer = Arc::new(Replayer {
        unit: Regex::new("k[0-9]{4}").unwrap(),
        reports: Mutex::default(),
        steps: Mutex::default(),
    });
    let settings = Settings {
        compresses: true,
        delay: Duration::from_millis(20),
        ..Settings::default()
    };
    let own = Arc::clone(&replayer);
    let (server, port) = Server::start(settings, Box::new(move |it, task| Some(own.run(it, task))));
    println!("{port}");
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    server.clean();

    // The slots that were busy at each second, of which the median leaves out the start and the end.
    let steps = lock(&replayer.steps);
    let start = steps
        .iter()
        .map(|it| it.0)
        .min()
        .unwrap_or_else(Instant::now);
    let busy_at = |second| {
        let time = start + Duration::from_secs(second);
        let running = steps
            .iter()
            .filter(|it| (it.0..it.0 + it.1).contains(&time));
        running.count()
    };
    let mut busy: Vec<_> = (0..start.elapsed().as_secs()).map(busy_at).collect();
    busy.sort_unstable();
    println!("{} {}", steps.len(), busy[busy.len() / 2]);
    Ok(())
}
