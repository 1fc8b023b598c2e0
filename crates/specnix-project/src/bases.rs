//! Gives a target that names no base the oldest that can build it, with as little of `PyPI` as may be.

use miette::{Report, Result, miette};
use specnix_gpu::ArchList;
use specnix_manifest::Target;
use specnix_plan::{Unit, check_toolchain, is_rocm_requirement};
use specnix_resolve::{BASES, DEFAULT_BASE, Error, is_toolkit_requirement};

use super::link::Linker;

/// The base whose Python is that of the Fedora profile.
const PYTHON_BASE: &str = "trixie";

/// Why a base was passed over. Of several, the least says most about what to change.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Misfit {
    /// It would do, with this many wheels from `PyPI`.
    Wheels(usize),
    Toolchain,
    Unresolved(usize),
    TooOld,
    Unreadable,
    OutOfReach,
}

/// The unit of `target` on its own base, or on the one that the lock has for it, or on a new choice.
pub(super) fn choose(
    linker: &mut Linker<'_, '_>,
    name: &str,
    target: &Target,
    arches: Option<&ArchList>,
) -> Result<Unit> {
    let roots = linker.roots;
    if target.base.is_some() {
        let unit = linker.with_settings(name, target, arches)?;
        // What does not resolve is listed later, for all targets at once.
        if unit
            .requirements
            .iter()
            .any(|it| is_toolkit_requirement(&it.text))
            && let Ok(root) = roots.environment(&unit)
        {
            roots.ask_toolkits(&unit, &root)?;
        }
        return Ok(unit);
    }
    let key = arches.map_or_else(|| name.to_owned(), |it| format!("{name} for {it}"));
    let pins = &roots.previous.bases;
    let of_target = roots.learnt().bases.get(name).cloned();
    let pinned = pins.get(&key).or(of_target.as_ref()).or(pins.get(name));
    let pinned = pinned.map(String::as_str);
    let first =
        pinned.or_else(|| is_new_python_module(linker, name, target).then_some(PYTHON_BASE));
    let others = BASES.into_iter().filter(|it| Some(*it) != first);

    let on = |linker: &mut Linker<'_, '_>, base: &str| -> Result<Unit> {
        let has_chosen_base = base != DEFAULT_BASE;
        let target = Target {
            base: has_chosen_base.then(|| base.to_owned()),
            ..target.clone()
        };
        Ok(Unit {
            has_chosen_base,
            ..linker.with_settings(name, &target, arches)?
        })
    };
    let mut misfits = Vec::new();
    let keep = |unit: Unit| {
        let chosen = unit
            .has_chosen_base
            .then(|| (key.clone(), unit.source.base().to_owned()));
        roots.learnt().bases.extend(chosen);
        unit
    };
    for base in first.into_iter().chain(others) {
        let (learnt, unit_count) = (roots.learnt().clone(), linker.units.len());
        let (misfit, why) = match on(linker, base).and_then(|it| Ok((misfit(linker, &it)?, it))) {
            Ok((None, unit)) => return Ok(keep(unit)),
            Ok((Some((Misfit::Wheels(_), _)), unit)) if pinned == Some(base) => {
                return Ok(keep(unit));
            }
            Ok((Some(found), _)) => found,
            Err(error) => match error.downcast_ref() {
                Some(Error::Unresolved(all)) => (Misfit::Unresolved(all.len()), error),
                _ if misfits.is_empty() => return Err(error),
                Some(Error::Fetch(_)) => (Misfit::OutOfReach, error),
                _ => (Misfit::Unreadable, error),
            },
        };
        tracing::debug!(base, %why, "does not fit {name}");
        // A later plan starts at the pinned base, and must come to the same lock.
        *roots.learnt() = learnt;
        linker.units.retain(|_, (number, _)| *number < unit_count);
        misfits.push((misfit, base, why));
        // A mirror that is down must not decide on a later base.
        if misfit == Misfit::OutOfReach {
            break;
        }
    }

    let lines = misfits
        .iter()
        .map(|(_, base, why)| format!("\n{base}: {why}"));
    let summary = format!("no base can build `{name}`:{}", lines.collect::<String>());
    let best = misfits.into_iter().min_by_key(|(misfit, ..)| *misfit);
    match best.expect("a base was tried") {
        (Misfit::Wheels(_), base, _) => on(linker, base).map(keep),
        (Misfit::Unresolved(_), base, _) => on(linker, base),
        (.., why) => Err(why.wrap_err(summary)),
    }
}

/// Whether a target is a Python module that the lock has not yet put on the default base.
///
/// A module serves one Python, so an older base gains it nothing. But in a project of several
/// specs, the others may need it there.
fn is_new_python_module(linker: &mut Linker<'_, '_>, name: &str, target: &Target) -> bool {
    let roots = linker.roots;
    let mut specs = linker.manifest.targets.values().map(|it| &it.spec);
    if roots
        .previous
        .answers_whole(DEFAULT_BASE, "python3dist(pip)")
        || roots.previous.answers_whole(DEFAULT_BASE, "python3-devel")
        || specs.any(|it| *it != target.spec)
    {
        return false;
    }
    let learnt = roots.learnt().clone();
    let reading = linker.first_reading(name, target);
    *roots.learnt() = learnt;
    // An error shows when the base is tried.
    reading.is_ok_and(|it| it.is_python_module())
}

/// What keeps a unit from its base, if another could fix that.
fn misfit(linker: &Linker<'_, '_>, unit: &Unit) -> Result<Option<(Misfit, Report)>> {
    let (roots, base) = (linker.roots, unit.source.base());
    let root = match roots.environment(unit) {
        Ok(root) => root,
        Err(error) => {
            let is_of_toolkit = matches!(error.downcast_ref(), Some(Error::Unresolved(all))
                if all.iter().all(|it| is_toolkit_requirement(&it.requirement)));
            return if is_of_toolkit { Ok(None) } else { Err(error) };
        }
    };
    roots.ask_toolkits(unit, &root)?;

    // A lock does not list the targets that it has on the default base, only their requirements.
    let is_locked = |text: &str| roots.previous.answers_whole(base, text);
    let mut asked = unit.requirements.iter().map(|it| it.text.as_str());
    let age = |base: &str| BASES.iter().position(|it| *it == base);
    let mut providers = unit.providers.iter().map(|(provider, _)| &provider.source);
    if let Some(newer) = providers.find(|it| age(it.base()) > age(base))
        && !asked.clone().all(is_locked)
    {
        let why = miette!(
            "it needs `{}`, which is built on {}",
            newer.name,
            newer.base()
        );
        return Ok(Some((Misfit::TooOld, why)));
    }
    if root.has_old_rocm()
        && root.toolkits.is_empty()
        && !asked.any(|it| is_rocm_requirement(it) && is_locked(it))
    {
        return Ok(Some((Misfit::TooOld, miette!("its ROCm is too old"))));
    }
    // A newer base has a newer ROCm, but fixes nothing for a CUDA toolkit.
    let is_fixable = root.toolkits.is_empty() || base != DEFAULT_BASE;
    let refusal = check_toolchain(&roots.learnt().toolchains, &unit.source, &root).err();
    if let Some(refusal) = refusal.filter(|_| is_fixable) {
        return Ok(Some((Misfit::Toolchain, refusal)));
    }
    let wheels = root.stand_in_wheels().len();
    let is_open =
        root.toolkits.is_empty() && !unit.requirements.iter().all(|it| is_locked(&it.text));
    Ok((wheels > 0 && is_open)
        .then(|| (Misfit::Wheels(wheels), miette!("it lacks Python projects"))))
}
