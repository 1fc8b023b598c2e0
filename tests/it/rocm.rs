//! ROCm roots and the specs built in them.
