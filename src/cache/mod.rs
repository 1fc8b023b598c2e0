//! Binary caches in Nix's format: keys, records and the client.
