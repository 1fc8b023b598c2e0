//! HIP compiles and AMD code objects.
