//! The part of a build root that its results need to run, computed from the lock alone.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::environment::ESSENTIAL;
use super::{Environment, Lock};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rules {
    libraries: String,
    except: String,
}

static LIBRARY_AND_EXCEPTION: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let rules: Rules = toml::from_str(include_str!("../../../derivations/enter/run-time.toml"))
        .expect("the built-in rules are valid");
    [rules.libraries, rules.except].map(|it| Regex::new(&it).expect("the built-in rules are valid"))
});

fn is_library(package: &str) -> bool {
    let [library, exception] = &*LIBRARY_AND_EXCEPTION;
    library.is_match(package) && !exception.is_match(package)
}

impl Lock {
    /// The packages of `built_in` that every root of this base holds.
    pub fn essential_part(&self, base: &str, built_in: &Environment) -> Environment {
        self.part(base, built_in, self.answer(base, ESSENTIAL).collect())
    }

    /// The packages of `built_in` that its results need to run. It has no toolkits.
    ///
    /// They are the essential ones, the shared libraries behind the requirements `linked` and
    /// behind each -dev package, and all that the requirements `needed` stand for. Its Python and
    /// its wheels stay too.
    pub fn run_time_part(
        &self,
        base: &str,
        built_in: &Environment,
        linked: &[String],
        needed: &[String],
    ) -> Environment {
        let packages = built_in.packages.iter();
        let with_headers = packages.filter(|it| it.name.ends_with("-dev"));
        let libraries = with_headers
            .flat_map(|it| self.needs_within(base, built_in, &it.name))
            .chain(linked.iter().flat_map(|text| self.answer(base, text)))
            .filter(|name| is_library(name));
        let whole = needed.iter().map(String::as_str).chain([ESSENTIAL]);
        let whole = whole.flat_map(|text| self.answer(base, text));
        Environment {
            python: built_in.python.clone(),
            wheels: built_in.wheels.clone(),
            ..self.part(base, built_in, libraries.chain(whole).collect())
        }
    }

    fn answer<'a>(&'a self, base: &str, text: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let answer = self.requirements.get(base).and_then(|all| all.get(text));
        let packages = answer.into_iter().flat_map(|it| &it.packages);
        packages.map(String::as_str)
    }

    /// Of each choice it takes what the build root took, so that nothing more is downloaded.
    fn needs_within(&self, base: &str, built_in: &Environment, package: &str) -> Vec<&str> {
        let pin = self.sets.get(base).and_then(|it| it.packages.get(package));
        let needs = pin.into_iter().flat_map(|it| &it.needs);
        let is_held = |name: &&str| built_in.version_of(name).is_some();
        needs
            .filter_map(|need| need.split('|').find(is_held))
            .collect()
    }

    fn part<'a>(
        &'a self,
        base: &str,
        built_in: &Environment,
        mut pending: Vec<&'a str>,
    ) -> Environment {
        let mut members = BTreeSet::new();
        while let Some(name) = pending.pop() {
            if members.insert(name) {
                pending.extend(self.needs_within(base, built_in, name));
            }
        }
        let mut part = Environment::default();
        let packages = built_in.packages.iter();
        let kept = packages.filter(|it| members.contains(it.name.as_str()));
        part.packages.extend(kept.cloned());
        part.links = part.alternatives();
        part
    }
}

impl Environment {
    /// Adds what another environment of the same base holds and this one lacks.
    pub fn merge(&mut self, other: Self) {
        let join = |ours: &mut Vec<super::Package>, theirs| {
            ours.extend(theirs);
            ours.sort_by(|left, right| left.name.cmp(&right.name));
            ours.dedup();
        };
        join(&mut self.packages, other.packages);
        for toolkit in other.toolkits {
            match self.toolkits.iter_mut().find(|it| it.name == toolkit.name) {
                Some(ours) => join(&mut ours.packages, toolkit.packages),
                None => self.toolkits.push(toolkit),
            }
        }
        if self.python.is_none() && (other.python.is_some() || self.wheels.is_empty()) {
            (self.python, self.wheels) = (other.python, other.wheels);
        }
        for (path, target) in other.links {
            self.links.entry(path).or_insert(target);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compilers_libraries_stay_and_the_compiler_goes() {
        let lock = Lock::parse("lock", include_str!("../../../specnix.lock")).unwrap();
        let asked = ["gcc-c++", "fmt-devel", "unzip", "git"].map(str::to_owned);
        let built_in = lock.environment("bookworm", &asked).unwrap();
        let part = lock.run_time_part("bookworm", &built_in, &asked, &asked[2..3]);
        for kept in [
            "bash",
            "libc6",
            "libstdc++6",
            "libgomp1",
            "libfmt9",
            "unzip",
        ] {
            assert!(part.version_of(kept).is_some(), "{kept}");
        }
        for gone in ["gcc-12", "binutils", "libc6-dev", "libasan8", "git"] {
            assert!(built_in.version_of(gone).is_some(), "{gone}");
            assert!(part.version_of(gone).is_none(), "{gone}");
        }
        assert!(!part.links.contains_key("usr/bin/cc"));
    }
}
