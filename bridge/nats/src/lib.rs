//! Links buses through NATS JetStream.
