//! What every HTTP client of the program has in common.

use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use reqwest::blocking::{Client, ClientBuilder};
use reqwest::header::{HeaderMap, RETRY_AFTER};

/// A server may ask for a longer pause than we would make, up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// How long to keep trying one URL.
#[derive(Debug, Clone, Copy)]
pub struct RetryPolicy {
    /// Tries in all.
    pub tries: u32,
    /// The pause after the first failure. It doubles after each further one.
    pub first_pause: Duration,
    /// How long a server may stay silent.
    pub stall: Duration,
}

/// One failed try.
pub struct Setback<E> {
    /// What went wrong.
    pub error: E,
    /// The least pause before another try, or `None` if none would help.
    pub pause: Option<Duration>,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            tries: 5,
            first_pause: Duration::from_millis(500),
            stall: Duration::from_mins(1),
        }
    }
}

impl RetryPolicy {
    /// Tries something for as long as that may help, and gives the last error.
    pub fn persist<T, E>(&self, mut once: impl FnMut() -> Result<T, Setback<E>>) -> Result<T, E> {
        let (mut tries, mut own_pause) = (1, self.first_pause);
        loop {
            match once() {
                Err(Setback {
                    pause: Some(asked), ..
                }) if tries < self.tries => {
                    std::thread::sleep(own_pause.max(asked).min(LONGEST_PAUSE));
                }
                last => return last.map_err(|it| it.error),
            }
            (tries, own_pause) = (tries + 1, own_pause.saturating_mul(2));
        }
    }
}

/// For an answer that another try may change, the pause that it asks for, which may be zero.
pub fn asked_pause(status: StatusCode, headers: &HeaderMap) -> Option<Duration> {
    let is_busy = [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status);
    let has_failed = status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED;
    let asked = headers.get(RETRY_AFTER).and_then(|value| {
        let text = value.to_str().ok()?.trim();
        let date = || httpdate::parse_http_date(text).ok();
        let until_date = || date()?.duration_since(SystemTime::now()).ok();
        (text.parse().ok().map(Duration::from_secs)).or_else(until_date)
    });
    (is_busy || has_failed).then(|| asked.unwrap_or_default().min(LONGEST_PAUSE))
}

/// Chooses the cryptography for TLS, which must happen before any client is built.
pub fn prepare_tls() {
    // This fails only if a provider is installed already, which is as good.
    #[expect(
        deprecated,
        reason = "the post-quantum provider is far slower to compile"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Starts a client that gives up on a server that stays silent for `stall`.
pub fn client(stall: Duration) -> ClientBuilder {
    prepare_tls();
    // The blocking client's time limit is for each read, not for the whole download.
    Client::builder()
        .user_agent(concat!("specnix/", env!("CARGO_PKG_VERSION")))
        .referer(false)
        .connect_timeout(stall / 4)
        .timeout(stall)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_asked_for_in_seconds_or_by_a_date() {
        let asked = |status: u16, value: &str| {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, value.parse().unwrap())]);
            asked_pause(status.try_into().unwrap(), &headers).map(|it| it.as_secs())
        };
        let tomorrow = httpdate::fmt_http_date(SystemTime::now() + Duration::from_hours(24));
        assert_eq!(
            [asked(503, "3"), asked(429, &tomorrow)],
            [Some(3), Some(30)]
        );
        assert_eq!([asked(500, "soon"), asked(501, "3")], [Some(0), None]);
    }
}
