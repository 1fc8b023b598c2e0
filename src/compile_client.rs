//! What a compiler's wrapper runs inside a sandbox: hands the command to the engine, and then
//! either writes the result or becomes the compiler.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use rustix::io::{FdFlags, fcntl_setfd};
use specnix_compile::Compiler;
use specnix_compile::protocol::{CLIENT_COMMAND, Call, Reply, SOCKET, STATE_VARIABLE};

/// Acts as the client, if the program was started as that. It skips the parsing of options, since
/// it starts once for every compile.
pub(crate) fn run_if_asked() -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    args.next().filter(|first| first == CLIENT_COMMAND)?;
    let compiler = match args.next()?.to_str() {
        Some("nvcc") => Compiler::Nvcc,
        Some("clang") => Compiler::Clang,
        _ => Compiler::Gcc,
    };
    let (wrapper, args) = (args.next()?, args.collect::<Vec<_>>());
    Some(match run(compiler, &wrapper, &args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            writeln!(
                io::stderr(),
                "specnix: error: {}: {error}",
                wrapper.display()
            )
            .ok();
            ExitCode::FAILURE
        }
    })
}

fn run(compiler: Compiler, wrapper: &OsString, args: &[OsString]) -> io::Result<()> {
    let text = |text: &std::ffi::OsStr| text.to_string_lossy().into_owned();
    let call = Call {
        compiler,
        wrapper: text(wrapper),
        args: args.iter().map(|arg| text(arg)).collect(),
        // A folder that has been removed has no name.
        cwd: std::env::current_dir().map_or("\u{fffd}".into(), |cwd| text(cwd.as_os_str())),
        env: (std::env::vars_os().map(|(name, value)| (text(&name), text(&value)))).collect(),
    };
    let no_engine = |error| io::Error::other(format!("the engine does not answer: {error}"));
    let engine = UnixStream::connect(SOCKET).map_err(no_engine)?;
    let reply = call.ask(&engine).map_err(no_engine)?;
    // What is to be done about a file that cannot be written is for the compiler to say.
    let is_written = write_files(&reply).is_ok();
    if is_written {
        io::stdout().write_all(&reply.stdout)?;
        io::stderr().write_all(&reply.stderr)?;
    }
    if reply.run_whole || !is_written {
        // The compiler inherits the connection, and so holds its job slot until it ends.
        fcntl_setfd(&engine, FdFlags::empty())?;
        return Err(Command::new(wrapper)
            .args(args)
            .env(STATE_VARIABLE, "whole")
            .exec());
    }
    Ok(())
}

fn write_files(reply: &Reply) -> io::Result<()> {
    for (path, bytes) in &reply.files {
        // The assembler replaces an old object, which may be read-only or a link, where other
        // files are written in place.
        if bytes.starts_with(b"\x7fELF") {
            fs_err::remove_file(path).ok();
        }
        fs_err::write(path, bytes)?;
    }
    Ok(())
}
