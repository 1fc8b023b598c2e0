//! Reads a list of builders. Its form is that of Nix's `builders` setting and `/etc/nix/machines`.

use std::io;

use miette::Diagnostic;
use serde::{Deserialize, Serialize};
use specnix_base::PLATFORM;

use super::cluster::ClusterSettings;

/// `@FILE` may name further files, but not for ever.
const DEEPEST_INCLUDE: usize = 8;
/// URL, systems, key, slots, speed, features, mandatory features, host key.
const MOST_FIELDS: usize = 8;
/// Each slot holds a compiler's caller on this machine, and several threads.
const MOST_SLOTS: usize = 4096;

/// One builder.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// Its URL, without the settings after `?`.
    pub address: String,
    /// How many steps it runs at once.
    pub slots: usize,
    /// How fast it is, relative to the others.
    pub speed: f64,
    /// Its entry, as Nix takes it.
    pub(super) entry: String,
    /// Set if it speaks the Remote Execution API.
    pub(super) cluster: Option<ClusterSettings>,
}

/// A list of builders that cannot be used.
#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum MachinesError {
    /// A file cannot be read as text.
    #[error(transparent)]
    #[diagnostic(help("`@FILE` must name a readable UTF-8 file, with a builder on each line"))]
    Unreadable(#[from] io::Error),
    /// An entry is wrong.
    #[error("{origin}, line {line}: {problem}")]
    #[diagnostic(help(
        "a builder is `URL [SYSTEMS [SSH-KEY [SLOTS [SPEED]]]]`, with `-` for a default, such \
         as `ssh-ng://me@host x86_64-linux - 16`. A cluster is `grpcs://HOST[:PORT][/INSTANCE]`, \
         with settings such as `?slots=200&property.OSFamily=linux&headers=FILE`"
    ))]
    Invalid {
        /// The option or the file.
        origin: String,
        /// The line, counted from 1.
        line: usize,
        /// What is wrong there.
        problem: String,
    },
    /// No entry is of use.
    #[error("none of the builders takes plain {PLATFORM} builds")]
    #[diagnostic(help("list one with that system and with no mandatory feature"))]
    NoneFits,
}

impl Machine {
    /// The builders of a list that take our steps. It is an error if there are none.
    pub fn list(text: &str) -> Result<Vec<Self>, MachinesError> {
        let mut machines = Vec::new();
        read(text, "--builders", 0, &mut machines)?;
        if machines.is_empty() {
            return Err(MachinesError::NoneFits);
        }
        Ok(machines)
    }

    /// Whether it speaks the Remote Execution API.
    pub fn is_cluster(&self) -> bool {
        self.cluster.is_some()
    }

    /// `None` for a builder that is meant for other work.
    fn parse(entry: &str) -> Result<Option<Self>, String> {
        let fields: Vec<_> = entry.split_whitespace().collect();
        let field = |index: usize| fields.get(index).copied().filter(|field| *field != "-");
        if fields.len() > MOST_FIELDS {
            return Err(format!("there are more than {MOST_FIELDS} fields"));
        }
        let address = field(0).filter(|address| !address.starts_with('-'));
        let address = address.ok_or("a URL cannot begin with `-`")?;
        let cluster = ClusterSettings::parse(address)?;
        let (address, default_slots) = match &cluster {
            Some(cluster) => (cluster.url(), cluster.slots.as_str()),
            None => (address.split('?').next().unwrap_or(address).into(), "1"),
        };
        let text = field(3).unwrap_or(default_slots);
        let slots = text.parse().ok().filter(|slots| *slots <= MOST_SLOTS);
        let slots = slots.ok_or(format!("`{text}` is no number of slots up to {MOST_SLOTS}"))?;
        let speed = field(4).map_or(Ok(1.0), |text| {
            let speed = text.parse().ok().filter(|speed| *speed >= 0.0);
            let speed = speed.map(|speed| if speed > 0.0 { speed } else { 1.0 });
            speed.ok_or(format!("the speed `{text}` is no number of 0 or more"))
        })?;
        let has_platform = field(1).is_none_or(|all| all.split(',').any(|one| one == PLATFORM));
        let fits = has_platform && slots > 0 && field(6).is_none();
        Ok(fits.then(|| Self {
            address,
            slots,
            speed,
            entry: fields.join(" "),
            cluster,
        }))
    }

    /// Nix has one set of slots for each store, however often that is listed.
    fn join(self, machines: &mut Vec<Self>) {
        let store = self.entry.split(' ').next();
        let mut known = machines.iter_mut();
        match known.find(|it| it.entry.split(' ').next() == store) {
            Some(known) if known.slots < self.slots => *known = self,
            Some(_) => {}
            None => machines.push(self),
        }
    }
}

fn read(
    text: &str,
    origin: &str,
    depth: usize,
    machines: &mut Vec<Machine>,
) -> Result<(), MachinesError> {
    for (text, line) in specnix_base::text::decode(text)
        .split(['\n', '\r'])
        .zip(1..)
    {
        let invalid = |problem| MachinesError::Invalid {
            origin: origin.to_owned(),
            line,
            problem,
        };
        let entries = text.split('#').next().unwrap_or_default().split(';');
        for entry in entries.map(str::trim).filter(|entry| !entry.is_empty()) {
            match entry.strip_prefix('@').map(str::trim) {
                Some(file) if depth == DEEPEST_INCLUDE => {
                    return Err(invalid(format!("{file} includes itself")));
                }
                Some(file) => {
                    let text = fs_err::read_to_string(file)?;
                    read(&text, file, depth + 1, machines)?;
                }
                None => {
                    if let Some(machine) = Machine::parse(entry).map_err(invalid)? {
                        machine.join(machines);
                    }
                }
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slots(text: &str) -> Vec<(String, usize)> {
        let machines = Machine::list(text).unwrap().into_iter();
        machines.map(|it| (it.address, it.slots)).collect()
    }

    #[test]
    fn defaults_are_those_of_nix_and_builders_for_other_work_are_left_out() {
        let list = "a; ssh-ng://b?compress=true i686-linux,x86_64-linux - 8 1.5 kvm # ; c\n\
                    mac aarch64-darwin - 4\nspecial - - 4 1 - benchmark\noff - - 0\na";
        assert_eq!(slots(list), [("a".into(), 1), ("ssh-ng://b".into(), 8)]);
        assert!(matches!(
            Machine::list("mac aarch64-darwin"),
            Err(MachinesError::NoneFits)
        ));
    }

    #[test]
    fn as_in_nix_entries_of_one_store_share_their_slots_and_speed_0_is_1() {
        assert_eq!(
            slots("a - - 2; a - - 4; a x86_64-linux - 3"),
            [("a".into(), 4)]
        );
        let speed = Machine::list("a - - 1 0").unwrap()[0].speed;
        assert_eq!(speed.to_string(), "1");
    }

    #[test]
    fn a_file_with_other_line_ends_gives_the_same_builders() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for text in [
            "\u{feff}a\t-  - 2\r\n\r\nb - - 3\r\n",
            "a - - 2 # the first\rb - - 3\r",
        ] {
            fs_err::write(file.path(), text).unwrap();
            assert_eq!(
                Machine::list(&format!("@{}", file.path().display())).unwrap(),
                Machine::list("a - - 2;b - - 3").unwrap()
            );
        }
    }

    #[test]
    fn a_cluster_shows_no_setting_and_reads_its_headers_however_they_were_saved() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs_err::write(file.path(), "\u{feff}# ours\r\n\r\nX-Key: a+b=\r\n").unwrap();
        let list = format!(
            "GRPCS://a/x/y/?headers={};grpc://b:1 - - 7",
            file.path().display()
        );
        let expected = [("grpcs://a:443/x/y".into(), 128), ("grpc://b:1".into(), 7)];
        assert_eq!(slots(&list), expected);
        let first = |list| Machine::list(list).unwrap().remove(0).cluster;
        assert_eq!(first(&list), first("grpcs://a/x/y?header.x-key=a+b="));
    }

    #[test]
    fn a_mistake_names_its_line() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let itself = format!("@{}", file.path().display());
        fs_err::write(file.path(), &itself).unwrap();
        for (list, expected) in [
            ("a\nb - - many", "line 2: `many` is no number of slots"),
            ("a - - 1 fast", "line 1: the speed `fast`"),
            ("-oProxyCommand=x", "cannot begin with `-`"),
            (&itself, "includes itself"),
            ("grpc://a?slot=2", "`slot` is no setting"),
            ("grpc://a?slots=many", "`many` is no number of slots"),
            ("grpc://me:secret@a", "takes no password"),
            ("grpc://a?ca=/dev/null", "only grpcs://"),
            ("grpcs://a?cert=/dev/null", "both `cert` and `key`"),
            ("grpcs://a?headers=/absent", "/absent"),
            ("grpcs://a?header.a%20b=secret", "`a b` is no header"),
            ("grpc://", "no host"),
        ] {
            let message = Machine::list(list).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
            assert!(!message.contains("secret"), "{message}");
        }
    }
}
