//! Pushing to and taking from binary caches.
