//! Bars that are set in build files with no grammar here, where a value follows its name on a line.

use super::{Sense, Setting};
use crate::read::Source;
use crate::words::{among, base_name, ends, mentions, starts};

/// Each tool, with the endings of its files' names.
const HOMES: &[(&str, &str)] = &[
    ("gradle", ".gradle .gradle.kts"),
    ("maven", "pom.xml"),
    ("msbuild", ".csproj .fsproj .vbproj Directory.Build.props"),
    ("simplecov", ".simplecov spec_helper.rb test_helper.rb rails_helper.rb"),
    ("phpstan", "phpstan.neon phpstan.neon.dist phpstan.dist.neon"),
    ("psalm", "psalm.xml psalm.xml.dist"),
];

const STRICT: &str = "treatwarningsaserrors allwarningsaserrors warningsaserrors failonwarning \
    enforcecodestyleinbuild";
const ENABLED: &str = "failonviolation failsonerror haltonfailure abortonerror runanalyzers";
const LAX: &str = "ignorefailures testfailureignore skiptests";

/// PHPStan's `max` is above any numbered level.
const TOP_LEVEL: &str = "99";

/// Its settings, if it is such a file.
pub(super) fn read(source: &Source<'_>) -> Option<Vec<Setting>> {
    let &(home, _) = HOMES.iter().find(|(_, names)| ends(base_name(source.path), names))?;
    let setting = |tool, key: &str, value: &str, sense, line| Setting {
        tool,
        key: key.into(),
        value: value.into(),
        sense,
        line,
    };
    let mut settings = vec![setting(home, "", "", Sense::Neutral, 1)];
    let (mut in_comment, mut in_runner) = (false, false);
    for (line, number) in source.text.lines().map(str::trim).zip(1..) {
        if in_comment || starts(line, "<!-- /* // #") {
            in_comment = (in_comment || starts(line, "<!-- /*")) && !mentions(line, "--> */");
            continue;
        } else if line.contains("-plugin</artifactId>") {
            in_runner = mentions(line, "surefire failsafe");
        }
        let words = line.split(|c: char| !c.is_alphanumeric() && !"_.*/".contains(c));
        let words: Vec<_> = words.filter(|word| !among(word, "line") && !word.is_empty()).collect();
        for (name, value) in words.iter().zip(words.iter().skip(1)) {
            let name = name.trim_end_matches(".set").rsplit('.').next().unwrap_or_default();
            let key = name.trim_start_matches("is").to_lowercase();
            if key == "excludetestsmatching" || key == "exclude" && in_runner {
                settings.push(setting("junit", &key, value, Sense::Excludes, number));
            } else {
                let value = if *value == "max" { TOP_LEVEL } else { value };
                let known = sense(home, &key, value);
                settings.extend(known.map(|sense| setting(home, &key, value, sense, number)));
            }
        }
    }
    Some(settings)
}

fn sense(tool: &str, key: &str, value: &str) -> Option<Sense> {
    let is_switch = among(&value.to_lowercase(), "true false");
    match (tool, key) {
        ("gradle" | "maven", "minimum")
        | ("msbuild", "threshold")
        | ("simplecov", "minimum_coverage" | "minimum_coverage_by_file")
        | ("phpstan", "level") => Some(Sense::Floor),
        ("psalm", "errorlevel") | ("gradle", "maxwarnings" | "maxerrors") => Some(Sense::Ceiling),
        _ if is_switch && among(key, STRICT) => Some(Sense::Strict),
        _ if is_switch && among(key, ENABLED) => Some(Sense::Enabled),
        _ => (is_switch && among(key, LAX)).then_some(Sense::Lax),
    }
}
