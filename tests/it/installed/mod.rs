//! specnix away from its checkout: the built-in targets, and the flake where there is no `/lib64`.

mod built_in;
pub(crate) mod flake;
