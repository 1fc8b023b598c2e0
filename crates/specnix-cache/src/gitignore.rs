//! Keeps a new secret key out of git.

use std::io::{self, Write};
use std::path::Path;

use specnix_base::text::decode;
use specnix_store::unless_gone;

/// Has git ignore a secret's file, also in a repository that is yet to be made.
pub fn ignore_in_git(folder: &Path, name: &str) -> io::Result<()> {
    let list = folder.join(".gitignore");
    if list.is_symlink() {
        let problem = format!("cannot keep {name} out of git, which reads no linked");
        let fix = "replace the link with a file, or make the key in another folder";
        let list = list.display();
        return Err(io::Error::other(format!("{problem} {list}: {fix}")));
    }
    let old = decode(unless_gone(fs_err::read(&list))?.unwrap_or_default());
    let rule = format!("/{name}");
    // A later exception could undo the rule.
    let mut last_rules = old.lines().rev().take_while(|it| !it.starts_with('!'));
    if !last_rules.any(|line| line == rule) {
        let is_ended = old.is_empty() || old.ends_with('\n');
        let start = if is_ended { "" } else { "\n" };
        let mut options = fs_err::OpenOptions::new();
        let mut file = options.append(true).create(true).open(list)?;
        file.write_all(format!("{start}{rule}\n").as_bytes())?;
        file.sync_all()?;
    }
    Ok(())
}
