//! What macros ask of the [`Host`](crate::Host): the output of commands, and files.

use super::{Expander, Result};
use crate::diagnostic::brief;
use crate::{ErrorKind, ShellOutput, SourceFile, SpecFile, WarningKind};

/// The folders that do not exist yet. The host knows what will be in them.
const OWN_FOLDERS: [&str; 2] = ["%{_sourcedir}/", "%{_specdir}/"];

impl Expander<'_> {
    pub(super) fn run(&mut self, command: &str) -> Result<ShellOutput> {
        let mut files = Vec::new();
        for folder in OWN_FOLDERS {
            let folder = self.expand(folder)?;
            for rest in command.split(&folder).skip(1) {
                let mut words =
                    rest.split(|c: char| c.is_whitespace() || "'\"`;|&<>()".contains(c));
                let name = words.next().unwrap_or_default().to_owned();
                self.include(&name);
                let path = format!("{folder}{name}");
                files.push(SourceFile { name, path });
            }
        }
        let output = self.host.shell(command, &files).map_err(ErrorKind::Host)?;
        self.charge(output.stdout.len())?;
        Ok(output)
    }

    /// Runs a command, and gives its output without the final line ends.
    pub(super) fn shell(&mut self, command: &str) -> Result<String> {
        let output = self.run(command)?;
        // A pipeline whose first command is missing still exits with 0.
        if !output.success || !output.stderr.is_empty() {
            let reason = match output.stderr.trim() {
                "" => format!("`{}` gave a non-zero status", brief(command)),
                stderr => brief(stderr),
            };
            self.warn(WarningKind::ShellFailed {
                reason,
                emptied: None,
            });
        }
        Ok(output.stdout.trim_end_matches(['\n', '\r']).into())
    }

    /// Reads a file that the spec names: one of its own, or else one of the root.
    pub(crate) fn read(&mut self, path: &str) -> Result<SpecFile> {
        let name = self.own_name(path)?;
        let bytes = match self.host.read(name) {
            Ok(bytes) => bytes,
            Err(error) if name.starts_with('/') => {
                let output = self.run(&format!("cat {}", shell_quoted(name)))?;
                let text = output.success.then_some(output.stdout);
                text.ok_or(ErrorKind::Host(error))?.into_bytes()
            }
            Err(error) => return Err(ErrorKind::Host(error)),
        };
        self.charge(bytes.len())?;
        self.include(name);
        let file = SpecFile::new(name, bytes);
        self.files.push(file.clone());
        Ok(file)
    }

    pub(super) fn exists(&mut self, path: &str) -> Result<bool> {
        let name = self.own_name(path)?;
        if name.starts_with('/') {
            let output = self.run(&format!("test -e {}", shell_quoted(name)))?;
            return Ok(output.success);
        }
        self.include(name);
        let found = self.host.read(name);
        let found = found.inspect_err(|error| tracing::debug!(%error, "{name} counts as absent"));
        self.charge(found.as_ref().map_or(0, Vec::len))?;
        Ok(found.is_ok())
    }

    fn include(&mut self, name: &str) {
        if !self.included.iter().any(|known| known == name) {
            self.included.push(name.into());
        }
    }

    /// A path less the one of [`OWN_FOLDERS`] that it starts with.
    fn own_name<'a>(&mut self, path: &'a str) -> Result<&'a str> {
        for folder in OWN_FOLDERS {
            if let Some(name) = path.strip_prefix(&self.expand(folder)?) {
                return Ok(name);
            }
        }
        Ok(path)
    }
}

pub(super) fn shell_quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
