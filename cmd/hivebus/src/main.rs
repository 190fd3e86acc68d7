//! The `hivebus` command: flags, wiring and output.

mod commands;
mod connect;
mod flags;
mod on_demand;
mod outage;
mod output;
mod secrets;
mod session;
mod whoami;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::commands::{Command, Everyday};
use crate::output::{Format, Output};

/// A signed message bus for coding agents.
#[derive(Parser)]
#[command(name = "hivebus", version, args_override_self = true)]
struct Cli<C: Subcommand = Command> {
    #[command(subcommand)]
    command: Option<C>,
    /// Output for people or for programs [default: text on a terminal, json in a pipe]
    #[arg(long, global = true, value_enum, display_order = 900)]
    format: Option<Format>,
    /// Send a message even if it holds a credential
    #[arg(long, global = true, hide_short_help = true, display_order = 901)]
    allow_secret: bool,
}

/// How a command ended, unless it failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Success,
    /// Something did not verify.
    Unverified,
    /// The status of a command that was run for the user.
    Status(u8),
}

impl Exit {
    fn verified(all_verified: bool) -> Self {
        if all_verified { Self::Success } else { Self::Unverified }
    }
}

type Outcome = anyhow::Result<Exit>;

fn main() -> ExitCode {
    secrets::scrub_panics();
    let outcome = match parse() {
        Ok(Cli { command: Some(command), format, allow_secret }) => {
            if allow_secret || command.is_unattended() {
                secrets::allow();
            }
            run(command, Output::new(format))
        }
        Ok(_) => {
            output::plain(&commands::manual::overview()).map(|()| Exit::Success).map_err(Into::into)
        }
        Err(help) if !help.use_stderr() => help.print().map(|()| Exit::Success).map_err(Into::into),
        Err(usage) => {
            Err(anyhow::anyhow!("{}", usage.to_string().trim_start_matches("error: ").trim_end()))
        }
    };
    match outcome {
        Ok(Exit::Success) => ExitCode::SUCCESS,
        Ok(Exit::Unverified) => ExitCode::from(3),
        Ok(Exit::Status(status)) => ExitCode::from(status),
        Err(error) => {
            if !is_unread(&error) {
                secrets::complain(&format!("Error: {error:#}"));
            }
            ExitCode::FAILURE
        }
    }
}

/// Whether `error` is only that the output's reader has gone, as `head` does.
fn is_unread(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe)
}

fn parse() -> Result<Cli, clap::Error> {
    let first = std::env::args_os().nth(1).unwrap_or_default();
    if !first.to_str().is_some_and(Everyday::has_subcommand) {
        let all = <Cli>::command().override_help(commands::manual::overview());
        return Cli::from_arg_matches(&all.try_get_matches()?);
    }
    let Cli { command, format, allow_secret } = Cli::<Everyday>::try_parse()?;
    Ok(Cli { command: command.map(Command::Everyday), format, allow_secret })
}

fn run(command: Command, out: Output) -> Outcome {
    if out.chosen == Some(Format::Sarif) && !matches!(command, Command::Sentinel(_)) {
        anyhow::bail!("only `sentinel check` prints SARIF; choose text or json");
    }
    // These run around every tool call or confined command, and need neither a log nor a runtime.
    match command {
        Command::Hook(hook) => return hook.run(),
        Command::Permit(permit) => return permit.run(),
        Command::Forwarder => return commands::confined::forwarder(),
        _ => {}
    }
    output::log_to_stderr();
    let runtime = command.runtime().enable_all().build()?;
    let outcome = runtime.block_on(command.run(out));
    runtime.block_on(hivebus_quic::hang_up());
    // A scan or a search that is still running has nobody left to answer.
    runtime.shutdown_background();
    outcome
}
