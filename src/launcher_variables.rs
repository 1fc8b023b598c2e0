//! The variables by which `specnix cached` has build tools take the launcher.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use specnix_compile::launcher::{find_program, stand_in_for, with_stand_ins};
use specnix_store::Store;

use super::cc::{BUILD_VARIABLE, BuildSettings};

/// `PyTorch` has one variable for nvcc and hipcc. To the launcher, this name stands for either.
const TORCH_COMPILER: &str = "pytorch-nvcc";

pub(crate) fn of(store: &Store, settings: &BuildSettings) -> io::Result<Vec<(String, OsString)>> {
    let specnix = std::env::current_exe()?.display().to_string();
    let launcher = format!(
        "{} cc",
        shlex::try_quote(&specnix).map_err(io::Error::other)?
    );
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = with_stand_ins(&path, store.dir(), &specnix)?;
    let torch = std::env::var("PYTORCH_NVCC").unwrap_or_else(|_| TORCH_COMPILER.into());
    let torch = torch.trim_start_matches(&launcher).trim();
    let mut env = vec![
        (
            "PATH".to_owned(),
            std::env::join_paths(folders).map_err(io::Error::other)?,
        ),
        ("SPECNIX_STORE".into(), store.dir().into()),
        (
            BUILD_VARIABLE.into(),
            serde_json::to_string(settings)?.into(),
        ),
        ("PYTORCH_NVCC".into(), format!("{launcher} {torch}").into()),
        ("HIP_CLANG_LAUNCHER".into(), launcher.into()),
    ];
    for language in ["C", "CXX", "CUDA", "HIP"] {
        let name = format!("CMAKE_{language}_COMPILER_LAUNCHER");
        env.push((name, format!("{specnix};cc").into()));
    }

    // These often name a compiler by its path, as in conda and in many images.
    for name in ["CC", "CXX", "NVCC", "HIPCC"] {
        if let Some(compiler) = variable(name)
            && let Some(stand_in) = stand_in_for(&compiler, store.dir(), &specnix)?
        {
            env.push((name.into(), stand_in.into()));
        }
    }

    // What CMake and PyTorch would have found on `PATH`, where they now meet a stand-in.
    let nvcc = on_path("nvcc").filter(|_| variable("CUDA_PATH").is_none());
    let hipcc = on_path("hipcc").filter(|_| variable("ROCM_PATH").is_none());
    let prefix = |program: &Path| Some(program.parent()?.parent()?.to_owned());
    let found = [
        ("CUDA_HOME", nvcc.as_deref().and_then(prefix)),
        ("CUDACXX", nvcc),
        (
            "ROCM_HOME",
            hipcc.and_then(|it| prefix(&it.canonicalize().ok()?)),
        ),
    ];
    let unset = found
        .into_iter()
        .filter(|(name, _)| variable(name).is_none());
    env.extend(unset.filter_map(|(name, value)| Some((name.into(), value?.into()))));
    Ok(env)
}

/// The compiler that `PyTorch` would have run, if a command leaves that open.
pub(crate) fn torch_compiler(command: &[OsString]) -> Option<PathBuf> {
    command.first().filter(|it| *it == TORCH_COMPILER)?;
    let (variables, usual, program) = if command.iter().any(|it| it == "-DUSE_ROCM=1") {
        (["ROCM_HOME", "ROCM_PATH"], "/opt/rocm", "bin/hipcc")
    } else {
        (["CUDA_HOME", "CUDA_PATH"], "/usr/local/cuda", "bin/nvcc")
    };
    let home = variables.into_iter().find_map(variable);
    Some(home.unwrap_or_else(|| usual.into()).join(program))
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name)
        .filter(|it| !it.is_empty())
        .map(Into::into)
}

fn on_path(name: &str) -> Option<PathBuf> {
    find_program(name, &std::env::var("PATH").ok()?)
}
