//! A world with a second machine in it: a real sshd, whose user's home is the folder `far`.

use std::fs::{self, File};
use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::world::{Ran, Running, World, eventually};

/// A shell command that waits for [`Site::release`], or for the end of the test.
pub const HOLD: &str = r#"while [ -d "$HOME" ] && [ ! -e "$HOME/go" ]; do sleep 0.05; done"#;

/// Its host is called `far` in the SSH configuration `config`.
pub struct Site {
    world: World,
    pub port: u16,
    links: Arc<Mutex<Option<Vec<Link>>>>,
}

/// One connection. The test relays it, so that it can be cut without the server noticing.
struct Link {
    client: TcpStream,
    server: UnixStream,
    sshd: Child,
}

impl Site {
    /// The host has hivebus installed already, which spares the test a large copy.
    pub fn new() -> Self {
        let site = Self::bare();
        fs::create_dir_all(site.path("far/.local/bin")).unwrap();
        let installed = site.path("far/.local/bin/hivebus");
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_hivebus"), installed).unwrap();
        site
    }

    pub fn bare() -> Self {
        assert!(fs::exists("/usr/sbin/sshd").unwrap(), "sshd is missing; run tests/run");
        // As root it needs this empty folder, which only Debian's service makes.
        if rustix::process::geteuid().is_root() {
            fs::create_dir_all("/run/sshd").unwrap();
        }
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, links) =
            (listener.local_addr().unwrap().port(), Arc::new(Mutex::new(Some(vec![]))));
        let site = Self { world: World::new(), port, links: links.clone() };
        site.write("authorized", site.keygen("id", "ed25519"));
        site.write("known", format!("[127.0.0.1]:{port} {}", site.keygen("host", "ed25519")));
        site.write("far/.profile", "");
        site.configure("");
        site.configure_server("");
        let root = site.path("");
        std::thread::spawn(move || {
            for client in listener.incoming() {
                let Some(links) = &mut *links.lock().unwrap() else { return };
                links.push(Link::serve(client.unwrap(), &root));
            }
        });
        site
    }

    /// Makes a key pair, and returns its public line.
    pub fn keygen(&self, name: &str, kind: &str) -> String {
        self.tool("ssh-keygen", &format!("-q -t {kind} -N '' -C '' -f {name}"));
        self.read(&format!("{name}.pub"))
    }

    /// `first` comes before the usual settings, and so overrides them.
    pub fn configure(&self, first: &str) {
        let (root, port) = (self.path("").display().to_string(), self.port);
        let usual = format!(
            "Host *\nHostName 127.0.0.1\nPort {port}\nIdentityFile {root}id\n\
             UserKnownHostsFile {root}known\nGlobalKnownHostsFile /dev/null\n"
        );
        self.write("config", format!("{first}\n{usual}"));
    }

    pub fn configure_server(&self, first: &str) {
        let root = self.path("").display().to_string();
        let usual = format!(
            "HostKey {root}host\nAuthorizedKeysFile {root}authorized\nStrictModes no\nUsePAM no\n\
             PermitUserRC no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n\
             SetEnv HOME={root}far SHELL=/bin/sh PATH=/usr/bin:/bin GIT_CONFIG_NOSYSTEM=1\n"
        );
        self.write("sshd_config", format!("{first}\n{usual}"));
    }

    #[track_caller]
    pub fn tool(&self, program: &str, line: &str) -> String {
        Running::start(&mut self.program(program, line)).finish().success().stdout
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    #[track_caller]
    pub fn dispatch(&self, line: &str) -> Ran {
        self.run(&format!("dispatch -F config {line}"))
    }

    /// Dispatches a shell script, and returns the task's id once it has printed something.
    #[track_caller]
    pub fn begin(&self, flags: &str, script: &str) -> (Running, String) {
        let mut command = self.hivebus(&format!("dispatch -F config far {flags} -- sh -c"));
        let running = Running::start(command.arg(script));
        let mut events = std::iter::repeat_with(|| running.line().parse::<Value>().unwrap());
        let first = events.find(|event| event["event"] == "output").unwrap();
        (running, first["task"].as_str().unwrap().into())
    }

    /// Ends every [`HOLD`].
    pub fn release(&self) {
        self.write("far/go", "");
    }

    /// Drops every connection at the client's end. The server's end stays open, and stale.
    pub fn cut(&self) {
        for link in self.links.lock().unwrap().iter().flatten() {
            _ = link.client.shutdown(Shutdown::Both);
        }
    }

    pub fn connections(&self) -> usize {
        self.links.lock().unwrap().iter().flatten().count()
    }

    /// The process that runs this task on the host.
    pub fn runner(&self, task: &str) -> Option<Pid> {
        let socket = UnixStream::connect(self.path(&format!("far/.hivebus/tasks/{task}/bus.sock")));
        Some(rustix::net::sockopt::socket_peercred(socket.ok()?).ok()?.pid)
    }

    /// The payloads of this type in the bus's log.
    pub fn logged(&self, kind: &str) -> Vec<Value> {
        let log = self.run(&format!("log --all --type {kind}")).success().stdout;
        log.lines().map(|line| line.parse::<Value>().unwrap()["payload"].take()).collect()
    }

    /// Waits until the host has forgotten every task, with its key and output.
    pub fn await_tidy(&self) {
        eventually("the host is tidy", || self.tasks().is_empty().then_some(()));
    }

    fn tasks(&self) -> Vec<String> {
        let folders = fs::read_dir(self.path("far/.hivebus/tasks")).into_iter().flatten().flatten();
        folders.map(|folder| folder.file_name().into_string().unwrap()).collect()
    }
}

impl std::ops::Deref for Site {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Drop for Site {
    /// A test that failed may have left tasks, and processes that carry them.
    fn drop(&mut self) {
        for task in self.tasks() {
            _ = self.hivebus(&format!("dispatch cancel --abandon {task}")).output();
            _ = self.runner(&task).map(|runner| kill_process(runner, Signal::KILL));
        }
        _ = self.hivebus("stop --db far/.hivebus/bus.db").output();
        for mut link in self.links.lock().unwrap().take().into_iter().flatten() {
            _ = link.server.shutdown(Shutdown::Both);
            _ = link.sshd.kill().and_then(|()| link.sshd.wait());
        }
        _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

impl Link {
    fn serve(client: TcpStream, root: &std::path::Path) -> Self {
        let (server, end) = UnixStream::pair().unwrap();
        let mut sshd = Command::new("/usr/sbin/sshd");
        sshd.args(["-i", "-e", "-f"]).arg(root.join("sshd_config")).env_clear();
        sshd.stdin(OwnedFd::from(end.try_clone().unwrap())).stdout(OwnedFd::from(end));
        sshd.stderr(File::options().create(true).append(true).open(root.join("sshd.log")).unwrap());
        client.set_nodelay(true).unwrap();
        let ends = || (client.try_clone().unwrap(), server.try_clone().unwrap());
        let ((mut from, mut to), (mut back_to, mut back_from)) = (ends(), ends());
        std::thread::spawn(move || io::copy(&mut from, &mut to));
        std::thread::spawn(move || {
            _ = io::copy(&mut back_from, &mut back_to);
            back_to.shutdown(Shutdown::Both)
        });
        Self { client, server, sshd: sshd.spawn().unwrap() }
    }
}

/// The events that `dispatch` printed.
pub fn events(ran: &Ran) -> Vec<Value> {
    ran.stdout.lines().map(|line| line.parse().unwrap()).collect()
}

/// The attestation, which must be the last event.
#[track_caller]
pub fn result(ran: &Ran) -> Value {
    events(ran).pop().filter(|last| last["event"] == "result").unwrap_or_else(|| panic!("{ran:#?}"))
}

/// What the command printed.
pub fn printed(ran: &Ran) -> String {
    let stdout = events(ran).into_iter().filter(|event| event["stream"] == "stdout");
    stdout.map(|event| event["data"].as_str().unwrap().to_owned()).collect()
}
