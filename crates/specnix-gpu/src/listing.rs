//! Lists the GPU code in a file, whichever vendor's containers hold it.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::container::skip_padding;
use super::fatbin::{self, Image};
use super::host_file::{self, Section};
use super::{Arch, Compression, FatbinError, ImageKind, bundle, kernels, processors};

/// The most that the compressed bundles of one listing may unpack to.
const MOST_UNPACKED: usize = 4 << 30;

/// One unit's code for one architecture, from a CUDA fat binary, a HIP bundle or a file of its own.
#[derive(Debug, Clone)]
pub struct ListedImage<'a> {
    /// What it was compiled for.
    pub arch: Arch,
    /// The form that the code has.
    pub kind: ImageKind,
    /// How it, or the bundle around it, is stored.
    pub compression: Compression,
    /// The number of its fat binary or bundle within the file, from 0. Each is one source's code.
    pub unit: usize,
    source: Source<'a>,
}

#[derive(Debug, Clone)]
enum Source<'a> {
    Fatbin(Image<'a>),
    Unpacked(Cow<'a, [u8]>),
}

/// Takes each image in turn.
type Visitor<'v, 'a> = &'v mut dyn FnMut(ListedImage<'a>) -> Result<(), FatbinError>;

/// Whether bytes begin as a fat binary, an offload bundle, a cubin or an AMD code object does.
pub fn is_container(bytes: &[u8]) -> bool {
    bare_section(bytes).is_some() || processors::kind_of(bytes).is_some()
}

/// Lists the GPU code in an ELF file, an archive, one of their sections, or any bytes for which
/// [`is_container`] holds, in stored order.
///
/// A compressed bundle is unpacked at once, since its index is inside. Any other image is unpacked
/// when its contents are asked for.
pub fn list_images(file: &[u8]) -> Result<Vec<ListedImage<'_>>, FatbinError> {
    let (mut images, mut unpacked) = (Vec::new(), 0);
    visit_images(file, &mut |image| {
        if let Source::Unpacked(Cow::Owned(bytes)) = &image.source {
            unpacked += bytes.len();
        }
        images.push(image);
        match unpacked {
            ..=MOST_UNPACKED => Ok(()),
            _ => Err(FatbinError::TooLargeInAll(MOST_UNPACKED)),
        }
    })?;
    Ok(images)
}

/// The architectures for which such a file has machine code with a function in it.
///
/// nvcc's link adds an empty cubin for its default architecture, which does not count.
pub fn compiled_arches(file: &[u8]) -> Result<BTreeSet<Arch>, FatbinError> {
    let mut arches = BTreeSet::new();
    visit_images(file, &mut |image| {
        if matches!(image.kind, ImageKind::Cubin | ImageKind::CodeObject)
            && !arches.contains(&image.arch)
            && !kernels(image.kind, &image.contents()?)?.is_empty()
        {
            arches.insert(image.arch);
        }
        Ok(())
    })?;
    Ok(arches)
}

/// As [`list_images`], but holds only one bundle at a time.
fn visit_images<'a>(file: &'a [u8], visit: Visitor<'_, 'a>) -> Result<(), FatbinError> {
    if let Some(kind) = processors::kind_of(file) {
        let image = ListedImage::entry(processors::arch_of(file)?, file.into(), 0);
        return visit(ListedImage { kind, ..image });
    }
    let sections = match bare_section(file) {
        Some(section) => vec![section],
        None => host_file::sections(file)?,
    };
    let mut unit = 0;
    for section in sections {
        match section {
            Section::Fatbins(mut rest) => {
                while skip_padding(&mut rest) {
                    let images = fatbin::read(&mut rest)?.into_iter();
                    (images.map(|it| ListedImage::of_fatbin(it, unit)))
                        .try_for_each(&mut *visit)?;
                    unit += 1;
                }
            }
            Section::Bundles(mut rest) => {
                while skip_padding(&mut rest) {
                    let bundle = bundle::read(&mut rest)?;
                    for (arch, code) in bundle.entries {
                        visit(ListedImage {
                            compression: bundle.compression,
                            ..ListedImage::entry(arch, code, unit)
                        })?;
                    }
                    unit += 1;
                }
            }
            Section::Entry(name, code) => match bundle::arch_of(name, code)? {
                Some(arch) => visit(ListedImage::entry(arch, code.into(), unit))?,
                // The host's entry is the last.
                None => unit += 1,
            },
        }
    }
    Ok(())
}

fn bare_section(bytes: &[u8]) -> Option<Section<'_>> {
    if bytes.starts_with(&fatbin::MAGIC) {
        return Some(Section::Fatbins(bytes));
    }
    let is_bundle = bytes.starts_with(bundle::MAGIC) || bytes.starts_with(bundle::COMPRESSED_MAGIC);
    is_bundle.then_some(Section::Bundles(bytes))
}

impl<'a> ListedImage<'a> {
    fn of_fatbin(image: Image<'a>, unit: usize) -> Self {
        Self {
            arch: image.arch,
            kind: image.kind,
            compression: image.compression,
            unit,
            source: Source::Fatbin(image),
        }
    }

    fn entry(arch: Arch, code: Cow<'a, [u8]>, unit: usize) -> Self {
        let kind = processors::kind_of(&code).filter(|kind| *kind == ImageKind::CodeObject);
        Self {
            arch,
            kind: kind.unwrap_or(ImageKind::Other),
            compression: Compression::None,
            unit,
            source: Source::Unpacked(code),
        }
    }

    /// Its bytes as the file has them. In a compressed bundle, they are its contents.
    pub fn stored(&self) -> &[u8] {
        match &self.source {
            Source::Fatbin(image) => image.stored,
            Source::Unpacked(bytes) => bytes,
        }
    }

    /// The cubin, the PTX text, the code object or the bitcode, unpacked.
    pub fn contents(&self) -> Result<Cow<'_, [u8]>, FatbinError> {
        match &self.source {
            Source::Fatbin(image) => image.contents(),
            Source::Unpacked(bytes) => Ok(Cow::Borrowed(bytes)),
        }
    }
}
