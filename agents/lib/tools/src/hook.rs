//! The end that runs in the sandbox, before each tool call.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

/// What the desk answers if a call may go ahead. Anything else is its reason for refusing.
pub(crate) const YES: &str = "yes\n";

/// Hands a hook's input to the desk at `socket`, and returns the reason if the call may not go ahead.
///
/// It gives up after `patience`, since a CLI lets the call through when it gives up on the hook.
pub fn permit(socket: &Path, mut input: impl Read, patience: Duration) -> Result<(), String> {
    let mut exchange = || {
        let mut desk = UnixStream::connect(socket)?;
        desk.set_read_timeout(Some(patience))?;
        desk.set_write_timeout(Some(patience))?;
        io::copy(&mut input, &mut desk)?;
        desk.flush()?;
        desk.shutdown(Shutdown::Write)?;
        io::read_to_string(desk)
    };
    match exchange() {
        Ok(answer) if answer == YES => Ok(()),
        Ok(answer) if answer.is_empty() => {
            Err("the worker gave no answer, so the call is refused".into())
        }
        Ok(reason) => Err(reason),
        Err(error) => Err(format!("the worker cannot be asked, so the call is refused: {error}")),
    }
}
