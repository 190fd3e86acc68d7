//! Whether a CLI's settings will connect it to the bus.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use super::{Error, Setup, switches, trust};
use crate::merge::{Action, Change, entry, plan};
use crate::settings::HOOK_COMMAND;
use crate::{Cli, Program, SettingsFile};

/// How a CLI's settings stand.
#[derive(Clone, Debug, Default)]
pub struct Examination {
    /// The programs that our entries start. There are none if hivebus is not set up.
    pub programs: BTreeSet<String>,
    /// The entries that are missing or out of date, which `hivebus init` mends.
    pub gaps: Vec<Obstacle>,
    /// What keeps the CLI from using our entries, which only the user may change.
    pub obstacles: Vec<Obstacle>,
}

/// Something that keeps a CLI off the bus.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Obstacle {
    /// What is wrong.
    pub problem: String,
    /// What to do about it.
    pub fix: String,
}

impl Setup {
    /// Compares the settings with what they should be, for whichever hivebus they name.
    pub fn examine(&self) -> Result<Examination, Error> {
        let mut found = Examination::default();
        let mut parsed = Vec::new();
        for (file, text) in &self.files {
            let text = text.as_deref().unwrap_or_default();
            let settings = file.parse(text).map_err(Error::at(&file.path))?;
            let hooks = plan::installed_hooks(file, &settings, &self.program);
            let programs: Vec<_> = hooks
                .iter()
                .filter_map(|hook| entry::program_of(hook.handler, HOOK_COMMAND, &self.program))
                .chain(plan::server_program(file, &settings, &self.program))
                .collect();
            let named = programs.first().and_then(|path| Program::new(Path::new(path)).ok());
            let due = file.install(text, named.as_ref().unwrap_or(&self.program));
            found.gaps.extend(gaps(file, &due.map_err(Error::at(&file.path))?.changes));
            found.obstacles.extend(file.unreadable(text).map(|flaw| Obstacle {
                problem: format!(
                    "{} cannot read {}: {flaw}",
                    self.cli.title(),
                    file.path.display()
                ),
                fix: "take that out of the file".into(),
            }));
            found.obstacles.extend(switches::turned_off(file, &settings));
            found.programs.extend(programs);
            parsed.push((file, settings));
        }
        if let (Cli::Codex, [(file, hooks), (_, config)]) = (self.cli, &parsed[..]) {
            let hooks = plan::installed_hooks(file, hooks, &self.program);
            found.obstacles.extend(trust::untrusted(&file.path, &hooks, config));
        }
        Ok(found)
    }
}

fn gaps(file: &SettingsFile, changes: &[Change]) -> Vec<Obstacle> {
    let (missing, stale): (Vec<_>, _) = changes.iter().partition(|c| c.action == Action::Add);
    let gap = |(verb, changes): (&str, Vec<&Change>)| {
        let settings: Vec<_> = changes.iter().map(|change| change.setting()).collect();
        (!settings.is_empty()).then(|| Obstacle {
            problem: format!("{} {verb} {}", file.path.display(), settings.join(", ")),
            fix: format!("run `hivebus init {}`", file.cli),
        })
    };
    [("lacks hivebus in", missing), ("is out of date in", stale)]
        .into_iter()
        .filter_map(gap)
        .collect()
}
