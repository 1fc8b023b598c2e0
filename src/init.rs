//! `specnix init`

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, WrapErr, miette};
use specnix_cmake::LISTS_FILE;
use specnix_manifest::MANIFEST_FILE;
use specnix_project::{Adjustments, Flake, FlakeInput, Initialised, Project, find_specs};

use super::arch_option::ArchArg;
use super::{Context, lock};

const INPUT_VARIABLE: &str = "SPECNIX_FLAKE";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Specs, or `.` for CMakeLists.txt [default: the specs nearby, or `.`]
    #[arg(value_name = "FILE.spec")]
    specs: Vec<PathBuf>,
    /// GPU architectures for `.`
    #[arg(long, value_name = "LIST")]
    arch: Option<ArchArg>,
    /// Options for `.`, as in 'cmake_options -DWITH_CUDA=ON'
    #[expect(clippy::doc_markdown, reason = "this is help for a terminal")]
    #[arg(short = 'D', long, value_name = "'NAME BODY'", value_parser = specnix_spec::split_define)]
    define: Vec<(String, String)>,
    /// Where Nix finds specnix [default: this machine's store]
    #[arg(long, value_name = "URL", env = INPUT_VARIABLE)]
    flake_input: Option<String>,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    let here = std::env::current_dir().into_diagnostic()?;
    let is_cmake = match &args.specs[..] {
        [] => here.join(LISTS_FILE).exists() && find_specs(&here).is_err(),
        [only] => only.canonicalize().is_ok_and(|it| it == here),
        _ => false,
    };
    if let Some(folder) = args.specs.iter().find(|it| it.is_dir() && !is_cmake) {
        let folder = folder.display();
        let help = format!("a folder becomes a project by itself: specnix -C {folder} init .");
        return Err(miette!(help = help, "{folder} is no spec"));
    }
    let is_new = is_cmake && !is_target_already(&here)?;
    let has_settings = args.arch.is_some() || !args.define.is_empty();
    if has_settings && !is_new {
        return Err(miette!(
            help = format!(
                "set `arches` or `define` in the target, in {MANIFEST_FILE}; \
                 for a CMake folder that also has specs, run `specnix init .`"
            ),
            "`init` takes --arch and --define only for a new CMake folder"
        ));
    }

    let input = flake_input(context, args.flake_input.clone())?;
    let started = if is_cmake {
        let arches = args
            .arch
            .as_ref()
            .map(|it| it.resolve_without_targets(&context.printer));
        let settings = Adjustments {
            arches: arches.transpose()?,
            define: args.define.clone(),
            ..Adjustments::default()
        };
        specnix_project::init_cmake(&here, &settings.generate(&here)?, &input)?
    } else {
        specnix_project::init(&here, &args.specs, "", &input)?
    };
    finish(context, started, &input)
}

/// Makes the current folder a project of these specs, whose manifest gains `tables`.
pub(crate) fn init(context: &Context, specs: &[PathBuf], tables: &str) -> Result<()> {
    let here = std::env::current_dir().into_diagnostic()?;
    let input = flake_input(context, std::env::var(INPUT_VARIABLE).ok())?;
    finish(
        context,
        specnix_project::init(&here, specs, tables, &input)?,
        &input,
    )
}

fn is_target_already(folder: &Path) -> Result<bool> {
    let project = Project::around(folder)?.filter(|it| it.dir == folder);
    Ok(project.is_some_and(|it| !it.targets_from(folder).is_empty()))
}

fn flake_input(context: &Context, url: Option<String>) -> Result<FlakeInput> {
    match url.filter(|it| !it.is_empty()) {
        Some(url) => Ok(FlakeInput::Url(url)),
        None => FlakeInput::in_store(&context.store()?),
    }
}

fn finish(context: &Context, started: Initialised, input: &FlakeInput) -> Result<()> {
    let printer = &context.printer;
    for target in &started.added {
        printer.status(format_args!("added target {target} to {MANIFEST_FILE}"));
    }
    match (started.flake, input) {
        (Flake::Foreign, _) => printer.warning(format_args!(
            "flake.nix is your own, so it was kept; add `inputs.specnix = {};` to it, \
             and `specnix.lib.project {{ src = ./.; }}` to its outputs",
            input.in_nix()
        )),
        (Flake::Written, FlakeInput::Local(_)) => printer.warning(
            "flake.nix takes specnix from this machine's store; before others use Nix on it, \
             run `specnix init --flake-input URL` with the URL of specnix's repository",
        ),
        (Flake::InPlace, FlakeInput::Url(url)) => printer.warning(format_args!(
            "flake.nix is not as `init` writes it, so it was kept, and its input not set to {url}"
        )),
        _ => {}
    }
    lock::lock(&lock::Args::default(), context, started.project).wrap_err_with(|| {
        format!("{MANIFEST_FILE} is written; fix what follows, then run `specnix lock`")
    })
}
