//! `specnix cc`

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use miette::{IntoDiagnostic, Result, miette};
use rustix::io::{FdFlags, fcntl_setfd};
use serde::{Deserialize, Serialize};
use specnix_base::digest::Digest;
use specnix_base::draft::write_unsynced;
use specnix_compile::launcher::{Invocation, Launcher, Outcome, last_log};
use specnix_compile::protocol::Reply;
use specnix_manifest::{Config, public_urls};
use specnix_store::Store;

use super::builders::job_slots;
use super::cache_options::CacheArgs;
use super::launcher_variables::torch_compiler;
use super::{cached_builders, logging, open_store, quantity};

/// Holds the [`BuildSettings`] of the `specnix cached` that a compile runs under.
pub(crate) const BUILD_VARIABLE: &str = "SPECNIX_CACHED";
/// Is set below a compiler that runs plainly, whose own compilers then do too.
const NESTED_VARIABLE: &str = "SPECNIX_CC_NESTED";
const KEEP_PATHS_VARIABLE: &str = "SPECNIX_KEEP_PATHS";
const DEFAULT_SIZE: u64 = 10_000_000_000;
/// How long compiles leave the caches alone once one was out of reach.
const RETRY_AFTER: Duration = Duration::from_mins(1);
/// How long a warning is not repeated.
const REPEAT_AFTER: Duration = Duration::from_hours(1);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  specnix cc nvcc -arch=sm_90 -c k.cu")]
pub(crate) struct Args {
    /// nvcc, hipcc, clang or gcc, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMPILER")]
    pub(crate) command: Vec<OsString>,
}

/// What the compiles of one build share.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct BuildSettings {
    /// Holds its log, and its marker files.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) caches: CacheArgs,
    pub(crate) jobs: Option<NonZeroUsize>,
    pub(crate) pushes: bool,
}

/// It skips the parsing of options, since it starts once for every compile.
pub(crate) fn run_if_asked() -> Option<ExitCode> {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let [name, compiler, ..] = &args[..] else {
        return None;
    };
    let store = std::env::var_os("SPECNIX_STORE").filter(|it| !it.is_empty());
    (name == "cc" && !compiler.as_encoded_bytes().starts_with(b"-")).then(|| {
        // A bad filter must not fail a build.
        logging::start().ok();
        run(&args[1..], store.map(Into::into))
    })
}

pub(crate) fn run(command: &[OsString], store: Option<PathBuf>) -> ExitCode {
    let program = torch_compiler(command).map_or_else(|| command[0].clone(), Into::into);
    let invocation = invocation(&program, &command[1..]);
    let is_nested = std::env::var_os(NESTED_VARIABLE).is_some();
    let settings = std::env::var(BUILD_VARIABLE).unwrap_or_default();
    let settings: BuildSettings = serde_json::from_str(&settings).unwrap_or_default();
    let mut slot = None;
    if let Some(invocation) = invocation
        .as_ref()
        .filter(|it| !is_nested && !it.is_query())
    {
        // A fault of ours must not fail a build either.
        let outcome = catch_unwind(AssertUnwindSafe(|| settings.compile(invocation, store)));
        let trouble = match outcome.unwrap_or_else(|_| Err(miette!("specnix has a fault"))) {
            // What is to be done about a file that cannot be written is for the compiler to say.
            Ok(Outcome::Done(reply)) if deliver(&reply).is_ok() => return ExitCode::SUCCESS,
            Ok(Outcome::Done(_)) => None,
            Ok(Outcome::RunWhole {
                slot: held,
                trouble,
            }) => {
                slot = held;
                trouble
            }
            Err(error) => Some(specnix_base::with_causes(error.as_ref())),
        };
        if let Some(trouble) = trouble {
            MarkerFiles::of(&settings)
                .warn_once(&format!("compiling without the cache: {trouble}"));
        }
    }
    // The compiler inherits the slot, and so holds it until it ends.
    let _slot = slot.filter(|it| fcntl_setfd(it, FdFlags::empty()).is_ok());
    let program = invocation.map_or(program, |it| it.program.into());
    let error = (Command::new(&program)
        .args(&command[1..])
        .env(NESTED_VARIABLE, "1"))
    .exec();
    writeln!(
        io::stderr(),
        "specnix: cannot run {}: {error}",
        program.display()
    )
    .ok();
    ExitCode::from(127)
}

/// There is none for a command that is not UTF-8, or in a folder that has been removed.
fn invocation(program: &OsStr, args: &[OsString]) -> Option<Invocation> {
    let words = args.iter().map(|it| it.to_str().map(str::to_owned));
    let words = words.collect::<Option<Vec<_>>>()?;
    let text = |text: OsString| text.to_string_lossy().into_owned();
    let env = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
    let cwd = std::env::current_dir()
        .ok()
        .filter(|it| it.to_str().is_some())?;
    Some(Invocation::new(
        program.to_str()?,
        &words,
        cwd,
        env.collect(),
    ))
}

/// The most disk that the launcher's results may take.
pub(crate) fn size_limit(config: &Config) -> Result<u64> {
    let size = config.cc_cache_size.as_deref().map(quantity::size);
    let wrong = |why| {
        miette!(
            "`cc-cache-size` in {}: {why}",
            Config::place().unwrap_or_default().display()
        )
    };
    size.unwrap_or(Ok(DEFAULT_SIZE)).map_err(wrong)
}

impl BuildSettings {
    pub(crate) fn log(&self, store: &Store) -> Result<PathBuf> {
        let own = self.folder.as_ref().map(|it| Ok(it.join("log")));
        own.unwrap_or_else(|| last_log(store)).into_diagnostic()
    }

    fn compile(&self, invocation: &Invocation, store: Option<PathBuf>) -> Result<Outcome> {
        let store = open_store(store)?;
        let (config, markers) = (Config::load()?, MarkerFiles::of(self));
        let size_limit = size_limit(&config)?;
        let down = markers.file("the caches are down");
        let is_down = age(&down).is_some_and(|age| age < RETRY_AFTER);
        let caches = self.caches.choose_own(config, is_down)?;
        let caches = caches.open_with(move |text| markers.warn_once(text))?;
        let (slots, markers) = (job_slots(self.jobs), MarkerFiles::of(self));
        let warn = move |text: &str| markers.warn_once(text);
        let open = |folder| cached_builders::open(folder, slots, &store, warn);
        let builders = self.folder.as_deref().map(open).transpose()?.flatten();
        let launcher = Launcher {
            store: &store,
            caches: &caches,
            slots,
            remote: builders.as_ref().map(|it| it as _),
            size_limit,
            log: &self.log(&store)?,
            pushes: self.pushes,
            keeps_paths: std::env::var_os(KEEP_PATHS_VARIABLE)
                .is_some_and(|it| !it.is_empty() && it != "0"),
        };
        let outcome = launcher.run(invocation)?;
        if let (Some(folder), Some(builders)) = (&self.folder, &builders) {
            cached_builders::add_usage(folder, builders).ok();
        }
        if caches.has_given_up() {
            write_unsynced(&down, "").ok();
        }
        Ok(outcome)
    }
}

/// Empty files by which the compiles of one build, or else of one user, tell each other things.
struct MarkerFiles(PathBuf);

impl MarkerFiles {
    fn of(settings: &BuildSettings) -> Self {
        let user = rustix::process::geteuid().as_raw();
        Self(match &settings.folder {
            Some(folder) => folder.join("mark"),
            None => std::env::temp_dir().join(format!("specnix-{user}")),
        })
    }

    fn file(&self, about: &str) -> PathBuf {
        self.0.with_extension(format!("{:.16}", Digest::of(about)))
    }

    fn warn_once(&self, text: &str) {
        let mark = self.file(text);
        if age(&mark).is_some_and(|age| age > REPEAT_AFTER) {
            fs_err::remove_file(&mark).ok();
        }
        let made = File::create_new(mark);
        if !made.is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists) {
            writeln!(io::stderr(), "specnix: {}", public_urls(text)).ok();
        }
    }
}

fn age(file: &Path) -> Option<Duration> {
    file.metadata().ok()?.modified().ok()?.elapsed().ok()
}

/// The object comes last and whole, so that a kill leaves nothing that passes for a result.
fn deliver(reply: &Reply) -> io::Result<()> {
    let mut files: Vec<_> = reply.files.iter().collect();
    files.sort_by_key(|(_, bytes)| bytes.starts_with(b"\x7fELF"));
    for (path, bytes) in files {
        match fs_err::symlink_metadata(path) {
            // Renaming over a file would have ext4 write the new one out at once.
            Ok(old) if old.is_file() => fs_err::remove_file(path)?,
            Ok(_) => return Err(io::ErrorKind::InvalidInput.into()),
            Err(_) => {}
        }
        write_unsynced(path.as_ref(), bytes)?;
    }
    io::stdout().write_all(&reply.stdout)?;
    io::stderr().write_all(&reply.stderr)
}
