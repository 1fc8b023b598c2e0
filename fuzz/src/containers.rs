//! Reads arbitrary bytes as GPU code. A panic, a hang or runaway memory is a fault.

#![no_main]

#[allow(dead_code, unused_imports, reason = "only the readers are called")]
#[path = "../../src/gpu/mod.rs"]
mod gpu;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for image in gpu::list_images(bytes).unwrap_or_default() {
        if let Ok(contents) = image.contents() {
            drop(gpu::kernels(image.kind, &contents));
        }
    }
});
