//! rpm's options for conditionals and macros.

#[derive(clap::Args)]
pub(crate) struct MacroArgs {
    /// Turn on a spec's conditional; an unknown one is an error
    #[arg(long, value_name = "NAME", help_heading = "Macro options")]
    pub(crate) with: Vec<String>,
    /// Turn one off
    #[arg(long, value_name = "NAME", help_heading = "Macro options")]
    pub(crate) without: Vec<String>,
    /// Define a macro
    #[arg(short = 'D', long, value_name = "'NAME BODY'", value_parser = specnix_spec::split_define)]
    #[arg(help_heading = "Macro options")]
    pub(crate) define: Vec<(String, String)>,
    /// Undefine a macro
    #[arg(long, value_name = "NAME", help_heading = "Macro options")]
    pub(crate) undefine: Vec<String>,
}
