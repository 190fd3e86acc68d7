//! A NATS cluster on loopback, and the sites that it links.

use std::net::{Ipv4Addr, TcpListener};

use hivebus_client::Client;
use hivebus_protocol::PublicKey;
use serde_json::Value;

use crate::world::{PATIENCE, Running, World, eventually};

pub struct Cluster {
    pub world: World,
    /// An address of its own, so that nothing else takes a port while its node is down.
    pub host: Ipv4Addr,
    ports: Vec<u16>,
    nodes: Vec<Option<Running>>,
}

/// A bus and its link. The fields drop in order, so the folder goes last.
pub struct Site {
    pub name: &'static str,
    pub key: PublicKey,
    pub link: Option<Running>,
    pub bus: Option<Running>,
    pub world: World,
}

impl Cluster {
    /// Nodes that have yet to be configured and started.
    pub fn planned(size: usize) -> Self {
        let host = Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
        let held: Vec<_> = (0..2 * size).map(|_| TcpListener::bind((host, 0)).unwrap()).collect();
        let ports = held.iter().map(|listener| listener.local_addr().unwrap().port()).collect();
        Self { world: World::new(), host, ports, nodes: (0..size).map(|_| None).collect() }
    }

    /// Running nodes, each with `extra` in its configuration.
    pub fn new(size: usize, extra: &str) -> Self {
        let mut cluster = Self::planned(size);
        (0..size).for_each(|node| cluster.start(node, extra));
        cluster
    }

    pub fn start(&mut self, node: usize, extra: &str) {
        let (host, (clients, routes)) = (self.host, self.ports.split_at(self.nodes.len()));
        let mut config = format!(
            "server_name: n{node}\nlisten: \"{host}:{}\"\njetstream {{ store_dir: n{node} }}\n{extra}\n",
            clients[node]
        );
        if routes.len() > 1 {
            let all: Vec<_> =
                routes.iter().map(|port| format!("\"nats://{host}:{port}\"")).collect();
            let (listen, all) = (routes[node], all.join(", "));
            config +=
                &format!("cluster {{ name: test, listen: \"{host}:{listen}\", routes: [{all}] }}");
        }
        self.world.write(&format!("n{node}.conf"), config);
        let mut server = self.world.program("nats-server", &format!("-c n{node}.conf"));
        server.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
        let running = Running::start(&mut server);
        running.await_stderr("Server is ready");
        self.nodes[node] = Some(running);
    }

    pub fn kill(&mut self, node: usize) {
        self.nodes[node] = None;
    }

    pub fn url(&self) -> String {
        let ports = self.ports[..self.nodes.len()].iter();
        ports.map(|port| format!("nats://{}:{port}", self.host)).collect::<Vec<_>>().join(",")
    }

    pub async fn client(&self) -> async_nats::Client {
        async_nats::connect(self.url().split(',').next().unwrap()).await.unwrap()
    }
}

impl Site {
    /// A bus that exports every name below its own, and the room `#all`.
    pub fn new(name: &'static str) -> Self {
        let world = World::new();
        let bus = Some(serve(&world));
        let key = world.ok("link key")["key"].as_str().unwrap().parse().unwrap();
        world.ok(&format!("link export {name}/* '#all'"));
        Self { name, key, link: None, bus, world }
    }

    pub fn start_bus(&mut self) {
        self.bus = Some(serve(&self.world));
    }

    /// Given the socket, a link starts no bus that could outlive a failed test.
    pub fn start_link(&mut self, cluster: &Cluster) {
        let socket = self.world.home().socket();
        let line = format!("link {} --server '{}'", cluster.url(), socket.display());
        self.link = Some(self.world.start(&line));
    }

    /// A client called `SITE/name`.
    pub async fn agent(&self, name: &str) -> Client {
        self.world.home().connect(&format!("{}/{name}", self.name)).await.unwrap()
    }

    /// Waits until `link status` satisfies `check`, and returns it.
    #[track_caller]
    pub fn status_when(&self, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        eventually(what, || Some(self.world.ok("link status")).filter(&check))
    }

    /// Waits until every site answers, and has confirmed all that it was sent.
    #[track_caller]
    pub fn settle(&self) -> Value {
        self.status_when("every site has caught up", |status| {
            let mut sites = status["sites"].as_array().unwrap().iter();
            sites.all(|site| site["state"] == "online" && site["backlog"] == 0)
        })
    }

    /// Waits until `who` shows `name` as `check` wants, or with `Null` does not show it.
    #[track_caller]
    pub fn sees(&self, name: &str, check: impl Fn(&Value) -> bool) {
        eventually(&format!("{} sees {name}", self.name), || {
            let who = self.world.ok("who");
            let agent =
                who["agents"].as_array().unwrap().iter().find(|agent| agent["name"] == name);
            check(agent.unwrap_or(&Value::Null)).then_some(())
        });
    }

    #[track_caller]
    pub fn knows(&self, name: &str) {
        self.sees(name, |agent| agent["site"].is_string());
    }
}

/// Sites that each have the others as peers. No link is running yet.
pub fn peers<const N: usize>(names: [&'static str; N]) -> [Site; N] {
    let sites = names.map(Site::new);
    for site in &sites {
        for other in sites.iter().filter(|other| other.name != site.name) {
            site.world.ok(&format!("link add {} {}", other.name, other.key));
        }
    }
    sites
}

/// Three sites that are linked through three nodes.
pub fn linked() -> (Cluster, [Site; 3]) {
    let (cluster, mut sites) = (Cluster::new(3, ""), peers(["oslo", "lima", "pune"]));
    sites.iter_mut().for_each(|site| site.start_link(&cluster));
    sites.iter().for_each(|site| _ = site.settle());
    (cluster, sites)
}

/// The next unread message's text.
pub async fn next_text(reader: &Client) -> String {
    let letter = soon(reader.inbox().wait()).await.unwrap().remove(0);
    reader.ack([&*letter.entry]).await.unwrap();
    assert!(letter.proof.is_ok(), "{letter:?}");
    letter.text().unwrap().into()
}

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it never happened")
}

fn serve(world: &World) -> Running {
    let bus = world.spawn("serve");
    eventually("the bus listens", || {
        std::os::unix::net::UnixStream::connect(world.home().socket()).ok()
    });
    bus
}
