//! A fleet that `hivebus up` runs in a [`World`].

use std::collections::BTreeMap;
use std::ops::Deref;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::world::{Running, World, eventually};

/// Dropping it stops the fleet, and then the bus.
pub struct Rig {
    up: Option<Running>,
    pids: BTreeMap<String, Pid>,
    pub world: World,
}

impl Rig {
    /// A world with the repository `app` and these settings, in which `$WORLD` is its folder.
    pub fn new(settings: &str) -> Self {
        let world = World::new();
        world.repo("app");
        let rig = Self::around(world);
        rig.settings(settings);
        rig
    }

    /// For a world that has its repository and settings already.
    pub fn around(world: World) -> Self {
        Self { up: None, pids: BTreeMap::new(), world }
    }

    /// As [`new`](Self::new), and started.
    #[track_caller]
    pub fn up(settings: &str) -> Self {
        let mut rig = Self::new(settings);
        rig.start("");
        rig
    }

    /// Replaces hivebus.toml. A running fleet follows it after `policy apply --trust`.
    pub fn settings(&self, settings: &str) {
        let folder = self.path("").display().to_string();
        self.write("hivebus.toml", settings.replace("$WORLD", folder.trim_end_matches('/')));
    }

    /// Runs `up` with these flags, such as `--except sentinel`, until it is ready.
    #[track_caller]
    pub fn start(&mut self, flags: &str) {
        self.start_with(&mut self.hivebus(&format!("up --trust {flags}")));
    }

    /// The same, for an `up` that needs an environment.
    #[track_caller]
    pub fn start_with(&mut self, up: &mut Command) {
        let up = Running::start(up);
        let ready: Value = serde_json::from_str(&up.line()).unwrap();
        let started = ready["participants"].as_object().unwrap().iter();
        self.pids = started.map(|(name, id)| (name.clone(), pid(id))).collect();
        self.up = Some(up);
    }

    /// The `up` process.
    pub fn supervisor(&self) -> &Running {
        self.up.as_ref().unwrap()
    }

    pub fn pid_of(&self, participant: &str) -> Pid {
        self.pids[participant]
    }

    /// Kills a participant with SIGKILL, and waits until `up` has started it again.
    #[track_caller]
    pub fn kill(&mut self, participant: &str) {
        kill_process(self.pid_of(participant), Signal::KILL).unwrap();
        self.await_start(participant);
    }

    #[track_caller]
    pub fn await_start(&mut self, participant: &str) {
        loop {
            let news: Value = serde_json::from_str(&self.supervisor().line()).unwrap();
            if let (Some(name), "started") =
                (news["participant"].as_str(), news["status"].as_str().unwrap())
            {
                self.pids.insert(name.into(), pid(&news["pid"]));
                if name == participant {
                    return;
                }
            }
        }
    }

    /// Stops the fleet as Ctrl-C does, and returns what it wrote to stderr.
    #[track_caller]
    pub fn stop(&mut self) -> String {
        let up = self.up.take().unwrap();
        up.signal(Signal::INT);
        up.finish().success().stderr
    }

    /// The payloads of this type in the log, oldest first.
    #[track_caller]
    pub fn events(&self, kind: &str) -> Vec<Value> {
        crate::boardroom::block_on(async {
            let operator = hivebus_client::Identity::open(&self.path(".hivebus/bus.operator.key"));
            let socket = hivebus_client::UnixSocket(self.home().socket());
            let client =
                hivebus_client::Client::connect(socket, operator.unwrap().unwrap()).await.unwrap();
            let (entries, _) =
                client.tail(hivebus_protocol::Filter::types([kind]), usize::MAX).await.unwrap();
            entries.iter().map(|entry| entry.verify().unwrap().payload.parse().unwrap()).collect()
        })
    }

    /// Waits for a payload of this type that `wanted` accepts.
    #[track_caller]
    pub fn await_event(&self, kind: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("the log has such a {kind}"), || {
            self.events(kind).into_iter().find(&wanted)
        })
    }
}

impl Deref for Rig {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Drop for Rig {
    /// A failing test shows what the fleet said.
    fn drop(&mut self) {
        if let Some(up) = self.up.take() {
            _ = kill_process(up.pid(), Signal::TERM);
            let said = up.finish();
            eprintln!("up said:\n{}{}", said.stdout, said.stderr);
        }
    }
}

/// Whether a process is gone, or only waits to be reaped.
pub fn is_gone(pid: Pid) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero()));
    rustix::process::test_kill_process(pid).is_err() || stat.is_ok_and(|stat| stat.contains(") Z "))
}

fn pid(id: &Value) -> Pid {
    Pid::from_raw(id.as_i64().unwrap().try_into().unwrap()).unwrap()
}
