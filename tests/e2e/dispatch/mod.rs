//! Dispatch and `ssh://`, against a real sshd.
