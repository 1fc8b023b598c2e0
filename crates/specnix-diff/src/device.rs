//! Compares the GPU code in two fat binaries or bundles, image by image.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::OnceLock;

use rayon::prelude::*;
use specnix_gpu::{Arch, Compression, ImageKind, ListedImage, Vendor};

use super::bytes::{self, Form};
use super::limits::{Damage, Failure, Scope, both};
use super::names::readable_name;
use super::pairing::{Pairing, Side};
use super::report::{as_follower, fold};
use super::{Cause, Finding, elf, marks, ptx};

/// Images can only be counterparts if they agree in this.
type Target = (Arch, ImageKind);

struct Image<'a> {
    listed: &'a ListedImage<'a>,
    /// Its kernels' names tell which unit it is, wherever the linker has put it.
    kernels: OnceLock<BTreeSet<Vec<u8>>>,
}

impl<'a> Image<'a> {
    fn new(listed: &'a ListedImage<'a>) -> Self {
        let kernels = OnceLock::new();
        Self { listed, kernels }
    }

    fn target(&self) -> Target {
        (self.listed.arch, self.listed.kind)
    }

    fn contents(&self, scope: &Scope) -> Result<Cow<'_, [u8]>, Damage> {
        let contents = self.listed.contents()?;
        scope.spend(contents.len())?;
        Ok(contents)
    }

    fn kernel_names(&self, scope: &Scope) -> Result<Vec<String>, Damage> {
        kernel_names(self.listed.kind, &self.contents(scope)?)
    }
}

/// Compares two containers that differ.
pub(super) fn compare(bytes: [&[u8]; 2], scope: &Scope) -> Result<Vec<Finding>, Failure> {
    let listed = both(bytes, specnix_gpu::list_images)?;
    let counts = listed.each_ref().map(|images| {
        let mut counts = BTreeMap::<Target, usize>::new();
        for image in images {
            *counts.entry((image.arch, image.kind)).or_default() += 1;
        }
        counts
    });
    let is_shared = |target: &Target| counts.iter().all(|it| it.contains_key(target));

    let mut findings = Vec::new();
    for (side, counts) in [Side::A, Side::B].into_iter().zip(&counts) {
        for target in counts.keys().filter(|it| !is_shared(it)) {
            let detail = format!("only {side} has code for it");
            findings.push(at(*target, Finding::new(Cause::Missing, detail)));
        }
    }
    let images = listed.each_ref().map(|images| {
        let shared = images.iter().filter(|it| is_shared(&(it.arch, it.kind)));
        shared.map(Image::new).collect::<Vec<_>>()
    });
    let pairing = pair(&images, scope)?;
    if let Some(first) = pairing.first_reordered() {
        let shown = both(first, |image| {
            let names = image.kernel_names(scope)?;
            let name = names.first().map_or("no kernel", String::as_str);
            Ok::<_, Damage>(format!("{}: {}", image.listed.arch, readable_name(name)))
        })?;
        let finding = Finding::new(Cause::KernelOrder, "the images stand in another order");
        findings.push(finding.showing(shown));
    }
    for (side, image) in pairing.alone() {
        let names = image.kernel_names(scope);
        let names = names.map_err(|it| Failure::of(side, it))?;
        // An image may have no kernel at all.
        let nameless = names.is_empty().then_some(None);
        findings.extend(names.iter().map(Some).chain(nameless).map(|name| {
            let mut finding = at(image.target(), Finding::only_in(side));
            finding.place.kernel = name.cloned();
            finding
        }));
    }
    let differ = |[a, b]: &[&Image<'_>; 2]| a.listed.stored() != b.listed.stored();
    let changed: Vec<_> = pairing.pairs().filter(differ).collect();
    let inside = changed.into_par_iter().map(|pair| {
        let found = compare_images(pair, scope).or_else(Failure::into_findings)?;
        let placed = found.into_iter().map(|it| at(pair[0].target(), it));
        Ok(placed.collect())
    });
    let inside: std::io::Result<Vec<Vec<_>>> = inside.collect();
    findings.extend(inside?.into_iter().flatten());
    if !findings.is_empty() {
        return Ok(findings);
    }

    let is_packed = |it: &ListedImage<'_>| it.compression != Compression::None;
    let are_bundles = counts[0].keys().any(|it| it.0.vendor() == Vendor::Amd);
    // A bundle is compressed as a whole, so its bytes say nothing of its headers.
    if are_bundles && listed.iter().flatten().any(is_packed) {
        let detail = "both hold the same code objects";
        return Ok(vec![Finding::new(Cause::Compression, detail)]);
    }
    Ok(bytes::compare(bytes, Form::Data))
}

fn pair<'a>(
    images: &'a [Vec<Image<'a>>; 2],
    scope: &Scope,
) -> Result<Pairing<'a, Image<'a>>, Failure> {
    let mut pairing = Pairing::new(images.each_ref().map(Vec::as_slice))
        .by(|it| (it.target(), it.listed.unit, it.listed.stored()))
        .by(|it| (it.target(), it.listed.stored()));
    let left: Vec<_> = pairing.alone().collect();
    let targets: HashSet<_> = left.iter().map(|(side, it)| (*side, it.target())).collect();
    if targets.len() < left.len() {
        left.into_par_iter().try_for_each(|(side, image)| {
            let names = image.kernel_names(scope);
            let names = names.map_err(|it| Failure::of(side, it))?;
            let steady = |name: &String| marks::steady_name(name.as_bytes()).into_owned();
            let kernels = names.iter().map(steady).collect();
            image.kernels.get_or_init(|| kernels);
            Ok::<_, Failure>(())
        })?;
        pairing = pairing.by(|it| (it.target(), it.kernels.get()));
    }
    Ok(pairing.by(Image::target))
}

fn at((arch, kind): Target, mut finding: Finding) -> Finding {
    finding.place.arch = Some(arch.to_string());
    finding.place.image = Some(kind.to_string());
    finding
}

fn kernel_names(kind: ImageKind, contents: &[u8]) -> Result<Vec<String>, Damage> {
    let kernels = specnix_gpu::kernels(kind, contents)?;
    Ok(kernels.into_iter().map(|it| it.name).collect())
}

fn compare_images(images: [&Image<'_>; 2], scope: &Scope) -> Result<Vec<Finding>, Failure> {
    let contents = both(images, |image| image.contents(scope))?;
    let bytes = contents.each_ref().map(AsRef::as_ref);
    if bytes[0] == bytes[1] {
        return Ok(vec![Finding::repacked()]);
    }
    match images[0].listed.kind {
        ImageKind::Ptx => ptx::compare(bytes),
        ImageKind::Other => Ok(bytes::compare(bytes, Form::Data)),
        kind => {
            let names = both(bytes, |bytes| kernel_names(kind, bytes))?;
            let kernels = names.iter().flatten().map(String::as_str).collect();
            Ok(by_kernel(elf::compare(bytes, scope)?, &kernels))
        }
    }
}

/// Says in terms of kernels what was found in terms of sections and symbols.
fn by_kernel(mut findings: Vec<Finding>, kernels: &HashSet<&str>) -> Vec<Finding> {
    for Finding { place, cause, .. } in &mut findings {
        if *cause == Cause::MemberOrder {
            *cause = Cause::KernelOrder;
        }
        // AMD describes a kernel in `NAME.kd`, and NVIDIA in sections such as `.nv.constant2.NAME`.
        let symbol = place.symbol.as_deref();
        let symbol = symbol.map(|it| it.strip_suffix(".kd").unwrap_or(it));
        let section = place.section.as_deref().unwrap_or_default();
        let dots = section.match_indices('.').take(8);
        let endings = dots.map(|(at, _)| &section[at + 1..]);
        let mut names = symbol.into_iter().chain(endings);
        place.kernel = names.find(|it| kernels.contains(it)).map(str::to_owned);
        if place.kernel.is_some() {
            place.symbol = None;
        }
    }
    let key = |it: &Finding| Some((it.cause, it.place.kernel.clone()?));
    fold(findings, key, as_follower)
}
