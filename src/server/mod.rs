//! Serves a binary cache over HTTP.
