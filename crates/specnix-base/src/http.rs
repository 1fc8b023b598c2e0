//! What every HTTP client of the program has in common.

use std::time::Duration;

use reqwest::blocking::Client;

/// Chooses the cryptography for TLS, which must happen before any client is built.
pub fn prepare_tls() {
    // This fails only if a provider is installed already, which is as good.
    #[expect(
        deprecated,
        reason = "the post-quantum provider is far slower to compile"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// A client that gives up on a server that stays silent for `stall`.
pub fn client(stall: Duration) -> reqwest::Result<Client> {
    prepare_tls();
    // The blocking client's time limit is for each read, not for the whole download.
    Client::builder()
        .user_agent(concat!("specnix/", env!("CARGO_PKG_VERSION")))
        .referer(false)
        .connect_timeout(stall / 4)
        .timeout(stall)
        .build()
}
