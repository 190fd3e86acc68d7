//! What is found, and exactly which bytes go.

use hivebus_screen::{Basis, Screen};

use crate::{hex, key_block, made, mixed};

/// Checks that in `template`, with `secret` for `§`, just the secret is redacted.
#[track_caller]
fn redacts(template: &str, secret: &str, kind: &str) {
    let clean = Screen::default().redact(&template.replace('§', secret));
    assert_eq!(clean, template.replace('§', &format!("[REDACTED:{kind}]")));
    assert_eq!(Screen::default().redact(&clean), clean, "a second pass changes nothing");
}

#[test]
fn tokens_are_found_by_their_form_wherever_they_stand() {
    let jwt = format!("eyJ{}.eyJ{}.{}", mixed(30), mixed(300), mixed(43));
    for (kind, prefix, body) in [
        ("hivebus-token", "hbt_", format!("-{}_", mixed(42))),
        ("hivebus-api-key", "hbk1.", format!("eyJ{}.{}", mixed(60), mixed(86))),
        ("github-token", "ghp_", mixed(36)),
        ("github-token", "ghs_", format!("12345_{jwt}")),
        ("github-token", "github_pat_", format!("{}_{}", mixed(22), mixed(59))),
        ("gitlab-token", "glpat-", mixed(20)),
        ("npm-token", "npm_", mixed(36)),
        ("anthropic-key", "sk-ant-", format!("api03-{}", mixed(95))),
        ("openai-key", "sk-proj-", mixed(156)),
        ("api-key", "sk-", hex(32)),
        ("huggingface-token", "hf_", mixed(34)),
        ("aws-key-id", "AKIA", made("ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", 16)),
        ("google-api-key", "AIza", mixed(35)),
        ("slack-token", "xoxb-", format!("1234567890-1234567890123-{}", mixed(24))),
        ("stripe-key", "sk_live_", mixed(24)),
        ("sendgrid-key", "SG.", format!("{}.{}", mixed(22), mixed(43))),
        ("jwt", "", jwt.clone()),
    ] {
        for template in [
            "§",
            "it was §.",
            "é§é",
            r#"{"out":"one\n§\n"}"#,
            "\x1b[1;32m§\x1b[0m",
            "?next=a%20§&b=1",
            "DEPLOY_TOKEN=§\r\n",
            "Authorization: Bearer §",
            "https://ci:§@forge.test/a.git",
        ] {
            redacts(template, &format!("{prefix}{body}"), kind);
        }
    }
}

#[test]
fn credentials_are_found_by_their_place() {
    let chosen = ["hunter", "2!x"].concat();
    for template in [
        "DB_PASSWORD=§ make",
        "password: §\n",
        "  password = §\r\n",
        r#"{"password":"§","user":"a"}"#,
        r#"{"body":"{\"password\":\"§\"}"}"#,
        "mysql --password=§ db",
        "login --password § now",
        "Server=db;Pwd=§;Database=x",
        "POST user=a&password=§&next=1",
        "<password>§</password>",
        "machine forge.test login me password §",
        "curl -s -u me:§ localhost",
    ] {
        redacts(template, &chosen, "password");
    }
    redacts("db:\n  password: §\n", &["correct", "horse"].concat(), "password");
    redacts("DB_PASSWORD=§", &["my", "secret", "pass"].concat(), "password");
    redacts("passphrase = '§' # old", &["blue", "whale", "sings"].join(" "), "password");
    for template in [
        "aws_secret_access_key = §",
        "export SECRET_KEY_BASE=§",
        "X-Api-Key: §\r\n",
        "const API_TOKEN: &str = \"§\";",
        "config['clientSecret'] = '§'",
        "//registry.test/:_authToken=§",
        "GET /a?access_token=§&page=2",
        "hivebus watch t --token §",
    ] {
        redacts(template, &mixed(40), "secret");
        redacts(template, &hex(32), "secret");
        redacts(template, &mixed(5000), "secret");
    }
    redacts("postgres://app:§@db:5432/x", &["p@ss", "w0rd"].concat(), "url-password");
    redacts("redis://:§@cache", &chosen, "url-password");
    redacts("https://§@forge.test/a", &hex(40), "url-password");
    redacts("https://§:x-oauth-basic@forge.test/a", &hex(40), "url-password");
    redacts("hivebus join quic://[::1]:7443/§", &mixed(96), "hivebus-invitation");
    redacts("> authorization: Basic §\r\n", &format!("{}==", mixed(22)), "authorization");
    redacts(r#"set("Authorization", "token §")"#, &hex(40), "authorization");
    redacts("sent bearer § twice", &mixed(32), "authorization");
    redacts("Cookie: §\r\nHost: a", &format!("theme=dark; sid={}", hex(32)), "cookie");
}

#[test]
fn no_line_of_a_private_key_stays_however_it_was_pasted() {
    for label in ["PRIVATE KEY", "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK"] {
        let (begin, lines, end) = key_block(label);
        for newline in ["\n", "\r\n", "\\n", " ", "\n    "] {
            let template = format!("private_key=\"{begin}{newline}§{newline}{end}\"");
            redacts(&template, &lines.join(newline), "private-key");
        }
        redacts(&format!("{begin}\n§\nand then it stopped"), &lines.join("\n"), "private-key");
        let stamp = "\n2027-01-04T10:00:00Z web-1 | ";
        let logged = format!("{begin}{stamp}{}{stamp}{end}", lines.join(stamp));
        let clean = Screen::default().redact(&logged);
        assert!(lines.iter().all(|line| !clean.contains(line)), "{clean}");
    }
    let lines = [mixed(64), mixed(20)].join("\r\n");
    redacts("Private-Lines: 2\r\n§\r\nPrivate-MAC: 00", &lines, "private-key");
}

#[test]
fn a_finding_says_where_and_holds_nothing_of_the_secret() {
    let (token, password) = (format!("ghp_{}", mixed(36)), mixed(12));
    let text = format!("one\r\ntwo {token}\n\npassword={password}");
    let findings = Screen::default().find(&text);
    let seen: Vec<_> = findings.iter().map(|f| (f.line, f.basis, &text[f.range.clone()])).collect();
    assert_eq!(seen, [(2, Basis::Form, &token[..]), (4, Basis::Context, &password[..])]);
    assert!(!format!("{findings:?}").contains(&token[4..10]));
}

#[test]
fn the_values_of_secret_variables_are_found_with_nothing_around_them() {
    let (secret, ordinary) = (hex(24), hex(40));
    let variables = [("DEPLOY_TOKEN", &secret[..]), ("GIT_COMMIT", &ordinary), ("A_PASS", "on")];
    let screen = Screen::default().knowing_variables(variables.map(|(n, v)| (n.into(), v.into())));
    assert_eq!(
        screen.redact(&format!("x{secret}y on {ordinary}")),
        format!("x[REDACTED:known-secret]y on {ordinary}")
    );
    assert!(!format!("{screen:?}").contains(&secret));
}
