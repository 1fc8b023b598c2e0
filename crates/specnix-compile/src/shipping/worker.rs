//! The worker's end: lays a parcel's files out as they were, and runs its order in a sandbox.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use fs_err::os::unix::fs::{OpenOptionsExt, symlink};
use specnix_base::digest::Digest;
use specnix_sandbox::{Access, Finished, HOST_TEMPORARY_FOLDER, Mount, Request, Root, Seen};
use walkdir::WalkDir;

use super::{FILES, ORDER, Order, REPORT, Report, decode, encode, input_name, output_name};
use crate::files::{STORE_TIME, TEMPORARY_FOLDER, below};
use crate::launcher::write_tools;
use crate::temporary::{read_plain, with_true_names};
use crate::{Kind, Output, Stage};

/// From this size, the text of `cudafe++` stays in a cluster's storage. It is cheap to make again.
const LARGE_TEXT: u64 = 64 << 10;

/// The worker could not run an order. What the compiler does is never such an error.
#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    /// Its files could not be handled.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Its sandbox could not be made.
    #[error(transparent)]
    Sandbox(#[from] specnix_sandbox::Error),
}

/// One order, and the folder in which it runs.
struct Worker<'a> {
    order: &'a Order,
    parcel: &'a Path,
    home: PathBuf,
    /// What the sandbox gets as `/`, and as its temporary folder.
    tree: PathBuf,
    temporary: PathBuf,
}

/// Runs the parcel that a folder holds, over these layers, and leaves its report there.
pub fn run_order(parcel: &Path, layers: &[PathBuf]) -> Result<(), WorkerError> {
    let packed = fs_err::read(parcel.join(ORDER))?;
    let (order, home) = (&decode(&packed)?, parcel.join("home"));
    let worker = Worker {
        order,
        parcel,
        tree: home.join("tree"),
        temporary: home.join("tmp"),
        home,
    };
    let report = worker.run(Digest::of(packed), layers);
    specnix_store::remove_tree(&worker.home).map_err(io::Error::other)?;
    Ok(fs_err::write(parcel.join(REPORT), encode(&report?)?)?)
}

impl Worker<'_> {
    fn run(&self, order: Digest, layers: &[PathBuf]) -> Result<Report, WorkerError> {
        let sent = self.lay_out_files()?;
        self.lay_out_inputs()?;
        let (finished, calls) = self.watch(layers)?;
        let mut written = BTreeMap::new();
        for file in files_below(&self.tree)? {
            if !sent.contains(&file) {
                let bytes = fs_err::read(self.place(&file))?;
                written.insert(file, bytes.into());
            }
        }
        Ok(Report {
            order,
            finished,
            calls,
            stdout: fs_err::read(self.home.join("stdout"))?.into(),
            stderr: fs_err::read(self.home.join("stderr"))?.into(),
            written,
            outputs: self.outputs(finished)?,
        })
    }

    fn place(&self, path: &str) -> PathBuf {
        self.tree.join(path.trim_start_matches('/'))
    }

    /// A cluster stages files with any time, and may link those that have the same bytes. Compilers
    /// can tell both of a header, so all but programs and libraries are copied.
    fn lay_out_files(&self) -> io::Result<HashSet<String>> {
        let (order, staged) = (self.order, self.parcel.join(FILES));
        let folders = order.folders.iter().chain(&order.mounted.0);
        let cwd = order.checkout.as_ref().map(|_| &order.cwd);
        for folder in (folders.chain(cwd).map(String::as_str)).chain([TEMPORARY_FOLDER]) {
            fs_err::create_dir_all(self.place(folder))?;
        }
        let files = files_below(&staged)?;
        for path in &files {
            let (from, to) = (staged.join(&path[1..]), self.place(path));
            fs_err::create_dir_all(to.parent().unwrap_or(&to))?;
            let mut source = fs_err::File::open(&from)?;
            let start = specnix_base::read_at_most(&mut source, 4)?;
            if start == b"\x7fELF" && fs_err::hard_link(&from, &to).is_ok() {
                continue;
            }
            let is_program = std::os::unix::fs::MetadataExt::mode(&source.metadata()?) & 0o100 != 0;
            let mut options = fs_err::OpenOptions::new();
            let options = options.write(true).create_new(true);
            let mut copy = options
                .mode(if is_program { 0o555 } else { 0o444 })
                .open(to)?;
            copy.write_all(&start)?;
            io::copy(source.file_mut(), copy.file_mut())?;
            let time = order.times.get(path).unwrap_or(&STORE_TIME).unsigned_abs();
            (copy.file()).set_modified(UNIX_EPOCH + Duration::from_secs(time))?;
        }
        for (original, path) in &order.hard_links {
            fs_err::remove_file(self.place(path))?;
            fs_err::hard_link(self.place(original), self.place(path))?;
        }
        for (path, target) in &order.links {
            symlink(target, self.place(path))?;
        }
        Ok(files.into_iter().collect())
    }

    fn lay_out_inputs(&self) -> io::Result<()> {
        let folder = self.temporary.join(&self.order.folder);
        fs_err::create_dir_all(&folder)?;
        for (number, (name, digest, renames)) in self.order.inputs.iter().enumerate() {
            let bytes = Some(fs_err::read(self.parcel.join(input_name(number)))?);
            let bytes = bytes.filter(|it| Digest::of(it) == *digest);
            let bytes = bytes.and_then(|it| with_true_names(it, renames));
            let damaged = || io::Error::other(format!("the input {name} is damaged"));
            fs_err::write(folder.join(name), bytes.ok_or_else(damaged)?)?;
        }
        if self.order.checkout.is_some() {
            write_tools(&self.temporary)?;
        }
        Ok(())
    }

    fn watch(&self, layers: &[PathBuf]) -> Result<(Finished, Vec<(Access, String)>), WorkerError> {
        let (order, is_on_host) = (self.order, self.order.checkout.is_some());
        let layers = [std::slice::from_ref(&self.tree), layers].concat();
        let mut request = Request::new(Root::Layers(layers), &order.args[0]);
        request.args = order.args[1..].iter().map(Into::into).collect();
        request.env.clone_from(&order.env);
        request.cwd = order.cwd.clone().into();
        let (mut tops, writable) = order.mounted.clone();
        // Outside a sandbox, an action may write anywhere.
        for entry in fs_err::read_dir(&self.tree)?.filter(|_| is_on_host) {
            let entry = entry?;
            let name = entry.file_name().display().to_string();
            tops.extend(entry.file_type()?.is_dir().then_some(name));
        }
        let mount = |top: &String| Mount {
            source: self.place(top),
            target: Path::new("/").join(top),
            writable,
        };
        request.mounts = tops.iter().map(mount).collect();
        (request.mounts).push(Mount::writable(&self.temporary, TEMPORARY_FOLDER));

        let (mut calls, mut known) = (Vec::new(), HashSet::new());
        let see = |seen| {
            if let Seen::Path(access, path) = seen {
                let mut path = path.display().to_string();
                if is_on_host && let Some(rest) = below(TEMPORARY_FOLDER, &path) {
                    path = format!("{HOST_TEMPORARY_FOLDER}/{rest}");
                }
                let call = (access, path);
                calls.extend(known.insert(call.clone()).then_some(call));
            }
            Ok::<_, WorkerError>(())
        };
        let temporary = is_on_host.then_some(TEMPORARY_FOLDER);
        let finished = request.run_watched_on_worker(temporary, &self.home, see)?;
        Ok((finished, calls))
    }

    fn outputs(&self, finished: Finished) -> io::Result<Vec<Output>> {
        let (order, mut outputs) = (self.order, Vec::new());
        let names = order.outputs.iter().filter(|_| finished.exit.success());
        for (number, name) in names.enumerate() {
            let file = self.temporary.join(&order.folder).join(name);
            let Some(bytes) = read_plain(&file)? else {
                break;
            };
            let mut output = Output::of(bytes, order.kind, order.checkout.as_deref());
            if order.has_storage {
                fs_err::rename(file, self.parcel.join(output_name(number)))?;
                let stays = order.kind == Kind::Step(Stage::Front) && output.size >= LARGE_TEXT;
                output.bytes.take_if(|_| stays);
            }
            outputs.push(output);
        }
        Ok(outputs)
    }
}

/// The plain files of a tree that may not exist, each by its path from there with a leading slash.
fn files_below(tree: &Path) -> io::Result<Vec<String>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(tree).into_iter().filter(|_| tree.exists()) {
        let entry = entry?;
        if entry.file_type().is_file() {
            let path = entry.path().strip_prefix(tree).unwrap_or(entry.path());
            files.push(format!("/{}", path.display()));
        }
    }
    Ok(files)
}
