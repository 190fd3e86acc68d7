//! Host rules, as pure functions. Nothing here opens a connection or looks up a name.

use hivebus_process::egress::{Gateway, Host, Reach, Rule, Rules, Target, Why};

fn rules(texts: &[&str]) -> Rules {
    texts.iter().map(|text| text.parse::<Rule>().unwrap()).collect()
}

fn target(host: &str, port: u16) -> Target {
    Target { host: Host::new(host).unwrap(), port }
}

#[test]
fn a_rule_covers_its_own_host_and_ports_alone() {
    let rules = rules(&["Example.com.", "*.example.org", "example.net:8443", "localhost:5432"]);
    for (host, port, allowed) in [
        ("example.com", 443, true),
        ("EXAMPLE.COM.", 80, true),
        ("example.com", 22, false),
        ("www.example.com", 443, false),
        ("example.com.example", 443, false),
        ("a.b.example.org", 443, true),
        ("example.org", 443, false),
        ("badexample.org", 443, false),
        ("example.net", 8443, true),
        ("example.net", 443, false),
        ("127.0.0.1", 5432, true),
        ("[::1]", 5432, true),
        ("127.0.0.2", 5432, false),
        ("localhost", 5433, false),
    ] {
        assert_eq!(rules.admit(&target(host, port)).is_ok(), allowed, "{host}:{port}");
    }
}

#[test]
fn an_address_is_judged_in_all_its_forms() {
    let cases = [
        (Reach::Public, "192.0.2.1 172.32.0.1 2001:db8::1 ::ffff:192.0.2.1 64:ff9b::192.0.2.1"),
        (Reach::Loopback, "127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1"),
        (Reach::Private, "10.0.0.1 172.16.0.1 192.168.1.1 100.64.0.1 fd00::1 ::ffff:10.0.0.1"),
        (Reach::Never, "169.254.0.1 fe80::1 ::ffff:169.254.0.1 ::169.254.0.1 ::ffff:0:169.254.0.1"),
        (Reach::Never, "64:ff9b::169.254.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a9fe:1:: 2001::1"),
        (Reach::Never, "0.0.0.0 :: 224.0.0.1 255.255.255.255 ff02::1 2001:db8::5efe:10.0.0.1"),
        (Reach::Never, "100.100.100.200 fd00:ec2::254"),
    ];
    for (reach, addresses) in cases {
        for address in addresses.split(' ') {
            assert_eq!(Reach::of(address.parse().unwrap()), reach, "{address}");
        }
    }
}

#[test]
fn a_listed_name_does_not_lead_to_an_address_that_is_not_public() {
    let (rules, listed) = (rules(&["example.com", "10.0.0.5"]), target("example.com", 443));
    let at = |address: &str| rules.admit_at(&listed, address.parse().unwrap());
    let fix = |address| at(address).unwrap_err().rule().map(|rule| rule.to_string());
    assert_eq!([at("192.0.2.1"), at("10.0.0.5"), at("::ffff:10.0.0.5")], [Ok(()), Ok(()), Ok(())]);
    assert_eq!(fix("::ffff:10.0.0.6").unwrap(), "10.0.0.6");
    assert_eq!(fix("127.0.0.1").unwrap(), "127.0.0.1:443");
    assert_eq!(fix("169.254.0.1"), None);
    let unlisted = rules.admit_at(&target("example.org", 443), "10.0.0.5".parse().unwrap());
    assert_eq!(unlisted.unwrap_err().why, Why::Unlisted);
}

#[test]
fn the_rule_that_a_refusal_names_allows_it() {
    for target in [target("a.example", 443), target("[fd00::1]", 8080), target("localhost", 80)] {
        let rule = Rules::default().admit(&target).unwrap_err().rule().unwrap().to_string();
        assert_eq!(rules(&[&rule]).admit(&target), Ok(()), "{rule}");
    }
}

#[test]
fn a_bad_rule_is_refused_with_advice() {
    for (text, advice) in [
        ("https://example.com", "no scheme"),
        ("*", "write it like"),
        ("*.com", "top-level"),
        ("a.*.com", "write it like"),
        ("", "write it like"),
        ("$(id).example", "write it like"),
        ("0x7f.1", "write it like"),
        ("2130706433", "write it like"),
        ("example.com:0", "a port is"),
        ("localhost", "needs its port"),
        ("169.254.0.1", "never allowed"),
        ("[::ffff:169.254.0.1]:80", "never allowed"),
    ] {
        let error = text.parse::<Rule>().unwrap_err().to_string();
        assert!(error.contains(advice), "{error}");
    }
    for url in
        ["example.com", "ftp://example.com", "https://me:pw@example.com", "http://169.254.0.1"]
    {
        assert!(Gateway::check(url).is_err(), "{url}");
    }
}
