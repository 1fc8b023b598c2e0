//! Reads arbitrary bytes as GPU code. A panic, a hang or runaway memory is a fault.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for image in specnix_gpu::list_images(bytes).unwrap_or_default() {
        if let Ok(contents) = image.contents() {
            drop(specnix_gpu::kernels(image.kind, &contents));
        }
    }
});
