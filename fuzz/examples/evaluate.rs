//! Evaluates arbitrary bytes as a spec. A panic, a hang or runaway memory is a fault.

#![no_main]

use miette::{Diagnostic, NarratableReportHandler};
use specnix_spec::{Host, HostError, Options, Profile, ShellOutput, SpecFile};

/// Lets most inputs get past the preamble.
const TAGS: &[u8] = b"Name: n\nVersion: 1\nRelease: 1\n";

/// Answers a command with its own text, and a file with its own name.
struct Echo;

impl Host for Echo {
    fn shell(
        &mut self,
        command: &str,
        _: &[specnix_spec::SourceFile],
    ) -> Result<ShellOutput, HostError> {
        Ok(ShellOutput {
            stdout: command.into(),
            stderr: String::new(),
            success: !command.contains('!'),
        })
    }

    fn read(&mut self, path: &str) -> Result<Vec<u8>, HostError> {
        Ok(path.into())
    }
}

/// Drawing fails on a span that lies outside the text.
fn draw(diagnostic: &dyn Diagnostic) {
    NarratableReportHandler::new()
        .render_report(&mut String::new(), diagnostic)
        .expect("every diagnostic can be drawn");
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let options = Options {
        profile: Profile::None,
        ..Options::default()
    };
    let file = SpecFile::new("fuzz.spec", [TAGS, bytes].concat());
    match specnix_spec::evaluate(&file, &options, &mut Echo) {
        Ok(evaluated) => evaluated.warnings.iter().for_each(|warning| draw(warning)),
        Err(error) => draw(&error),
    }
});
