//! The binary outside its checkout.
