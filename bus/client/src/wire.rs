//! Frames on a byte stream: one JSON value to a line. The bus and its clients both use this.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

/// Reads frames of a bounded size.
#[derive(Debug)]
pub struct FrameReader<R> {
    stream: BufReader<R>,
    /// The start of a frame that spans reads.
    partial: Vec<u8>,
    limit: usize,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    /// Reads frames of up to `limit` bytes from `stream`.
    pub fn new(stream: R, limit: usize) -> Self {
        Self { stream: BufReader::new(stream), partial: Vec::new(), limit }
    }

    /// The next frame. The end of the stream is an error. Cancelling this loses nothing.
    pub async fn next<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.next_by(|line| serde_json::from_str(line)).await
    }

    /// As [`next`](Self::next), with the caller's decoder.
    pub async fn next_by<T>(
        &mut self,
        by: impl Fn(&str) -> serde_json::Result<T>,
    ) -> io::Result<T> {
        loop {
            let bytes = self.stream.fill_buf().await?;
            if bytes.is_empty() {
                return Err(io::Error::new(
                    io::ErrorKind::UnexpectedEof,
                    "the connection was closed",
                ));
            }
            let end = memchr::memchr(b'\n', bytes);
            let taken = end.map_or(bytes.len(), |end| end + 1);
            if self.partial.len() + taken > self.limit {
                let problem = format!("a frame is longer than {} bytes", self.limit);
                return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
            }
            let frame = if end.is_some() && self.partial.is_empty() {
                Some(decode(&bytes[..taken], &by))
            } else {
                self.partial.extend(&bytes[..taken]);
                end.map(|_| decode(&std::mem::take(&mut self.partial), &by))
            };
            self.stream.consume(taken);
            if let Some(frame) = frame {
                return frame;
            }
        }
    }
}

/// Appends `frame` to `buffer`.
///
/// # Panics
/// If `frame` has no JSON form. Every frame of the protocol has one.
pub fn encode(frame: &impl Serialize, buffer: &mut Vec<u8>) {
    serde_json::to_writer(&mut *buffer, frame).expect("a frame has a JSON form");
    buffer.push(b'\n');
}

/// Writes one frame.
pub async fn send(
    stream: &mut (impl AsyncWrite + Unpin),
    frame: &impl Serialize,
) -> io::Result<()> {
    let mut buffer = Vec::new();
    encode(frame, &mut buffer);
    write(stream, &buffer).await
}

/// Writes frames that are already encoded.
pub async fn write(stream: &mut (impl AsyncWrite + Unpin), frames: &[u8]) -> io::Result<()> {
    stream.write_all(frames).await?;
    stream.flush().await
}

fn decode<T>(line: &[u8], by: impl Fn(&str) -> serde_json::Result<T>) -> io::Result<T> {
    let invalid = |problem: String| io::Error::new(io::ErrorKind::InvalidData, problem);
    let line = str::from_utf8(line).map_err(|error| invalid(error.to_string()))?;
    by(line).map_err(|error| invalid(error.to_string()))
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Poll, Waker};

    use fastrand::Rng;

    use super::*;

    const LIMIT: usize = 40;

    /// Reads `bytes` as they arrive in random pieces, dropping every call that has to wait.
    async fn read_in_pieces(mut bytes: &[u8], dice: &mut Rng) -> (Vec<String>, io::ErrorKind) {
        let (mut near, far) = tokio::io::duplex(bytes.len() + 1);
        let (mut reader, mut frames) = (FrameReader::new(far, LIMIT), Vec::new());
        loop {
            let polled = pin!(reader.next()).poll(&mut Context::from_waker(Waker::noop()));
            assert!(reader.partial.len() <= LIMIT);
            match polled {
                Poll::Ready(Ok(frame)) => frames.push(frame),
                Poll::Ready(Err(error)) => return (frames, error.kind()),
                Poll::Pending if bytes.is_empty() => near.shutdown().await.unwrap(),
                Poll::Pending => {
                    let piece = bytes.split_off(..dice.usize(1..=bytes.len().min(2 * LIMIT)));
                    near.write_all(piece.unwrap()).await.unwrap();
                }
            }
            tokio::task::yield_now().await;
        }
    }

    #[tokio::test]
    async fn any_split_of_a_stream_gives_its_frames_and_then_its_fault() {
        for seed in 0..500 {
            let (mut dice, mut bytes, mut frames) = (Rng::with_seed(seed), Vec::new(), Vec::new());
            for _ in 0..dice.u8(..12) {
                let letters = (0..dice.u8(..9)).filter_map(|_| dice.choice(['a', '\n', '"', '😀']));
                let longest = "a".repeat(LIMIT - "\"\"\n".len());
                let frame = String::from_iter(letters);
                frames.push(if dice.u8(..8) == 0 { longest } else { frame });
                encode(&frames.last(), &mut bytes);
            }
            let (tail, fault) = match dice.u8(..4) {
                0 => (b"\"cut short\""[..dice.usize(..=11)].to_vec(), io::ErrorKind::UnexpectedEof),
                1 => (format!("{:?}\n", "a".repeat(LIMIT - 2)).into(), io::ErrorKind::InvalidData),
                2 => (vec![b' '; 100 * LIMIT], io::ErrorKind::InvalidData),
                _ => {
                    let noise = (0..dice.u8(..)).map(|_| dice.u8(b'#'..));
                    (noise.chain(*b"\n\"unread\"\n").collect(), io::ErrorKind::InvalidData)
                }
            };
            bytes.extend(tail);
            assert_eq!(read_in_pieces(&bytes, &mut dice).await, (frames, fault), "seed {seed}");
        }
    }
}
