//! A URL, with all that it takes to reach it.

use std::fmt;

use specnix_manifest::{Address, Netrc};

/// The folder of a Python index's pages, as a lock names it.
const PAGES: &str = "simple/";

/// Where a repository, or one of its files, is served.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Endpoint {
    pub(super) address: Address,
    pub(super) proxy: Proxy,
    /// For a Python index, the folder of its pages.
    pub(super) pages: Option<Address>,
}

/// What a connection goes through.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Proxy {
    /// What `HTTPS_PROXY` and the like say.
    #[default]
    OfEnvironment,
    Direct,
    /// A URL, which may hold a password. `NO_PROXY` still applies.
    Via(String),
}

impl Endpoint {
    pub(super) fn at(address: Address) -> Self {
        Self {
            address,
            proxy: Proxy::default(),
            pages: None,
        }
    }

    /// A Python index, given as pip takes it: as the folder of its pages.
    pub(super) fn of_pages(pages: Address) -> Self {
        let top = pages.without_last("simple").without_last("+simple");
        Self {
            pages: Some(pages),
            ..Self::at(top)
        }
    }

    /// A URL that `[mirrors]` gives. A Python index's is that of its pages, or the one above.
    pub(super) fn named(repository: &str, address: &Address) -> Self {
        if repository != "pypi" {
            return Self::at(address.clone());
        }
        let index = Self::of_pages(address.clone());
        if index.address == *address {
            return Self::of_pages(address.join("simple"));
        }
        index
    }

    pub(super) fn with_login_from(self, netrc: &Netrc) -> Self {
        Self {
            address: self.address.with_login_from(netrc),
            pages: self.pages.map(|it| it.with_login_from(netrc)),
            ..self
        }
    }

    /// Whether two are the same folder of the same server, whoever logs in.
    pub(super) fn is_same_place(&self, other: &Self) -> bool {
        let [one, other] = [self, other].map(|it| it.address.url());
        one.origin() == other.origin()
            && one.path().trim_end_matches('/') == other.path().trim_end_matches('/')
    }

    /// Where a path of the repository is.
    pub(super) fn join(&self, path: &str) -> Self {
        let address = match (&self.pages, path.strip_prefix(PAGES)) {
            (Some(pages), Some(below)) => pages.join(below),
            _ => self.address.join(path),
        };
        Self {
            address,
            ..self.clone()
        }
    }

    pub(super) fn is_local(&self) -> bool {
        self.address.url().scheme() == "file"
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OfEnvironment => "OfEnvironment",
            Self::Direct => "Direct",
            Self::Via(_) => "Via(..)",
        })
    }
}
