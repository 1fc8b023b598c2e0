//! Checks that a clang, with its device libraries, takes a list of AMD's architectures.

use super::toolchain::arch_fix;
use super::toolchain_table::{Clang, Release};
use super::{Arch, ArchList, Mismatch, ToolchainError, ToolchainWarning, Toolchains, processors};

impl Toolchains {
    /// Checks what the spec named `package` asks of this version of clang. The error holds every
    /// mismatch at once.
    pub fn check_hip(
        &self,
        package: &str,
        clang: &str,
        arches: &ArchList,
    ) -> Result<Vec<ToolchainWarning>, ToolchainError> {
        let major = Release::parse(clang).map(|it| it.0);
        let mut rows = self.rows(|it| &it.clangs);
        let Some(row) = rows.find(|row| Some(row.version.0) == major) else {
            return Ok(vec![ToolchainWarning::Unchecked(format!("clang {clang}"))]);
        };

        let (mut mismatches, mut fixes) = (Vec::new(), Vec::new());
        let (known, unknown): (Vec<_>, Vec<_>) = arches.iter().partition(|&&it| row.takes(it));
        if !unknown.is_empty() {
            mismatches.push(Mismatch::Arches(unknown));
            fixes.push(arch_fix(&known, &row.arches));
            let takes_all = |other: &&Clang| arches.iter().all(|&arch| other.takes(arch));
            let mut fitting = self.rows(|it| &it.clangs).filter(takes_all);
            fixes.extend(fitting.find_map(|Clang { base, version, .. }| {
                let (base, clang) = (base.as_ref()?, version.0);
                Some(format!(
                    "or set `base = \"{base}\"` in the target: it has clang {clang}"
                ))
            }));
        }
        for &arch in &known {
            let names = |arch: Arch| arch.features().map(|(name, _)| name);
            let mut earlier = known.iter().take_while(|other| **other < arch);
            let clash = earlier.find(|&&other| {
                other.processor() == arch.processor() && names(other).ne(names(arch))
            });
            if processors::sets_a_missing_feature(arch) {
                mismatches.push(Mismatch::Feature(arch));
                fixes.push(format!("write {} in place of {arch}", arch.processor()));
            } else if let Some(&other) = clash {
                mismatches.push(Mismatch::Overlap(other, arch));
                fixes.push(format!("name {other} or {arch}, but not both"));
            }
        }
        if mismatches.is_empty() {
            return Ok(Vec::new());
        }
        Err(ToolchainError {
            package: package.to_owned(),
            compiler: format!("clang {}", row.version.0),
            mismatches,
            fixes,
        })
    }
}

impl Clang {
    fn takes(&self, arch: Arch) -> bool {
        self.arches.contains(&arch.processor())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(clang: &str, arches: &str) -> Result<Vec<ToolchainWarning>, ToolchainError> {
        Toolchains::default().check_hip("ck", clang, &arches.parse().unwrap())
    }

    #[test]
    fn an_old_clang_refuses_new_gpus_and_the_fix_names_a_base_that_takes_them() {
        let list = "gfx90a:xnack+;gfx90a-xnack-;gfx1100;;gfx1200;gfx1201";
        assert_eq!(check("22", list), Ok(vec![]));
        let error = check("1:17.0.6-22", list).unwrap_err();
        assert_eq!(
            error.to_string(),
            "clang 17 cannot build ck: it does not compile for gfx1200, gfx1201"
        );
        assert!(error.fixes[0].contains("`--arch gfx90a:xnack-,gfx90a:xnack+,gfx1100`"));
        assert!(error.fixes[1].contains("it has clang 22"));
    }

    #[test]
    fn a_feature_must_exist_and_be_set_on_all_of_a_processors_entries_or_none() {
        let error = check("22", "gfx1100:xnack+,gfx90a,gfx90a:xnack+").unwrap_err();
        let arch = |text: &str| text.parse().unwrap();
        let expected = [
            Mismatch::Overlap(arch("gfx90a"), arch("gfx90a:xnack+")),
            Mismatch::Feature(arch("gfx1100:xnack+")),
        ];
        assert_eq!(error.mismatches, expected);
    }

    #[test]
    fn a_clang_that_the_table_lacks_is_said_to_be_unchecked() {
        let warning = ToolchainWarning::Unchecked("clang 99".into());
        assert_eq!(check("99", "gfx1100"), Ok(vec![warning]));
    }
}
