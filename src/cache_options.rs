//! Joins what the command line, the environment, the user's configuration and the manifest say
//! about caches and keys.
//!
//! A project is input. It may add caches and keys for its own builds, and tighten what the user
//! has set. Only a cache that the user names gets a credential, or a push that leaves the project.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, miette};
use specnix_cache::{Caches, KeyError, PublicKey, SecretKey, Storage, Token, Trust};
use specnix_manifest::{CacheSetting, CacheUrl, Config, TrustSetting};
use specnix_project::Project;

use super::Printer;

const TOKEN_VARIABLE: &str = "SPECNIX_CACHE_TOKEN";
pub(crate) const KEY_VARIABLE: &str = "SPECNIX_CACHE_KEY";

/// Which caches to ask, and which keys to trust.
#[derive(clap::Args, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct CacheArgs {
    /// Ask this cache first: a folder, https://… or s3://…
    // It is parsed later, since clap would repeat a URL that holds a password.
    #[arg(long = "cache", value_name = "URL", help_heading = "Cache options")]
    urls: Vec<String>,
    /// Trust this public key, or key file
    #[arg(long, value_name = "KEY", help_heading = "Cache options")]
    trust: Vec<String>,
    /// Take only results that N trusted keys built or audited
    #[arg(long, value_name = "N", help_heading = "Cache options")]
    agree: Option<NonZeroUsize>,
    /// The token for the first cache that you name [default: `$SPECNIX_CACHE_TOKEN`]
    #[arg(long, value_name = "FILE", help_heading = "Cache options")]
    token_file: Option<PathBuf>,
}

/// The caches and keys of one run.
pub(crate) struct CacheChoice {
    /// In the order that they are asked.
    settings: Vec<CacheSetting>,
    keys: Vec<PublicKey>,
    agree: NonZeroUsize,
    token_file: Option<PathBuf>,
    offline: bool,
}

impl CacheArgs {
    pub(crate) fn choose(&self, project: &Project, offline: bool) -> Result<CacheChoice> {
        let of_project = project.manifest.caches.iter().map(|cache| CacheSetting {
            project: Some(project.dir.clone()),
            ..cache.clone().relative_to(&project.dir)
        });
        let trust = &project.manifest.trust;
        self.join(Config::load()?, of_project.collect(), trust, offline)
    }

    /// The same outside any project.
    pub(crate) fn choose_own(&self, config: Config, offline: bool) -> Result<CacheChoice> {
        self.join(config, Vec::new(), &TrustSetting::default(), offline)
    }

    /// The same options with no path that depends on the working folder.
    pub(crate) fn for_any_folder(&self) -> Result<Self> {
        let here = std::env::current_dir().into_diagnostic()?;
        let url = |text: &String| match CacheSetting::at(text.parse()?).relative_to(&here).url {
            CacheUrl::Folder(folder) => Ok(folder.display().to_string()),
            _ => Ok(text.clone()),
        };
        let key = |key: &String| Ok(PublicKey::from_argument(key)?.to_string());
        Ok(Self {
            urls: self.urls.iter().map(url).collect::<Result<_>>()?,
            trust: self.trust.iter().map(key).collect::<Result<_>>()?,
            agree: self.agree,
            token_file: self.token_file.as_ref().map(|file| here.join(file)),
        })
    }

    /// Trusts one more key.
    pub(crate) fn trust(&mut self, key: &PublicKey) {
        self.trust.push(key.to_string());
    }

    fn join(
        &self,
        config: Config,
        of_project: Vec<CacheSetting>,
        project_trust: &TrustSetting,
        offline: bool,
    ) -> Result<CacheChoice> {
        let mut settings: Vec<CacheSetting> = Vec::new();
        for cache in config.caches.into_iter().chain(of_project) {
            let is_same = |known: &&mut CacheSetting| known.url.is_same_place(&cache.url);
            match settings.iter_mut().find(is_same) {
                Some(known) => {
                    known.private |= cache.private && cache.project == known.project;
                    known.withhold.extend(cache.withhold);
                    known.timeout = known.timeout.or(cache.timeout);
                }
                None => settings.push(cache),
            }
        }
        // A project could meet the user's standing quorum with keys of its own making.
        let has_quorum = self.agree.is_none() && config.trust.agree > Some(NonZeroUsize::MIN);
        let project_keys = project_trust.keys.iter().filter(|_| !has_quorum);
        let written = config.trust.keys.iter().chain(project_keys);
        let named = self.trust.iter().map(|key| PublicKey::from_argument(key));
        let keys = named.chain(written.map(|key| key.parse()));
        let agree = self.agree.or(config.trust.agree.max(project_trust.agree));
        let mut choice = CacheChoice {
            settings,
            keys: keys.collect::<Result<_, _>>()?,
            agree: agree.unwrap_or(NonZeroUsize::MIN),
            token_file: self.token_file.clone(),
            offline,
        };
        (self.urls.iter().rev()).try_for_each(|url| choice.put_first(url))?;
        Ok(choice)
    }
}

impl CacheChoice {
    /// Makes a cache that the user names the first, with the settings that there are for it.
    pub(crate) fn put_first(&mut self, url: &str) -> Result<()> {
        let here = std::env::current_dir().into_diagnostic()?;
        let named = CacheSetting::at(url.parse()?).relative_to(&here);
        let is_same = |known: &CacheSetting| known.url.is_same_place(&named.url);
        let place = self.settings.iter().position(is_same);
        let setting = match place.map(|place| self.settings.remove(place)) {
            None => named,
            Some(own) if own.project.is_none() => own,
            Some(of_project) => CacheSetting {
                withhold: of_project.withhold,
                timeout: of_project.timeout,
                ..named
            },
        };
        self.settings.insert(0, setting);
        Ok(())
    }

    /// The cache that is pushed to, or compared with.
    pub(crate) fn first(&self) -> Result<(CacheSetting, Storage)> {
        let help = "name one with `--cache URL`, or in ~/.config/specnix/config.toml";
        let none = || miette!(help = help, "there is no cache to push to");
        let setting = self.settings.first().ok_or_else(none)?;
        let url = &setting.url;
        if setting.project.is_some() && !matches!(url, CacheUrl::Folder(_)) {
            return Err(miette!(
                help = help,
                "only the project names {url}, and a push goes only to a cache that you name"
            ));
        }
        if !self.may_reach(setting) {
            let help = "leave out `--offline`, or name a folder";
            return Err(miette!(help = help, "cannot reach {url} while offline"));
        }
        Ok((setting.clone(), self.open(setting)?))
    }

    /// The key that signs pushes: from this file, the environment, or the first cache's settings.
    pub(crate) fn signing_key(&self, file: Option<&Path>) -> Result<SecretKey> {
        let own = self.settings.first().and_then(|it| it.key.as_deref());
        Ok(match (file, variable(KEY_VARIABLE), own) {
            (None, Some(text), _) => {
                (text.parse()).map_err(|_| KeyError::NotSecret(KEY_VARIABLE.into()))?
            }
            (Some(file), ..) | (None, None, Some(file)) => SecretKey::read(file)?,
            (None, None, None) => {
                let help = format!(
                    "make one with `specnix cache keygen NAME`, and use `--key NAME.secret` or \
                     set {KEY_VARIABLE}"
                );
                return Err(miette!(
                    help = help,
                    "a push needs a secret key to sign with"
                ));
            }
        })
    }

    /// Trusts one more key.
    pub(crate) fn trust(&mut self, key: PublicKey) {
        self.keys.push(key);
    }

    /// The caches that may be reached. No connection is opened yet.
    pub(crate) fn open_all(&self, printer: &Printer) -> Result<Caches> {
        let printer = printer.clone();
        self.open_with(move |text| printer.warning(text))
    }

    pub(crate) fn open_with(&self, warn: impl Fn(&str) + Send + Sync + 'static) -> Result<Caches> {
        let trust = Trust::new(&self.keys, self.agree);
        if self.agree.get() > 1 && !trust.is_attainable() {
            return Err(miette!(
                help = "trust more keys with `--trust KEY`, or lower `--agree N`; an `agree` in \
                        your own configuration counts no key of a project",
                "{} keys must agree, and fewer than that are trusted",
                self.agree
            ));
        }
        let reachable = self.settings.iter().filter(|it| self.may_reach(it));
        let storages = reachable.map(|it| self.open(it)).collect::<Result<_>>()?;
        Ok(Caches::new(storages, trust, warn))
    }

    fn may_reach(&self, setting: &CacheSetting) -> bool {
        !self.offline || matches!(setting.url, CacheUrl::Folder(_))
    }

    /// Only the first cache gets the token that names none, and only if it is the user's.
    fn open(&self, setting: &CacheSetting) -> Result<Storage> {
        let (mut setting, mut token) = (setting.clone(), None);
        if self.settings.first() == Some(&setting) && setting.project.is_none() {
            setting.token_file = self.token_file.clone().or(setting.token_file);
            let text = variable(TOKEN_VARIABLE);
            token = (text.map(|text| Token::parse(&text, TOKEN_VARIABLE))).transpose()?;
        }
        Ok(Storage::with_token(&setting, token)?)
    }
}

/// CI systems set a secret that a job may not see to nothing.
fn variable(name: &str) -> Option<String> {
    let text = std::env::var_os(name)?.to_string_lossy().into_owned();
    (!text.trim().is_empty()).then_some(text)
}
