//! Unpacks a source RPM into the store, where its spec is a loose one.

use std::io;
use std::path::{Path, PathBuf};

use miette::{Diagnostic, Result};
use rpm::{FileFlags, PackageReader};
use specnix_base::digest::Digest;
use specnix_base::draft::{self, Draft};
use specnix_resolve::sources::{CHECKSUMS_FILE, Checksum};
use specnix_store::Store;

use super::is_spec;

#[derive(Debug, thiserror::Error, Diagnostic)]
enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Format(#[from] Box<rpm::Error>),
    #[error("it is a binary package")]
    Binary,
    #[error("it holds no spec")]
    NoSpec,
    #[error("it holds `{0}`, which is no plain name of a file")]
    Name(String),
    #[error("its file {0} lacks the hash that its header states")]
    Damaged(String),
}

#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("cannot unpack {}", file.display())]
#[diagnostic(help("name a whole source package, as `dnf download --source NAME` saves it"))]
struct UnpackError {
    file: PathBuf,
    source: Fault,
}

/// Whether a name is that of an RPM, and so is meant as a source package.
pub fn is_source_package(path: impl AsRef<Path>) -> bool {
    let extension = path.as_ref().extension();
    extension.is_some_and(|it| it.eq_ignore_ascii_case("rpm"))
}

/// The same names, with each source package's replaced by that of its unpacked spec.
pub fn unpack_source_packages(
    names: &[String],
    store: impl Fn() -> Result<Store>,
) -> Result<Vec<String>> {
    let unpacked = |name: &String| {
        if !is_source_package(name) {
            return Ok(name.clone());
        }
        let (file, folder) = (
            PathBuf::from(name),
            store()?.cache_dir("source-packages-1")?,
        );
        let spec = unpack(&file, &folder).map_err(|source| UnpackError { file, source })?;
        Ok(spec.display().to_string())
    };
    names.iter().map(unpacked).collect()
}

/// The header's hashes become a `sources` file, so that the files count as the packager's own.
///
/// All are written every time, since a kill, a clean-up or an edit may have left other ones.
fn unpack(file: &Path, folder: &Path) -> Result<PathBuf, Fault> {
    let folder = folder.join(format!(
        "{:.16}",
        Digest::of_reader(fs_err::File::open(file)?)?
    ));
    let mut package = PackageReader::open(file).map_err(Box::new)?;
    if !package.metadata.is_source_package() {
        return Err(Fault::Binary);
    }
    let entries = package.metadata.get_file_entries().map_err(Box::new)?;
    let marked = (entries.iter()).find(|it| it.flags().contains(FileFlags::SPECFILE));
    let spec = marked.or_else(|| entries.iter().find(|it| is_spec(it.basename())));
    let spec = spec.ok_or(Fault::NoSpec)?.basename().to_owned();
    // rpmbuild takes a spec of any name.
    let spec_place = folder.join("SPECS").join(&spec).with_extension("spec");

    let mut checksums = String::new();
    while let Some(mut member) = package.next_file().map_err(Box::new)? {
        let name = member.metadata.basename().to_owned();
        if Path::new(&name).file_name() != Some(name.as_ref()) || name.contains('\n') {
            return Err(Fault::Name(name));
        } else if !member.has_payload() {
            continue;
        }
        let place = if name == spec {
            spec_place.clone()
        } else {
            folder.join("SOURCES").join(&name)
        };
        let mut draft = Draft::new(&place)?;
        io::copy(&mut member, &mut draft)?;
        member.finish()?;
        draft.finish()?;
        let stated = member.metadata.digest();
        if let Some(stated) = stated.and_then(|it| Checksum::from_hex(it.as_hex())) {
            if stated.like(&place)? != stated {
                return Err(Fault::Damaged(name));
            }
            checksums += &stated.line(&name);
        }
    }
    draft::write(&spec_place.with_file_name(CHECKSUMS_FILE), checksums)?;
    Ok(spec_place)
}
