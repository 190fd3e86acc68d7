//! What must be left alone.

use hivebus_screen::Screen;

use crate::{hex, key_block, mixed};

#[test]
fn ordinary_code_logs_and_manuals_are_left_alone() {
    let (begin, _, end) = key_block("RSA PRIVATE KEY");
    let made = [
        format!("commit {} sha256={}", hex(40), hex(64)),
        format!("next_page_token={} public_key={}", mixed(40), mixed(43)),
        format!("token_id: {}", hex(32)),
        format!("ghp_{}", "x".repeat(36)),
        format!("task-{} risk-{}", mixed(30), mixed(30)),
        format!("if line == \"{begin}\" {{ read_until(\"{end}\") }}"),
        format!("{begin}\n...\n{end}"),
        format!("AKIA{}EXAMPLE", "IOSFODNN7"),
    ];
    let written = r#"
        let token = self.tokens.next().unwrap();
        pub password: Option<String>,
        password: Utf8String,
        const WRONG_PASSWORD: WIN32_ERROR = 1; const PrivateKey: X509RequestOptions = 2;
        scheme://[user[:password]@]host <user>:<password>@<host> Bearer ACCESS_TOKEN_GOES_HERE
        secret: Ed25519KeyPair,
        connect(user=user, password=password, token=args.token2)
        password = request.form['password']
        if password == "something" { Token::Ident2 }
        "password": "Enter your password"
        token: "identifier", max_tokens=4096, token_type=bearer
        PASSWORD=${DB_PASSWORD} API_KEY=$KEY TOKEN={{ secrets.TOKEN }} SECRET=<your-secret>
        API_KEY=your-api-key-here PASSWORD=******** PWD=/home/me
        PRIVATE_KEY=/etc/ssl/server1.key password_file=/run/secrets/db1
        error: invalid password: authentication failed
        Failed password for root from 192.0.2.1 port 22
        Authorization: Bearer $TOKEN, or Authorization: Bearer <token>
        Authorization: Basic authentication is required; the bearer responsibilities
        https://user:password@host ssh://git@forge.test:22/a http://host:80?mail=a@b.test
        quic://hub.test:7443/ Set-Cookie: theme=dark; Path=/
        sk-ecdsa-sha2-nistp256-cert-v01@openssh.com sk-learn-is-a-python-library
        npm_config_registry hf_hub_download docker run -u 1000:1000 image
        --password-stdin --token TOKEN --password <PASSWORD>
    "#;
    for line in written.lines().chain(made.iter().map(String::as_str)) {
        assert_eq!(Screen::default().redact(line), line);
    }
}
