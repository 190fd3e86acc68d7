//! `init` and `doctor`.

mod doctor;
mod init;

use hivebus_presets::{Program, lasting_path};

pub(crate) use self::doctor::Doctor;
pub(crate) use self::init::Init;
use crate::on_demand;

/// This hivebus, as a CLI's settings should name it.
fn this_program() -> anyhow::Result<Program> {
    Ok(Program::new(&lasting_path(&on_demand::own_program()?))?)
}
