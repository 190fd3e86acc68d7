//! Credentials that announce themselves by a prefix.

use super::Hit;
use super::text::{Spot, alphanumeric, base64, base64url, dotted, hex, opaque, word};
use super::values::{JUDGED_BYTES, is_filler, is_generated};
use crate::Basis;

/// A family of tokens: one of some prefixes, and then at least so many bytes of one class.
///
/// Providers lengthen their tokens without notice, so few have a longest form.
pub(super) struct Format {
    kind: &'static str,
    /// Separated by spaces.
    prefixes: &'static str,
    class: fn(u8) -> bool,
    least: usize,
    most: usize,
}

impl Format {
    const fn new(
        kind: &'static str,
        prefixes: &'static str,
        class: fn(u8) -> bool,
        least: usize,
    ) -> Self {
        Self { kind, prefixes, class, least, most: usize::MAX }
    }

    /// For a prefix that also occurs by chance.
    const fn exactly(self) -> Self {
        Self { most: self.least, ..self }
    }

    /// The token whose prefix, in some letter case, is the keyword.
    pub(super) fn at(&self, mut spot: Spot<'_>) -> Option<Hit> {
        let is_prefix = |prefix: &str| prefix.as_bytes() == spot.read();
        let has_room = spot.rest().get(self.least - 1).is_some_and(|last| (self.class)(*last));
        if !has_room || !spot.starts_word() || !self.prefixes.split(' ').any(is_prefix) {
            return None;
        }
        let body = spot.take(JUDGED_BYTES, self.class);
        let body = body.strip_suffix(b".").unwrap_or(body);
        // After a short prefix, words would make an ordinary name.
        let is_name = || {
            let short = spot.read().len() - body.len() <= SHORT_PREFIX_BYTES;
            short && body.iter().any(|byte| !alphanumeric(*byte)) && !is_generated(body)
        };
        if !(self.least..=self.most).contains(&body.len()) || is_name() || is_filler(body) {
            return None;
        }
        spot.take_all(self.class);
        let ends_sentence = spot.read().ends_with(b".");
        Some(Hit::new(self.kind, Basis::Form, spot.start..spot.at - usize::from(ends_sentence)))
    }
}

pub(super) fn prefixes() -> impl Iterator<Item = (&'static str, &'static Format)> {
    FORMATS.iter().flat_map(|format| format.prefixes.split(' ').map(move |prefix| (prefix, format)))
}

/// A JSON Web Token: a JSON object in base64url, and two or four more parts.
pub(super) fn jwt(mut spot: Spot<'_>) -> Option<Hit> {
    if spot.read() != b"eyJ" || !spot.starts_word() || matches!(spot.before(), [.., b'-' | b'_']) {
        return None;
    }
    let signed = spot.take_all(base64url).len() >= 10 && spot.skip(".eyJ");
    let has_parts = signed || spot.skip(".") && spot.take(40, dotted).len() == 40;
    if !has_parts {
        return None;
    }
    let ends_sentence = spot.take_all(dotted).ends_with(b".");
    Some(Hit::new("jwt", Basis::Form, spot.start..spot.at - usize::from(ends_sentence)))
}

fn base32(byte: u8) -> bool {
    byte.is_ascii_uppercase() || byte.is_ascii_digit()
}

fn path(byte: u8) -> bool {
    base64url(byte) || matches!(byte, b'/' | b':')
}

/// A prefix of up to this length is also the start of ordinary names, as in `sk-learn`.
const SHORT_PREFIX_BYTES: usize = 5;

/// Where one prefix begins with another, the longer counts.
static FORMATS: &[Format] = &[
    Format::new("hivebus-token", "hbt_", base64url, 44),
    Format::new("hivebus-api-key", "hbk1.", dotted, 80),
    Format::new("canary", crate::canary::PREFIX, hex, 12),
    // Forges and registries.
    Format::new("github-token", "ghp_ gho_ ghu_ ghr_", alphanumeric, 20),
    Format::new("github-token", "ghs_", dotted, 20),
    Format::new("github-token", "github_pat_", word, 30),
    Format::new("gitlab-token", "glpat- gldt- glrt- glptt- glcbt- gloas- glagent-", dotted, 20),
    Format::new("atlassian-token", "ATATT3 ATCTT3", opaque, 60),
    Format::new("npm-token", "npm_", alphanumeric, 36),
    Format::new("pypi-token", "pypi-AgE", base64url, 50),
    Format::new("rubygems-token", "rubygems_", hex, 48),
    Format::new("docker-token", "dckr_pat_ dckr_oat_", base64url, 24),
    // Model providers.
    Format::new("anthropic-key", "sk-ant-", base64url, 30),
    Format::new("openrouter-key", "sk-or-v1-", alphanumeric, 40),
    Format::new("openai-key", "sk-proj- sk-svcacct- sk-admin-", base64url, 30),
    Format::new("api-key", "sk-", base64url, 20),
    Format::new("huggingface-token", "hf_", alphanumeric, 34).exactly(),
    Format::new("groq-key", "gsk_", alphanumeric, 48),
    Format::new("xai-key", "xai-", alphanumeric, 60),
    Format::new("perplexity-key", "pplx-", alphanumeric, 40),
    Format::new("replicate-token", "r8_", alphanumeric, 37).exactly(),
    // Clouds.
    Format::new("aws-key-id", "AKIA ASIA ABIA ACCA", base32, 16).exactly(),
    Format::new("aws-bedrock-key", "ABSKQmVkcm9ja0FQSUtleS", base64, 40),
    Format::new("google-api-key", "AIza", base64url, 35).exactly(),
    Format::new("google-token", "ya29. GOCSPX-", dotted, 24),
    Format::new("digitalocean-token", "dop_v1_ doo_v1_ dor_v1_", hex, 64),
    Format::new("fly-token", "fm2_ fo1_", opaque, 40),
    Format::new("netlify-token", "nfp_", alphanumeric, 36),
    Format::new("supabase-key", "sbp_ sb_secret_", base64url, 30),
    Format::new("databricks-token", "dapi", hex, 32).exactly(),
    Format::new("pulumi-token", "pul-", hex, 40),
    Format::new("tailscale-key", "tskey-", base64url, 30),
    Format::new("vault-token", "hvs. hvb. hvr.", base64url, 24),
    Format::new("doppler-token", "dp.pt. dp.st. dp.sa. dp.ct.", dotted, 40),
    Format::new("1password-token", "ops_eyJ", opaque, 60),
    Format::new("age-key", "AGE-SECRET-KEY-1", base32, 58),
    // Services.
    Format::new("slack-token", "xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xoxc- xapp-", base64url, 20),
    Format::new("slack-webhook", "hooks.slack.com/services/ hooks.slack.com/triggers/", path, 40),
    Format::new("discord-webhook", "discord.com/api/webhooks/", path, 60),
    Format::new("telegram-token", "api.telegram.org/bot", path, 43),
    Format::new("stripe-key", "sk_live_ sk_test_ rk_live_ rk_test_", alphanumeric, 16),
    Format::new("webhook-secret", "whsec_", base64, 24),
    Format::new("shopify-token", "shpat_ shpca_ shppa_ shpss_", hex, 32),
    Format::new("sendgrid-key", "SG.", dotted, 66).exactly(),
    Format::new("grafana-token", "glsa_ glc_eyJ", opaque, 32),
    Format::new("sentry-token", "sntrys_ sntryu_", opaque, 40),
    Format::new("linear-key", "lin_api_", alphanumeric, 40),
    Format::new("notion-token", "ntn_", alphanumeric, 40),
    Format::new("postman-key", "PMAK-", base64url, 59),
];
