//! The architectures of this machine's GPUs.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use specnix_base::best_effort::{entries, logged};
use specnix_gpu::Arch;

use super::Error;

/// AMD's driver describes each processor here.
const AMD_NODES: &str = "/sys/class/kfd/kfd/topology/nodes";

/// The architecture of each GPU, of either vendor. There is at least one.
pub fn native_arches() -> Result<Vec<Arch>, Error> {
    let mut arches = amd(Path::new(AMD_NODES));
    match nvidia() {
        Ok(found) => arches.extend(found),
        // The program is often installed where there is no such GPU.
        Err(error) if !arches.is_empty() => tracing::debug!("{error}"),
        Err(error) => return Err(error),
    }
    if arches.is_empty() {
        return Err(Error::NoGpu);
    }
    Ok(arches)
}

fn nvidia() -> Result<Vec<Arch>, Error> {
    let asked = Command::new("nvidia-smi")
        .args(["--query-gpu=compute_cap", "--format=csv,noheader"])
        .stdin(Stdio::null())
        .output();
    let output = match asked {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        output => output?,
    };
    let printed = [output.stdout, output.stderr].concat();
    let printed = String::from_utf8_lossy(&printed);
    let lines = printed.lines().filter(|line| !line.trim().is_empty());
    let arch = |line: &str| match line.parse() {
        Ok(arch) => Ok(Arch::with_own_instructions(arch)),
        Err(_) => Err(Error::NoAnswer(line.to_owned())),
    };
    lines.map(arch).collect()
}

/// A container may read only the nodes of its own GPUs, and a CPU's node has the version 0.
fn amd(nodes: &Path) -> Vec<Arch> {
    let arch = |node: PathBuf| {
        let properties = logged(fs_err::read_to_string(node.join("properties")))?;
        let mut lines = properties.lines();
        let version = lines.find_map(|line| line.strip_prefix("gfx_target_version "))?;
        let version: u32 = version.trim().parse().ok()?;
        let (major, minor, step) = (version / 10_000, version / 100 % 100, version % 100);
        format!("gfx{major}{minor:x}{step:x}").parse().ok()
    };
    entries(nodes).filter_map(arch).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_version_numbers_become_amds_names() {
        let nodes = tempfile::tempdir().unwrap();
        for (node, version) in [0, 90_010, 110_000, 90_402].iter().enumerate() {
            let text = format!("simd_count 4\ngfx_target_version {version}\nvendor_id 4098\n");
            specnix_base::draft::write(&nodes.path().join(format!("{node}/properties")), text)
                .unwrap();
        }
        let mut arches = amd(nodes.path());
        arches.sort();
        assert_eq!(format!("{arches:?}"), "[gfx90a, gfx942, gfx1100]");
    }
}
