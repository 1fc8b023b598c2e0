//! A command of the machine's own compiler, and the unit that the cache makes of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use specnix_sandbox::WORKING_FOLDER;

use super::checkout::Checkout;
use super::programs::{self, HIPCC_VARIABLES, HostCompiler};
use super::stand_ins;
use super::tools::{WRAPPER, tool_path, tools_version};
use crate::driver::{Command, Purpose, is_listed};
use crate::files::FOLDER_VARIABLE;
use crate::protocol::Call;
use crate::unit::Unit;
use crate::{Compiler, Declined, Snapshot};

/// Tells our wrapper the kind of compiler.
pub(super) const DRIVER_VARIABLE: &str = "SPECNIX_DRIVER";
const MOST_RESPONSE_FILES: usize = 16;
/// The words of a response file must still fit on a command line.
const LONGEST_EXPANDED: usize = 100_000;
const FLAG_VARIABLES: [&str; 4] = [
    "CCC_OVERRIDE_OPTIONS",
    "HIPCC_COMPILE_FLAGS_APPEND",
    "NVCC_APPEND_FLAGS",
    "NVCC_PREPEND_FLAGS",
];

/// A compiler's command, with the compiler found.
#[derive(Debug)]
pub struct Invocation {
    /// The program.
    pub program: PathBuf,
    args: Vec<String>,
    pub(super) compiler: Option<HostCompiler>,
    pub(super) command: Command,
    pub(super) cwd: PathBuf,
    env: BTreeMap<String, String>,
}

impl Invocation {
    /// Finds the compiler as a shell would, passing over our stand-ins.
    pub fn new(
        program: &str,
        args: &[String],
        cwd: PathBuf,
        env: BTreeMap<String, String>,
    ) -> Self {
        let name = stand_ins::without_mirrors(program);
        let program = if name.contains('/') {
            None
        } else {
            find_program(&name, env.get("PATH").map_or("", String::as_str))
        };
        let program = program.unwrap_or(name.into());
        let compiler = HostCompiler::at(&program).filter(|_| program.parent() != Some("".as_ref()));
        let driver = compiler.as_ref().map_or(Compiler::Gcc, |it| it.driver);
        let args = expand(driver, args, plain_words).unwrap_or_else(|| args.to_vec());
        let args: Vec<_> = args
            .iter()
            .map(|it| stand_ins::without_mirrors(it))
            .collect();
        let command = Command::read(driver, &args, &cwd.to_string_lossy());
        Self {
            program,
            args,
            compiler,
            command,
            cwd,
            env,
        }
    }

    /// Whether it only asks the compiler something, and so needs neither the cache nor a slot.
    pub fn is_query(&self) -> bool {
        let may_hide_options = |it: &String| {
            it.starts_with('@') || it.starts_with("-optf") || it.starts_with("--options-file")
        };
        // An nvcc that was started behind our back runs the stand-in for gcc on its temporary files.
        let is_below_nvcc = self.env.contains_key("_NVVM_BRANCH_");
        match self.command.purpose {
            Purpose::Probe => true,
            Purpose::Filter => is_below_nvcc || !self.args.iter().any(may_hide_options),
            _ => is_below_nvcc,
        }
    }

    /// Whether it may be given relative paths, going by all its options, wherever they stand.
    fn is_movable(&self, compiler: &HostCompiler, checkout: &Checkout) -> bool {
        let flags = self
            .env
            .iter()
            .filter(|(name, _)| FLAG_VARIABLES.contains(&name.as_str()));
        let flags = flags.flat_map(|(_, text)| text.split_whitespace().map(str::to_owned));
        let words: Vec<_> = self.args.iter().cloned().chain(flags).collect();
        let options = expand(compiler.driver, &words, shlex::split);
        self.command.source.is_some() && options.is_some_and(|it| checkout.is_movable(&it))
    }

    /// The call as the cache takes it, with nothing in it that tells where the checkout is.
    pub(super) fn call(
        &self,
        compiler: &HostCompiler,
        checkout: &mut Checkout,
        keeps_paths: bool,
    ) -> Call {
        let (mut args, mut env) = (self.args.clone(), self.env.clone());
        let mut folder = self.cwd.display().to_string();
        env.insert(FOLDER_VARIABLE.into(), folder.clone());
        if !keeps_paths && self.is_movable(compiler, checkout) {
            checkout.make_relative(&mut args);
            // Compilers take their folder from this variable, if it leads there.
            folder = WORKING_FOLDER.into();
        } else if let Some(spelled) = env.get("PWD")
            && fs_err::canonicalize(spelled).is_ok_and(|it| it == self.cwd)
        {
            folder.clone_from(spelled);
        }
        env.insert("PWD".into(), folder);
        if let Some(path) = env.get_mut("PATH") {
            let own = path
                .split(':')
                .filter(|it| !stand_ins::is_mirror(it.as_ref()));
            *path = programs::compiler_path(&own.collect::<Vec<_>>().join(":"));
        }
        Call {
            compiler: compiler.driver,
            wrapper: tool_path(WRAPPER),
            args,
            cwd: WORKING_FOLDER.into(),
            env,
        }
    }
}

/// The first program of this name on a `PATH`, but for our stand-ins.
pub fn find_program(name: &str, path: &str) -> Option<PathBuf> {
    let folders = std::env::split_paths(path).filter(|it| !stand_ins::is_mirror(it));
    let is_program =
        |it: &PathBuf| it.is_file() && rustix::fs::access(it, rustix::fs::Access::EXEC_OK).is_ok();
    folders
        .map(|it| Path::new(".").join(it).join(name))
        .find(is_program)
}

/// Reads the command, and tells our wrapper what it is to run.
pub(super) fn unit_of<'a>(
    call: &'a Call,
    snapshot: &Snapshot<'_>,
    compiler: &HostCompiler,
    checkout: &Checkout,
) -> Unit<'a> {
    let mut unit = Unit::read(call, snapshot);
    let stem = Path::new(unit.name())
        .file_stem()
        .unwrap_or_default()
        .display()
        .to_string();
    let has = |flag: &str| call.args.iter().any(|it| it == flag);
    if unit.command.source.is_some() && has("-c") && !has("-S") {
        unit.command.output.get_or_insert(format!("{stem}.o"));
    }
    if compiler.is_hipcc {
        let own = call
            .env
            .iter()
            .filter(|(name, _)| is_listed(&HIPCC_VARIABLES, name));
        unit.env
            .extend(own.map(|(name, value)| (name.clone(), value.clone())));
        // hipcc takes C++ for HIP.
        let ending = unit.name().rsplit('.').next().unwrap_or_default();
        let is_host_only = has("--offload-host-only") || has("--cuda-host-only");
        unit.command.has_device_code |=
            ["cc", "cpp", "cu", "cxx", "C"].contains(&ending) && !is_host_only;
    }
    let driver = match compiler.driver {
        _ if compiler.is_hipcc => "clang-hipcc",
        Compiler::Clang => "clang",
        Compiler::Nvcc => "nvcc",
        Compiler::Gcc => "gcc",
    };
    let place = unit
        .command
        .has_device_code
        .then(|| ("SPECNIX_PLACE", checkout.place()));
    let settings = [
        (DRIVER_VARIABLE, driver.to_owned()),
        ("SPECNIX_COMPILER", compiler.path.display().to_string()),
        ("SPECNIX_TOOLS", tools_version()),
    ];
    unit.env.extend(
        settings
            .into_iter()
            .chain(place)
            .map(|(name, value)| (name.to_owned(), value)),
    );
    unit
}

/// What such a compile gives depends on the machine, in a way that no file shows.
pub(super) fn refuse_native(unit: &Unit<'_>, compiler: &HostCompiler) -> Result<(), Declined> {
    let variables = unit.env.values().flat_map(|it| it.split_whitespace());
    let words: Vec<_> = unit
        .options
        .iter()
        .map(String::as_str)
        .chain(variables)
        .collect();
    let is_native =
        |it: &&&str| **it == "native" || (!it.starts_with("-D") && it.contains("=native"));
    if let Some(word) = words.iter().find(is_native) {
        return Err(Declined::needs(
            "builds for this machine alone, with",
            *word,
        ));
    }
    let names_arch = |it: &&str| {
        ["--offload-arch", "--amdgpu-target", "--cuda-gpu-arch"]
            .iter()
            .any(|option| it.starts_with(option))
    };
    let has_arch = words.iter().any(names_arch) || unit.env.contains_key("HCC_AMDGPU_TARGET");
    if compiler.is_hipcc && unit.command.has_device_code && !has_arch {
        return Err(Declined::needs(
            "builds for this machine's GPU, for want of",
            "--offload-arch",
        ));
    }
    Ok(())
}

/// Puts the words of response files in their places, if `split` can tell them.
fn expand(
    compiler: Compiler,
    args: &[String],
    split: fn(&str) -> Option<Vec<String>>,
) -> Option<Vec<String>> {
    let read = |file: &str| {
        // What is read from a pipe would be lost to the compiler.
        let text = (Path::new(file).is_file()).then(|| fs_err::read_to_string(file));
        let words = text.transpose()?.and_then(|it| split(&it));
        words.ok_or_else(|| Declined::needs("takes options from", file))
    };
    compiler.expand(args, MOST_RESPONSE_FILES, read).ok()
}

/// The words of a response file that every compiler reads alike, such as `CMake`'s include folders.
fn plain_words(text: &str) -> Option<Vec<String>> {
    let is_plain = |it: char| it.is_alphanumeric() || "-+_=./,:".contains(it);
    let words = text
        .split([' ', '\t', '\n'])
        .filter(|it| !it.is_empty())
        .map(|word| {
            let word = match word.strip_suffix('"').and_then(|it| it.split_once('"')) {
                Some((option @ ("" | "-I" | "-isystem="), path)) => format!("{option}{path}"),
                _ => word.to_owned(),
            };
            (!word.is_empty() && word.chars().all(is_plain)).then_some(word)
        });
    (text.len() < LONGEST_EXPANDED).then(|| words.collect())?
}
