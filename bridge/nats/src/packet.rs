//! What is published to NATS: a frame, cut to the server's size and signed for its destination.
//!
//! A packet is a version byte, the sender's key, the signature, a serial number, a byte that says
//! whether it starts or ends its frame, and a part of the frame.

use hivebus_protocol::link::Progress;
use hivebus_protocol::{Digest, PublicKey, Purpose, SecretKey, Signature, Verifier, limits};

/// The bytes that come before a packet's part of the frame.
const OVERHEAD: usize = 1 + 32 + 64 + 8 + 1;

const VERSION: u8 = 1;
const FIRST: u8 = 1;
const LAST: u8 = 2;

/// A packet as it came: nothing about it is checked yet.
pub(crate) struct Packet<'a> {
    /// The site that it claims to be from.
    pub(crate) from: PublicKey,
    signature: Signature,
    /// The serial number and the flags.
    header: &'a [u8; 9],
    part: &'a [u8],
}

/// Lets one site's packets in, each once and in order, and joins them into frames.
pub(crate) struct Gate {
    site: Verifier,
    serial: u64,
    place: u64,
    /// The start of a frame whose end is yet to come.
    partial: Option<Vec<u8>>,
}

/// Why a packet is rejected.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("a message that is no hivebus packet")]
    Malformed,
    #[error("a packet from the key {0}, which is not a linked site; `hivebus link add` links one")]
    Stranger(PublicKey),
    #[error("a packet that was forged, altered or meant for another site")]
    Forged,
    #[error("a packet that was replayed")]
    Replayed,
}

/// Cuts `frame` into packets of at most `size` bytes, numbered from `serial`.
pub(crate) fn seal(
    frame: &[u8],
    key: &SecretKey,
    to: PublicKey,
    serial: u64,
    size: usize,
) -> Vec<Vec<u8>> {
    let parts = frame.chunks(size.saturating_sub(OVERHEAD).max(1));
    let last = parts.len() - 1;
    let seal = |(index, part): (usize, &[u8])| {
        let flags = (FIRST * u8::from(index == 0)) | (LAST * u8::from(index == last));
        let header = [&(serial + index as u64).to_be_bytes()[..], &[flags]].concat();
        let signature = key.sign(Purpose::Packet, &[to.as_bytes(), &header, &Digest::of(part).0]);
        [&[VERSION][..], key.public().as_bytes(), signature.as_bytes(), &header, part].concat()
    };
    parts.enumerate().map(seal).collect()
}

impl<'a> Packet<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self, Fault> {
        let parse = || {
            let (from, rest) = bytes.strip_prefix(&[VERSION])?.split_first_chunk::<32>()?;
            let (signature, rest) = rest.split_first_chunk::<64>()?;
            let (header, part) = rest.split_first_chunk()?;
            Some(Self { from: (*from).into(), signature: (*signature).into(), header, part })
        };
        parse().ok_or(Fault::Malformed)
    }
}

impl Gate {
    pub(crate) fn new(site: Verifier, progress: &Progress) -> Self {
        Self { site, serial: progress.serial, place: progress.place, partial: None }
    }

    /// The number of the last packet that was let in.
    pub(crate) fn serial(&self) -> u64 {
        self.serial
    }

    /// Takes the packet at `place` in the stream of site `own`, and returns the frame that it ends.
    pub(crate) fn admit(
        &mut self,
        packet: &Packet,
        own: PublicKey,
        place: u64,
    ) -> Result<Option<Vec<u8>>, Fault> {
        let signed = [own.as_bytes(), &packet.header[..], &Digest::of(packet.part).0];
        if !self.site.signed(Purpose::Packet, &signed, &packet.signature) {
            return Err(Fault::Forged);
        }
        let [serial @ .., flags] = *packet.header;
        let serial = u64::from_be_bytes(serial);
        if serial <= self.serial {
            // NATS delivers a message again under its old number. A copy gets a new one.
            return if place <= self.place { Ok(None) } else { Err(Fault::Replayed) };
        }
        let continued = self.partial.take().filter(|_| serial == self.serial + 1);
        (self.serial, self.place) = (serial, place);
        // A frame that has lost a part is missed like any other, and sent again.
        let started = if flags & FIRST == 0 { continued } else { Some(Vec::new()) };
        let Some(mut frame) = started.filter(|start| start.len() < limits::REQUEST_BYTES) else {
            return Ok(None);
        };
        frame.extend(packet.part);
        if flags & LAST != 0 {
            return Ok(Some(frame));
        }
        self.partial = Some(frame);
        Ok(None)
    }
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use super::*;

    const FRAME: &[u8] = b"a frame in three parts";

    fn key(seed: u8) -> SecretKey {
        SecretKey::from_seed(&[seed; 32])
    }

    fn packets(serial: u64) -> Vec<Vec<u8>> {
        seal(FRAME, &key(1), key(2).public(), serial, OVERHEAD + 8)
    }

    fn gate() -> Gate {
        Gate::new(key(1).public().verifier().unwrap(), &Progress::default())
    }

    fn admit(gate: &mut Gate, bytes: &[u8], place: u64) -> Result<Option<Vec<u8>>, Fault> {
        let packet = Packet::parse(bytes)?;
        if packet.from != key(1).public() {
            return Err(Fault::Stranger(packet.from));
        }
        gate.admit(&packet, key(2).public(), place)
    }

    #[test]
    fn a_frame_comes_whole_or_not_at_all() {
        let (mut gate, holed, whole) = (gate(), packets(1), packets(4));
        let sent = [&holed[0], &holed[2]].into_iter().chain(&whole).zip(1..);
        let frames: Vec<_> = sent.map(|(bytes, at)| admit(&mut gate, bytes, at).unwrap()).collect();
        assert_eq!(frames, [None, None, None, None, Some(FRAME.to_vec())]);
    }

    #[test]
    fn no_byte_can_change_and_no_other_site_can_take_it() {
        let packet = packets(1).remove(0);
        for index in 0..packet.len() {
            let mut altered = packet.clone();
            altered[index] ^= 2;
            assert!(admit(&mut gate(), &altered, 1).is_err(), "byte {index}");
            assert!(admit(&mut gate(), &packet[..index], 1).is_err(), "{index} bytes");
        }
        let elsewhere = gate().admit(&Packet::parse(&packet).unwrap(), key(3).public(), 1);
        assert_eq!(elsewhere, Err(Fault::Forged));
    }

    #[test]
    fn a_redelivery_is_dropped_and_a_copy_is_reported() {
        let (mut gate, packet) = (gate(), seal(FRAME, &key(1), key(2).public(), 9, 999).remove(0));
        assert_eq!(admit(&mut gate, &packet, 5), Ok(Some(FRAME.to_vec())));
        assert_eq!(admit(&mut gate, &packet, 5), Ok(None));
        assert_eq!(admit(&mut gate, &packet, 6), Err(Fault::Replayed));
    }

    #[test]
    fn whatever_nats_does_frames_come_whole_at_most_once_and_in_order() {
        for seed in 0..40 {
            let mut dice = fastrand::Rng::with_seed(seed);
            let frames = Vec::from_iter((0..6).map(|number| vec![number; dice.usize(1..30)]));
            let mut stream = Vec::new();
            for frame in &frames {
                let (serial, size) = (stream.len() as u64 + 1, OVERHEAD + dice.usize(8..20));
                stream.extend(seal(frame, &key(1), key(2).public(), serial, size));
            }
            let mishaps = dice.usize(..5);
            for _ in 0..mishaps {
                let [here, there] = [(); 2].map(|()| dice.usize(..stream.len()));
                match dice.u8(..5) {
                    0 => _ = stream.remove(here),
                    1 => stream.swap(here, there),
                    2 => stream.insert(here, stream[there].clone()),
                    3 => stream[here].truncate(dice.usize(..OVERHEAD + 1)),
                    _ => stream.insert(here, (0..dice.u8(..)).map(|_| dice.u8(..3)).collect()),
                }
            }
            let mut gate = gate();
            let admitted = stream.iter().zip(1..).map(|(bytes, at)| admit(&mut gate, bytes, at));
            let (came, mut sent) = (Vec::from_iter(admitted.flatten().flatten()), frames.iter());
            assert!(came.iter().all(|frame| sent.any(|sent| sent == frame)), "seed {seed}");
            assert!(mishaps > 0 || came == frames, "seed {seed}");
        }
    }
}
