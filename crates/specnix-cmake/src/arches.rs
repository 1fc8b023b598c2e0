//! Chooses the GPU architectures of a folder, and with them the vendor.

use specnix_gpu::{ArchList, Vendor};

use super::outline::Outline;
use super::template::OPTIONS_MACRO;
use super::{Error, FileKind, KnownPackage};

/// Each option that is tried costs one reading of the project.
const MOST_TRIED: usize = 100;

/// Those asked for, or else the project's own, or else a fixed list: never this machine's, or two
/// people would not share a result.
pub(super) fn chosen_arches(
    name: &str,
    outline: &Outline,
    asked: Option<&ArchList>,
    read_with: &dyn Fn(&str) -> Option<Outline>,
) -> Result<ArchList, Error> {
    let (nvidia, amd) = (usage(outline, Vendor::Nvidia), usage(outline, Vendor::Amd));
    if let Some(arches) = asked {
        let vendor = arches.vendor().unwrap_or(Vendor::Nvidia);
        let (language, own, other) = match vendor {
            Vendor::Amd => ("HIP", amd, nvidia.map(|_| "90")),
            Vendor::Nvidia => ("CUDA", nvidia, amd.map(|_| "gfx942")),
        };
        if own.is_some() {
            return Ok(arches.clone());
        }
        let turn_on = match option_for(outline, language, vendor, read_with) {
            Some(option) => format!("turn that on with --define '{OPTIONS_MACRO} {option}'"),
            None => format!("if an option turns that on, add --define '{OPTIONS_MACRO} -DNAME=ON'"),
        };
        let other = other.map(|it| format!("name architectures such as {it}"));
        return Err(Error::NoSuchLanguage {
            name: name.to_owned(),
            arches: arches.clone(),
            fix: format!(
                "{turn_on}; or {}",
                other.as_deref().unwrap_or("leave out --arch")
            ),
            language,
        });
    }
    let (vendor, usual) = match (nvidia, amd) {
        (None, None) => return Ok(ArchList::default()),
        _ if amd > nvidia => (Vendor::Amd, "gfx90a,gfx942,gfx1100"),
        _ => (Vendor::Nvidia, "80,90+PTX"),
    };
    let own = outline
        .arches
        .iter()
        .filter(|it| it.vendor() == Some(vendor));
    // Of several lists, only running CMake would tell which holds.
    Ok(match own.collect::<Vec<_>>()[..] {
        [only] => only.clone(),
        _ => usual.parse().expect("the list is valid"),
    })
}

/// An option with which the project would turn to a vendor's compiler.
fn option_for(
    outline: &Outline,
    language: &str,
    vendor: Vendor,
    read_with: &dyn Fn(&str) -> Option<Outline>,
) -> Option<String> {
    let may_choose = |name: &&String| {
        [language, "ROCM", "GPU", "BACKEND"]
            .iter()
            .any(|it| name.contains(it))
    };
    let values = [language, &language.to_lowercase(), "ROCM", "ON"].map(str::to_owned);
    let options = values.iter().rev().flat_map(|value| {
        let switches = outline.switches.iter().filter(may_choose);
        switches.map(move |name| format!("-D{name}={value}"))
    });
    let mut options = options.take(MOST_TRIED);
    options.find(|option| read_with(option).is_some_and(|it| usage(&it, vendor).is_some()))
}

/// `None` if the project never turns to this vendor's compiler, and `Some(true)` if it surely does.
fn usage(outline: &Outline, vendor: Vendor) -> Option<bool> {
    let language = if vendor == Vendor::Amd { "HIP" } else { "CUDA" };
    let is_vendors = |name: &str| {
        KnownPackage::with(FileKind::CmakePackage, name).is_some_and(|it| it.vendor == Some(vendor))
    };
    let packages = outline.packages.iter().filter(|it| is_vendors(it.0));
    packages
        .map(|it| it.1)
        .chain(outline.languages.get(language))
        .max()
        .copied()
}
