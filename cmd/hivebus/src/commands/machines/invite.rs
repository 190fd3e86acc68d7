//! `invite`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::Args;
use hivebus_protocol::SecretKey;
use hivebus_protocol::frame::Greeting;
use hivebus_quic::{Address, DEFAULT_PORT, Dialer, Invitation};
use hivebus_server::Layout;
use serde_json::json;

use super::door;
use crate::connect::{self, Operator};
use crate::flags::{duration, trimmed};
use crate::output::{Output, roughly};
use crate::{Exit, Outcome, on_demand};

/// Interfaces that lead only to this machine's containers and virtual machines.
const INTERNAL: [&str; 6] = ["docker", "br-", "veth", "virbr", "cni", "podman"];

#[derive(Args)]
pub(crate) struct Invite {
    /// The machine's name; its agents will be called PREFIX/NAME
    #[arg(value_parser = trimmed)]
    prefix: String,
    /// How long the invitation can be used
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = duration)]
    ttl: Duration,
    /// How the other machine reaches this one [default: this machine's first network address]
    #[arg(long, value_name = "HOST[:PORT]", value_parser = trimmed)]
    address: Option<String>,
    /// The UDP address to open, from now on [default: the one that is open, or :4483]
    #[arg(long, value_name = "ADDR", value_parser = door::listen_address)]
    quic: Option<SocketAddr>,
    #[command(flatten)]
    operator: Operator,
}

impl Invite {
    pub(crate) async fn run(self, out: Output) -> Outcome {
        ensure!(self.ttl.as_secs() > 0, "--ttl must be at least 1s");
        let given = self.given(DEFAULT_PORT)?;
        let (client, prefix) = (self.operator.connect().await?, self.prefix.trim_end_matches('/'));
        // A prefix that is refused should open no port.
        let (ticket, greeting) = (client.invite(prefix, self.ttl).await?, client.greeting());
        drop(client);
        let bus = self.operator.server.address()?;
        let address = match bus.layout() {
            Some(layout) => {
                let door = self.open_door(&bus, &layout, &greeting).await?;
                self.given(door.port())?.map_or_else(|| reachable(door), Ok)?
            }
            None => given.context("the bus is elsewhere, so give its --address HOST:PORT")?,
        };
        let (bus_key, public) = (greeting.charter.bus_key, ticket.public());
        let url = Invitation { address: address.clone(), bus_key, prefix: prefix.into(), ticket }
            .reveal();
        let quote = if url.contains('[') { "'" } else { "" };
        let command = format!("hivebus join {quote}{url}{quote}");
        let report = json!({
            "status": "invited",
            "prefix": prefix,
            "address": address,
            "bus_key": bus_key,
            "ticket": public,
            "ttl_seconds": self.ttl.as_secs(),
            "invitation": url,
            "command": command,
        });
        out.show(&report, || {
            format!(
                "Run this on {prefix} within {}. It works once:\n\n  {command}\n\n\
                 It holds a secret. To keep that off the command line, run `hivebus join` and paste it.\n\
                 If {prefix} cannot reach {address} by UDP, change that part.\n\
                 To withdraw it: hivebus revoke {public}",
                roughly(self.ttl)
            )
        })?;
        Ok(Exit::Success)
    }

    fn given(&self, port: u16) -> anyhow::Result<Option<Address>> {
        let parse = |text| Address::with_default_port(text, port).context("--address");
        self.address.as_deref().map(parse).transpose()
    }

    /// Sees to it that the door is open, and returns its address.
    async fn open_door(
        &self,
        bus: &connect::Address,
        layout: &Layout,
        greeting: &Greeting,
    ) -> anyhow::Result<SocketAddr> {
        let last = door::remembered(layout)?;
        let wanted = self.quic.or(last).unwrap_or((Ipv4Addr::UNSPECIFIED, DEFAULT_PORT).into());
        if self.address.is_none() {
            // No port should be left open for an invitation that cannot be written.
            reachable(wanted)?;
        }
        let suits = |last: &SocketAddr| {
            last.ip() == wanted.ip() && [0, last.port()].contains(&wanted.port())
        };
        if let Some(last) = last.filter(suits)
            && knock(last, greeting).await.is_ok()
        {
            return Ok(last);
        }
        let connect::Address::Home(_) = bus else { bail!(restart_with(wanted)) };
        ensure!(greeting.on_demand, restart_with(wanted));
        // The running bus may itself hold the port, on another interface.
        let address = match last.is_some_and(|last| last != wanted && last.port() == wanted.port())
        {
            true => wanted,
            false => door::bind(wanted).context("--quic")?.local_addr()?,
        };
        door::remember(layout, address)?;
        on_demand::stop(layout).await?;
        hivebus_client::greeting(&bus.transport()).await?;
        knock(address, greeting).await?;
        tracing::info!(
            "the bus listens on UDP {address} from now on; `hivebus serve --quic off` ends that"
        );
        Ok(address)
    }
}

fn restart_with(address: SocketAddr) -> String {
    format!(
        "the bus does not listen on UDP {address}; start it again with `hivebus serve --quic {address}`"
    )
}

/// Checks that this bus is what answers at `door`.
async fn knock(mut door: SocketAddr, greeting: &Greeting) -> anyhow::Result<()> {
    if door.ip().is_unspecified() {
        door.set_ip(if door.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    let dialer = Dialer::new(door.into(), greeting.charter.bus_key, &SecretKey::generate())?;
    Ok(hivebus_client::greeting(&dialer).await.map(drop)?)
}

fn reachable(door: SocketAddr) -> anyhow::Result<Address> {
    if !door.ip().is_unspecified() {
        return Ok(door.into());
    }
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    let up = interfaces.iter().filter(|interface| interface.is_oper_up() || interface.is_p2p());
    let ip = outward(up.map(|interface| (interface.name.as_str(), interface.ip())), door.is_ipv6());
    let ip = ip.context("this machine has no network address; give one with --address HOST")?;
    Ok(SocketAddr::new(ip, door.port()).into())
}

/// The address that another machine most likely reaches. IPv4 comes first.
fn outward<'a>(interfaces: impl Iterator<Item = (&'a str, IpAddr)>, v6: bool) -> Option<IpAddr> {
    let usable = |(name, ip): &(&str, IpAddr)| {
        let routed = match ip {
            IpAddr::V4(ip) => !ip.is_link_local(),
            IpAddr::V6(ip) => v6 && !ip.is_unicast_link_local(),
        };
        routed && !ip.is_loopback() && !INTERNAL.iter().any(|start| name.starts_with(start))
    };
    interfaces.filter(usable).map(|(_, ip)| ip).min_by_key(IpAddr::is_ipv6)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_address_to_hand_out_is_not_one_that_only_this_machine_reaches() {
        let all = [
            ("lo", "127.0.0.1"),
            ("docker0", "172.17.0.1"),
            ("eth0", "fe80::1"),
            ("eth0", "2001:db8::1"),
            ("eth1", "192.0.2.7"),
        ];
        let pick = |count: usize, v6| {
            let interfaces = all[..count].iter().map(|(name, ip)| (*name, ip.parse().unwrap()));
            outward(interfaces, v6).map(|ip| ip.to_string())
        };
        assert_eq!(pick(5, true).as_deref(), Some("192.0.2.7"));
        assert_eq!(pick(4, true).as_deref(), Some("2001:db8::1"));
        assert_eq!(pick(4, false), None);
    }
}
