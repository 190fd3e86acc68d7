//! Times, addresses, names and keys, and the small files that hold them.

use hivebus_client::{Identity, Pins};
use hivebus_contracts::policy::{Cadence, Period};
use hivebus_process::egress::{Gateway, Host, Rule, Rules, Target};
use hivebus_protocol::ask::Remote;
use hivebus_protocol::{Digest, PublicKey, SecretKey, Signature, Time, name};
use hivebus_quic::{Address, Invitation};
use hivebus_v0::Auth;

use crate::support::{Seeds, key, now, put, reprints, seeds, text};

pub(super) fn times() -> Seeds {
    let all = "2027-01-31T09:30:00Z 1999-12-31T3:59:59,120-07:30 1h30m 1.5s 7d PT5M 09:30 off";
    seeds(all.split(' '))
}

/// Times, durations and cadences read back from how they print.
pub(super) fn time(input: &[u8]) -> Option<()> {
    let text = text(input)?;
    let time =
        reprints::<Time>(text).map(|time| assert!(time.whole_seconds().since(time).as_secs() == 0));
    let period = reprints::<Period>(text).map(|period| assert!(now() + period.0 >= now()));
    let cadence = Cadence::try_from(text.to_owned()).ok();
    let cadence = cadence.map(|it| assert_eq!(Cadence::try_from(String::from(it)), Ok(it)));
    time.or(period).or(cadence)
}

pub(super) fn addresses() -> Seeds {
    let (address, prefix) = ("hub.example:4483".parse().unwrap(), "laptop".into());
    let invitation = Invitation { address, bus_key: key("bus").public(), prefix, ticket: key("t") };
    let all = "quic://[::1]:9/ *.example.com:8443 10.0.0.5:80 https://example.com/v1 ann/app #room build.*";
    seeds(all.split(' ').map(String::from).chain([format!("join '{}'", invitation.reveal())]))
}

/// Addresses, invitations and host rules read back, and a refusal's advice lifts that refusal.
pub(super) fn address(input: &[u8]) -> Option<()> {
    let text = text(input)?;
    let invitation = text.parse::<Invitation>().inspect(|invitation| {
        assert_eq!(
            invitation.reveal().parse::<Invitation>().unwrap().reveal(),
            invitation.reveal()
        );
    });
    let host = Host::new(text).inspect(|host| {
        assert_eq!(Host::new(&host.to_string()).as_ref(), Some(host));
        let target = Target { host: host.clone(), port: 443 };
        if let Some(advice) = Rules::default().admit(&target).unwrap_err().rule() {
            let rule = reprints::<Rule>(&advice.to_string()).unwrap();
            Rules::from_iter([rule]).admit(&target).unwrap();
        }
    });
    let named = name::check("name", text).inspect(|()| {
        assert!(!text.contains(|letter: char| letter.is_whitespace() || letter.is_control()));
    });
    let read = [
        reprints::<Address>(text).is_some(),
        reprints::<Rule>(text).is_some(),
        Gateway::check(text).is_ok(),
        name::check_room(text).is_ok() | name::check_pattern(text).is_ok(),
        invitation.is_ok() | host.is_some() | named.is_ok(),
    ];
    read.contains(&true).then_some(())
}

pub(super) fn remotes() -> Seeds {
    let all = "git@example.com:a/b.git https://me:word@Example.com:443/a/b/?k=v#f /srv/a.git \
               ssh://git@[::1]:22/~a/b [::1]:a ext::sh file:///srv/@a";
    seeds(all.split(' '))
}

/// What is signed of a remote names the same repository, and has no password.
pub(super) fn remote(input: &[u8]) -> Option<()> {
    let text = text(input)?;
    let remote = Remote::parse(text)?;
    let again = Remote::parse(&remote.to_string());
    assert_eq!(again.as_ref(), Some(&remote));
    // Whatever follows a password, it is not shown.
    let shown = |word| Remote::parse(&format!("https://me:{word}@{text}")).map(|it| it.to_string());
    assert_eq!(shown("one"), shown("two"));
    Some(())
}

pub(super) fn key_files() -> Seeds {
    let (secret, public) = (key("ann").reveal(), key("ann").public());
    seeds([
        format!("ann {secret}\r\nann ssh-agent:{public}\n"),
        format!("\u{feff}# pins\nann {public} {} # met\n\n@operator:1 {public} {0}", now()),
        format!("{public}"),
        key("ann").sign_bytes(b"").to_string(),
        Digest::of(b"").to_string(),
    ])
}

/// Keys read back, and changing a key file or a file of pins keeps the rest of it.
pub(super) fn keys(input: &[u8]) -> Option<()> {
    let (text, file) = (text(input)?, put("keys/file", input));
    _ = text.parse::<SecretKey>();
    let word = reprints::<PublicKey>(text).map(|key| _ = key.verifier());
    let word =
        word.or(reprints::<Signature>(text).map(drop)).or(reprints::<Digest>(text).map(drop));
    let identity = Identity::open(&file).ok().flatten().map(|identity| {
        let told = |it: &Identity| {
            (it.name().to_owned(), Vec::from_iter(it.keys().map(SecretKey::public)))
        };
        let copy = file.with_file_name("copy");
        let saved = identity.save_as(&copy).unwrap();
        assert_eq!(told(&Identity::open(&copy).unwrap().unwrap()), told(&saved));
    });
    let (pins, name) = (Pins::file(file), "the-fuzzer's-own");
    let pinned = pins.list().ok().filter(|_| !text.contains(name)).map(|before| {
        pins.set(name, key(name).public()).unwrap();
        assert_eq!(pins.forget(name).unwrap(), Some(key(name).public()));
        assert_eq!(pins.list().unwrap(), before);
    });
    word.or(identity).or(pinned)
}

pub(super) fn token_files() -> Seeds {
    let (hash, time) = (Digest::of(b"token"), now());
    let entry =
        format!(r#"{{"id":"a//#\"","key_hash":"{hash}","role":"worker","created_at":"{time}"}}"#);
    seeds([format!("# tokens\n[{entry} // one\n]"), key("issuer").public().to_string()])
}

/// A token file reads the same with other line ends and more comments.
pub(super) fn tokens(input: &[u8]) -> Option<()> {
    let text = text(input)?;
    let read = Auth::tokens(text).is_ok();
    assert_eq!(Auth::tokens(&text.replace('\n', "\r\n")).is_ok(), read);
    assert!(!read || Auth::tokens(&text.replace('\n', " # a \"note\n")).is_ok());
    (read | Auth::api_keys(text).is_ok()).then_some(())
}
