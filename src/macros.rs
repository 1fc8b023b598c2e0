//! rpm's options for conditionals and macros.

#[derive(clap::Args)]
pub(crate) struct MacroArgs {
    /// Turn on a conditional of the spec
    #[arg(long, value_name = "NAME")]
    pub(crate) with: Vec<String>,
    /// Turn off a conditional of the spec
    #[arg(long, value_name = "NAME")]
    pub(crate) without: Vec<String>,
    /// Define a macro, as in rpm
    #[arg(short = 'D', long, value_name = "'NAME BODY'", value_parser = specnix_spec::split_define)]
    pub(crate) define: Vec<(String, String)>,
    /// Undefine a macro, as in rpm
    #[arg(long, value_name = "NAME")]
    pub(crate) undefine: Vec<String>,
}
