//! What kind of place an address is.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Who can reach an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Anyone on the internet.
    Public,
    /// This machine.
    Loopback,
    /// This network.
    Private,
    /// Link-local addresses, clouds' metadata services, and what names no single machine.
    Never,
}

impl Reach {
    /// An IPv6 address that stands for an IPv4 one is judged as that.
    pub fn of(address: IpAddr) -> Self {
        match address.to_canonical() {
            address if METADATA.contains(&address) => Self::Never,
            IpAddr::V4(address) => Self::of_v4(address),
            IpAddr::V6(address) => Self::of_v6(address),
        }
    }

    fn of_v4(address: Ipv4Addr) -> Self {
        match address.octets() {
            // A connection to 0.0.0.0 reaches this machine.
            [0, ..] | [169, 254, ..] | [224..=255, ..] => Self::Never,
            [127, ..] => Self::Loopback,
            [10, ..] | [172, 16..=31, ..] | [192, 168, ..] => Self::Private,
            // Carriers' and overlay networks, protocol assignments and test networks (RFC 6890).
            [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18..=19, ..] => Self::Private,
            _ => Self::Public,
        }
    }

    fn of_v6(address: Ipv6Addr) -> Self {
        let within = |high: u16, low: u16| {
            Self::of(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
        };
        let translated = |high, low| match within(high, low) {
            Self::Public => Self::Public,
            _ => Self::Never,
        };
        match address.segments() {
            [0, 0, 0, 0, 0, 0, 0, 1] => Self::Loopback,
            // NAT64 (RFC 6052) and 6to4 (RFC 3056) are for public addresses alone.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                translated(high, low)
            }
            // Teredo (RFC 4380) hides where it leads.
            [0x2001, 0, ..] => Self::Never,
            // ISATAP (RFC 5214) has an IPv4 address under any prefix.
            [.., 0 | 0x200, 0x5efe, high, low] if within(high, low) != Self::Public => Self::Never,
            [0x2000..=0x3fff, ..] => Self::Public,
            [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => Self::Private,
            _ => Self::Never,
        }
    }
}

/// Metadata services outside the link-local ranges: Alibaba's, Azure's, Amazon's and Google's.
const METADATA: [IpAddr; 4] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];
