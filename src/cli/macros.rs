//! rpm's options for conditionals and macros.

#[derive(clap::Args)]
pub(super) struct MacroArgs {
    /// Turn on a conditional of the spec
    #[arg(long, value_name = "NAME")]
    pub(super) with: Vec<String>,
    /// Turn off a conditional of the spec
    #[arg(long, value_name = "NAME")]
    pub(super) without: Vec<String>,
    /// Define a macro, as in rpm
    #[arg(short = 'D', long, value_name = "'NAME BODY'", value_parser = specnix_spec::split_define)]
    pub(super) define: Vec<(String, String)>,
    /// Undefine a macro, as in rpm
    #[arg(long, value_name = "NAME")]
    pub(super) undefine: Vec<String>,
}
