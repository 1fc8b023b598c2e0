//! Remote builders, and results handed to Nix.
