//! Explains how two files or trees differ, down to the GPU kernel.
