//! Runs a [`Run`] in its sandbox, as a tool step or a root step, and keeps its log.

use std::fs::Permissions;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use specnix_base::digest::Digest;
use specnix_plan::{NodeId, Recipe, Run};
use specnix_sandbox::{
    Exit, Finished, JOBS_VARIABLE, Mount, Request, Root, Streams, Usage, for_each_line, printable,
};
use specnix_store::STORE_DIR;

use super::build_run::BuildRun;
use super::failure::{self, Failure};
use super::silence::Silence;
use super::{Error, Event, why};

/// An output's name depends on its content, so a script writes under a stand-in.
const UNKNOWN_HASH: &str = "00000000000000000000000000000000";
const MOST_WARNING_BYTES: u64 = 1 << 20;

/// One attempt at a script.
pub(super) struct Script<'a> {
    pub(super) build: &'a BuildRun<'a>,
    pub(super) id: &'a NodeId,
    pub(super) key: Digest,
    pub(super) run: &'a Run,
    /// An empty folder on the store's disk, which holds all that the script can write.
    pub(super) scratch: &'a Path,
}

impl Script<'_> {
    /// Returns where the output lies, and what making it took.
    pub(super) fn execute(&self) -> Result<(PathBuf, Usage), Error> {
        match &self.run.root {
            Some(root) => self.root_step(root).map_err(|it| self.keep_if_failed(it)),
            None => self.tool_step(),
        }
    }

    /// Keeps the folders of a spec's failed build if that was asked for, and says how to go on.
    fn keep_if_failed(&self, error: Error) -> Error {
        let is_spec = self.run.runs_spec();
        match error {
            // A step that was stopped for another's failure has nothing to show.
            Error::Failed(mut failure) if is_spec && failure.exit != Exit::Stopped => {
                failure.next = Some(if self.build.executor.keeps_failed {
                    self.keep(&failure.step)
                        .unwrap_or_else(|error| format!("its folders could not be kept: {error}"))
                } else {
                    "to look around, build with `--keep-failed`, then run `specnix shell --build` \
                     with the same target"
                        .to_owned()
                });
                Error::Failed(failure)
            }
            other => other,
        }
    }

    fn keep(&self, step: &str) -> Result<String, Error> {
        let store = self.build.executor.store;
        let aside = store.keep_folders(step, self.scratch)?;
        let aside =
            aside.map(|it| format!(". The edited ones from before are now in {}", it.display()));
        Ok(format!(
            "its folders are kept in {}; `specnix shell --build` with the same target enters them{}",
            store.kept_folder(step)?.display(),
            aside.unwrap_or_default()
        ))
    }

    fn layers(&self, root: &NodeId) -> Vec<PathBuf> {
        let layers = self.build.graph.needs(root).into_iter();
        layers.map(|layer| self.build.real_path(layer)).collect()
    }

    /// Lays out a root step's folders, and describes its sandbox.
    pub(super) fn root_request(&self, root: &NodeId) -> Result<Request, Error> {
        let mut request = self.request(Root::Layers(self.layers(root)), "/bin/bash")?;
        request.args.push("/step/script".into());
        let out = self.folder("out", 0o755)?;
        request.mounts.push(Mount::writable(out, "/out"));
        let step = self.scratch.join("step");
        for (name, input) in &self.run.inputs {
            request.mounts.extend(self.place_input(&step, name, input)?);
        }
        specnix_store::normalise(&step)?;
        Ok(request)
    }

    fn root_step(&self, root: &NodeId) -> Result<(PathBuf, Usage), Error> {
        let mut request = self.root_request(root)?;
        let limit = self.build.executor.settings.time_limit;
        request.limits.time = limit.filter(|_| self.run.runs_spec());
        let out = self.scratch.join("out");
        let content = |id: &NodeId| Some(self.build.output(id).hash);
        let (store, graph) = (self.build.executor.store, self.build.graph);
        why::remember(store, graph, self.name(), self.run, &content)?;
        let usage = if let Some(finished) = self.run_on_builder(&request)? {
            // Of a builder's state, only the log tells.
            let machine = failure::Machine {
                killed_for_memory: false,
                free_disk: u64::MAX,
            };
            self.judge(finished, machine)?
        } else if let Some(service) = self.build.compiles()? {
            let step = specnix_compile::PackageStep {
                compiles: compiles_of(self.name(), self.run, self.key),
                layers: &self.layers(root),
                mounts: &request.mounts,
                folder: &self.scratch.join("run"),
                sampler: self.build.executor.sampler,
            };
            self.run_with_compiles(&service, step, request.clone())?
        } else {
            self.run_to_success(&request, &Silence::new(), &|_| ())?
        };
        self.emit_warnings(&out.join("warnings"))?;
        Ok((out, usage))
    }

    /// What its compiles use in their own sandboxes counts as the step's.
    fn run_with_compiles(
        &self,
        service: &specnix_compile::Service,
        step: specnix_compile::PackageStep<'_>,
        mut request: Request,
    ) -> Result<Usage, Error> {
        let silence = Silence::new();
        let progress = |tally: &specnix_compile::Tally| {
            silence.end();
            self.build.emit(Event::Compiled(self.id, tally));
        };
        let compiles = specnix_compile::Server::open(service, step, &progress)?;
        request.mounts.extend_from_slice(compiles.mounts());
        let jobs = self.build.executor.placement().all_slots();
        request.env.insert(JOBS_VARIABLE.into(), jobs.to_string());
        let own = compiles
            .serve(|| self.run_to_success(&request, &silence, &|line| compiles.read_line(line)))?;
        let tally = compiles.finish()?;
        self.build.count_compiles(self.key, &tally);
        Ok(Usage {
            cpu: own.cpu + tally.cpu,
            peak_memory: own.peak_memory.max(tally.peak_memory),
        })
    }

    /// Writes a text into `/step`, or makes the mount point for any other input.
    fn place_input(&self, step: &Path, name: &str, input: &NodeId) -> Result<Option<Mount>, Error> {
        let stays_inside = Path::new(name)
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        let place = step.join(name);
        if !stays_inside || place.exists() {
            return Err(Error::BadInputName {
                step: self.name().to_owned(),
                name: name.to_owned(),
            });
        }
        fs_err::create_dir_all(place.parent().unwrap_or(step))?;
        if let Recipe::Text { text } = &self.build.graph[input].recipe {
            write_program(&place, text)?;
            return Ok(None);
        }
        let source = self.build.real_path(input);
        if source.is_dir() {
            fs_err::create_dir(&place)?;
        } else {
            fs_err::write(&place, "")?;
        }
        Ok(Some(Mount::read_only(
            source,
            Path::new("/step").join(name),
        )))
    }

    fn tool_step(&self) -> Result<(PathBuf, Usage), Error> {
        let busybox = self.build.graph.busybox();
        let program = format!("{}/usr/bin/busybox", self.build.output(busybox).path);
        let mut request = self.request(Root::Empty, &program)?;
        // Debian's static busybox finds its applets with no links to them.
        request.args = ["sh", "-e", "/step/script"].map(Into::into).into();

        let new_store = self.folder("store", 0o755)?;
        request.mounts.push(Mount::writable(&new_store, STORE_DIR));
        let mut needs = self.build.graph.needs(self.id);
        needs.sort();
        needs.dedup();
        for need in needs {
            let target = self.build.output(need).path.to_string();
            request
                .mounts
                .push(Mount::read_only(self.build.real_path(need), target));
        }
        for (name, input) in &self.run.inputs {
            request
                .env
                .insert(name.clone(), self.build.output(input).path.to_string());
        }
        let basename = format!("{UNKNOWN_HASH}-{}", self.name());
        request
            .env
            .insert("out".into(), format!("{STORE_DIR}/{basename}"));

        let usage = self.run_to_success(&request, &Silence::new(), &|_| ())?;
        let out = new_store.join(basename);
        if out.symlink_metadata().is_err() {
            return Err(Error::NoOutput {
                step: self.name().to_owned(),
            });
        }
        Ok((out, usage))
    }

    /// What both kinds of step get. The script is a file, since a variable holds only 128 KiB.
    fn request(&self, root: Root, program: &str) -> io::Result<Request> {
        let step = self.folder("step", 0o755)?;
        write_program(&step.join("script"), &self.run.script)?;
        let mut request = Request::new(root, program);
        request.cwd = "/build".into();
        request.env.clone_from(&self.run.env);
        let jobs = self.build.executor.settings.jobs;
        request.env.insert(JOBS_VARIABLE.into(), jobs.to_string());
        request.mounts = vec![
            Mount::read_only(step, "/step"),
            Mount::writable(self.folder("build", 0o755)?, "/build"),
            Mount::writable(self.folder("tmp", 0o1777)?, "/tmp"),
        ];
        Ok(request)
    }

    /// The mode is set outright, so that the user's umask does not show inside.
    fn folder(&self, name: &str, mode: u32) -> io::Result<PathBuf> {
        let folder = self.scratch.join(name);
        fs_err::create_dir_all(&folder)?;
        fs_err::set_permissions(&folder, Permissions::from_mode(mode))?;
        Ok(folder)
    }

    fn run_to_success(
        &self,
        request: &Request,
        silence: &Silence,
        read_line: &dyn Fn(&str),
    ) -> Result<Usage, Error> {
        let store = self.build.executor.store;
        let log = store.create_log(&self.key, self.name())?;
        let kills_before = failure::out_of_memory_kills();
        let finished = self.run_logged(request, log, silence, read_line)?;
        let machine = failure::Machine {
            killed_for_memory: failure::out_of_memory_kills() > kills_before,
            free_disk: store.free_bytes()?,
        };
        self.judge(finished, machine)
    }

    fn judge(&self, finished: Finished, machine: failure::Machine) -> Result<Usage, Error> {
        if finished.exit.success() {
            return Ok(finished.usage);
        }
        let store = self.build.executor.store;
        let mut failure = Failure::read(
            self.id,
            self.name(),
            finished,
            store.log_path(&self.key),
            machine,
        )?;
        if finished.exit == Exit::TimedOut {
            let fix = "raise `--time-limit`. The compiles that ended are kept for the next build";
            failure.fix = Some(fix.into());
        }
        Err(Error::Failed(Box::new(failure)))
    }

    /// Output goes through a pipe: a file would be emptied by `echo >/dev/stderr`.
    fn run_logged(
        &self,
        request: &Request,
        mut log: fs_err::File,
        silence: &Silence,
        read_line: &dyn Fn(&str),
    ) -> Result<Finished, Error> {
        let (streams, output) = Streams::with_one_pipe()?;
        let running = match self.build.executor.variation {
            Some(variation) => variation.spawn(request, self.scratch, streams)?,
            None => request.spawn(streams)?,
        };
        self.build.sandboxes.add(self.id, running.stopper());
        let report =
            |lasted, commands: &str| self.build.emit(Event::Silent(self.id, lasted, commands));
        let finished = silence.watch(running.processes(), request.limits.time, report, || {
            for_each_line(output, |line, text| {
                silence.end();
                read_line(text);
                self.build.emit(Event::Line(self.id, text));
                log.write_all(line)
            })?;
            // A script may close its log long before it ends.
            Ok(running.wait()?)
        });
        self.build.sandboxes.remove(self.id);
        finished
    }

    fn emit_warnings(&self, file: &Path) -> io::Result<()> {
        // A link would be followed on the host.
        if !file
            .symlink_metadata()
            .is_ok_and(|metadata| metadata.is_file())
        {
            return Ok(());
        }
        let mut bytes = Vec::new();
        fs_err::File::open(file)?
            .take(MOST_WARNING_BYTES)
            .read_to_end(&mut bytes)?;
        let lines = bytes.split(|byte| *byte == b'\n').map(printable);
        for line in lines.filter(|line| !line.is_empty()) {
            self.build.emit(Event::Warning(self.id, &line));
        }
        Ok(())
    }

    fn name(&self) -> &str {
        &self.build.graph[self.id].name
    }
}

/// Names the compiles of the script of this name and key.
pub fn compiles_of(name: &str, run: &Run, key: Digest) -> specnix_compile::Compiles {
    let package = run.env.get("RPM_PACKAGE_NAME").map_or(name, String::as_str);
    specnix_compile::Compiles {
        key,
        name: name.to_owned(),
        package: package.to_owned(),
    }
}

fn write_program(path: &Path, text: &str) -> io::Result<()> {
    fs_err::write(path, text)?;
    fs_err::set_permissions(path, Permissions::from_mode(0o555))
}
