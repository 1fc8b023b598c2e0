//! Compares two arbitrary files. A panic, a hang, runaway memory or a missed difference is a fault.

#![no_main]

/// Stands between the two files of an input. `fuzz/run` writes it.
const DIVIDER: &[u8] = b"--the other side--";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(at) = memchr::memmem::find(bytes, DIVIDER) {
        let (a, b) = (&bytes[..at], &bytes[at + DIVIDER.len()..]);
        let report = specnix_diff::compare_bytes(a, b).expect("damage is a finding");
        assert_eq!(report.is_identical(), a == b);
        assert_eq!(report.to_string().is_empty(), a == b);
    }
});
