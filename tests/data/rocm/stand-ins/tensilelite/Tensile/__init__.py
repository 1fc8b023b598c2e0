"""A stand-in for the kernel generator."""
