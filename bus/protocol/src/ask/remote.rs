//! Git remote URLs: made safe to sign, and compared.

use std::fmt;

use url::Url;

/// A remote URL without its credentials.
///
/// Two are equal when they name the same host, port and path, whatever the transport.
#[derive(Clone, Debug)]
pub struct Remote {
    shown: String,
    identity: String,
}

impl Remote {
    /// Reads a URL, scp's `user@host:path` or a local path.
    ///
    /// Text in which credentials cannot be told from the rest gives `None`, and so is never signed.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let Some((before, after)) =
            text.split_once(':').filter(|(before, _)| !before.contains('/'))
        else {
            return (!text.is_empty())
                .then(|| Self { shown: text.into(), identity: trim(text).into() });
        };
        let is_url = after.starts_with("//");
        let mut url = match after {
            // `helper::address` hands the rest to a program, so it may hold anything.
            _ if after.starts_with(':') && !before.ends_with('[') => return None,
            _ if is_url => Url::parse(text).ok()?,
            _ => {
                // The colons of an IPv6 address come before its bracket.
                let host_end = text.find("]:").map_or(before.len(), |bracket| bracket + 1);
                let (host, path) = (&text[..host_end], &text[host_end + 1..]);
                Url::parse(&format!("ssh://{host}/{}", path.trim_start_matches('/'))).ok()?
            }
        };
        // A password with an unescaped `/`, `?` or `#` pushes its `@` past the host.
        let tail = &url[url::Position::BeforePath..];
        if tail.replace("/@", "").contains('@') {
            return None;
        }
        let as_written = !is_url && url.password().is_none() && tail == url.path();
        url.set_query(None);
        url.set_fragment(None);
        // These fail only on a URL with no host, which has no credentials either.
        _ = url.set_password(None);
        if !url.scheme().contains("ssh") {
            _ = url.set_username("");
        }
        let host = url.host_str().unwrap_or_default().to_ascii_lowercase();
        let port = url.port().filter(|port| ![22, 9418].contains(port));
        let port = port.map(|port| format!(":{port}")).unwrap_or_default();
        let identity = format!("{host}{port}{}", trim(url.path()));
        Some(Self { shown: if as_written { text.into() } else { url.into() }, identity })
    }
}

fn trim(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    path.strip_suffix(".git").unwrap_or(path).trim_end_matches('/')
}

impl PartialEq for Remote {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remote(text: &str) -> Remote {
        Remote::parse(text).unwrap()
    }

    #[test]
    fn transports_of_one_repository_are_equal() {
        for text in [
            "git@example.com:team/app.git",
            "ssh://git@EXAMPLE.com:22/team/app",
            "https://user:secret@example.com:443/team/app.git/",
            "git://example.com/team/app",
        ] {
            assert_eq!(remote(text), remote("https://example.com/team/app"), "{text}");
        }
        assert_eq!(remote("file:///srv/app.git"), remote("/srv/app"));
        assert_eq!(remote("git@[::1]:app.git"), remote("ssh://[::1]/app"));
    }

    #[test]
    fn look_alikes_differ() {
        for text in [
            "https://evil.example/@example.com/team/app",
            "https://example.com@evil.example/team/app",
            "https://example.com:8443/team/app",
            "https://example.com/team/App",
            "example.com/team/app2",
        ] {
            assert_ne!(remote(text), remote("https://example.com/team/app"), "{text}");
        }
    }

    #[test]
    fn credentials_are_never_shown() {
        for text in [
            "https://SECRET@example.com/app",
            "https://user:SECRET@example.com/app",
            "https://user:a@SECRET@example.com/app",
            "https://user:12/SECRET@example.com/app",
            "https://user:#SECRET@example.com/app",
            "https://example.com/app?token=SECRET",
            "ssh://git:SECRET@example.com/app",
            "user:SECRET@example.com:app",
            "ext::ssh -p SECRET example.com",
        ] {
            let shown = Remote::parse(text).map(|remote| remote.to_string()).unwrap_or_default();
            assert!(!shown.contains("SECRET"), "{text} gave {shown}");
        }
        assert_eq!(
            remote("git@example.com:team/app.git").to_string(),
            "git@example.com:team/app.git"
        );
    }
}
