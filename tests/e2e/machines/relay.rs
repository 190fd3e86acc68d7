//! A UDP relay that loses packets by a seed, or all of them.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::net::UdpSocket;

#[derive(Clone)]
pub struct Relay {
    pub address: SocketAddr,
    weather: Arc<Mutex<Weather>>,
}

struct Weather {
    dice: fastrand::Rng,
    loss_percent: u8,
    lost: usize,
}

impl Relay {
    /// Relays to `to` for as long as the runtime runs, losing nothing yet.
    pub async fn start(to: SocketAddr, seed: u64) -> Self {
        let front = Arc::new(bound().await);
        let weather = Weather { dice: fastrand::Rng::with_seed(seed), loss_percent: 0, lost: 0 };
        let relay =
            Self { address: front.local_addr().unwrap(), weather: Arc::new(weather.into()) };
        tokio::spawn(relay.clone().inward(front, to));
        relay
    }

    pub fn lose(&self, percent: u8) {
        self.weather.lock().unwrap().loss_percent = percent;
    }

    pub fn lost(&self) -> usize {
        self.weather.lock().unwrap().lost
    }

    fn passes(&self) -> bool {
        let mut weather = self.weather.lock().unwrap();
        let passes = weather.dice.u8(..100) >= weather.loss_percent;
        weather.lost += usize::from(!passes);
        passes
    }

    /// Each caller gets a socket of its own towards the bus, as behind a NAT.
    async fn inward(self, front: Arc<UdpSocket>, to: SocketAddr) {
        let (mut backs, mut packet) = (HashMap::new(), vec![0; 1 << 16]);
        while let Ok((size, caller)) = front.recv_from(&mut packet).await {
            if !backs.contains_key(&caller) {
                let back = Arc::new(bound().await);
                tokio::spawn(self.clone().outward(back.clone(), front.clone(), caller));
                backs.extend([(caller, back)]);
            }
            if self.passes() {
                _ = backs[&caller].send_to(&packet[..size], to).await;
            }
        }
    }

    async fn outward(self, back: Arc<UdpSocket>, front: Arc<UdpSocket>, caller: SocketAddr) {
        let mut packet = vec![0; 1 << 16];
        while let Ok(size) = back.recv(&mut packet).await {
            if self.passes() {
                _ = front.send_to(&packet[..size], caller).await;
            }
        }
    }
}

async fn bound() -> UdpSocket {
    UdpSocket::bind("127.0.0.1:0").await.unwrap()
}
