//! The alerts that stand, kept so that none is passed on twice.

use std::collections::BTreeMap;

use hivebus_contracts::alert::Alert;
use serde::{Deserialize, Serialize};

/// Agents choose the hosts that they are refused, and so could make this grow without end.
const KEPT: usize = 1000;

/// By key. One that is forgotten is only passed on again if it is raised again.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Raised(BTreeMap<String, Alert>);

impl Raised {
    /// When there is no room, one of the same kind goes, so that a flood pushes out no other.
    pub(crate) fn raise(&mut self, alert: Alert) {
        if self.0.len() >= KEPT && !self.stands(&alert.key) {
            let alike = self.iter().find(|other| other.kind() == alert.kind());
            let key = alike.or(self.iter().next()).map(|other| other.key.clone());
            self.clear(&key.unwrap_or_default());
        }
        self.0.insert(alert.key.clone(), alert);
    }

    pub(crate) fn clear(&mut self, key: &str) {
        self.0.remove(key);
    }

    pub(crate) fn stands(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// Whether none with its key stands, or one that says something else.
    pub(crate) fn is_news(&self, alert: &Alert) -> bool {
        self.0.get(&alert.key) != Some(alert)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Alert> {
        self.0.values()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_one_kind_is_bounded_and_pushes_out_no_other() {
        let alert = |key: &str| Alert { key: key.into(), text: String::new(), fix: None };
        let mut raised = Raised::default();
        raised.raise(alert("dying:relay"));
        for number in 0..2 * KEPT {
            let refused = alert(&format!("host:app:{number}.example.com"));
            raised.raise(refused.clone());
            assert!(!raised.is_news(&refused));
        }
        assert_eq!(raised.iter().count(), KEPT);
        assert!(raised.stands("dying:relay"));
    }

    #[test]
    fn any_alert_stands_until_it_is_cleared_or_a_new_one_needs_its_room() {
        let alert = |key: String, text: u8| Alert { key, text: text.to_string(), fix: None };
        hivebus_mutants::seeds(6, |dice| {
            let flood = (0..KEPT - 5).map(|number| alert(format!("host:{number}"), 0));
            let mut model = BTreeMap::from_iter(flood.map(|alert| (alert.key.clone(), alert)));
            let mut raised = Raised(model.clone());
            for _ in 0..100 {
                let kind = dice.choice(["dying", "host", "stuck"]).unwrap();
                let new = alert(format!("{kind}:{}", dice.u8(..12)), dice.u8(..2));
                assert_eq!(raised.is_news(&new), model.get(&new.key) != Some(&new));
                if dice.u8(..4) == 0 {
                    raised.clear(&new.key);
                    model.remove(&new.key);
                } else {
                    let has_alike = model.keys().any(|key| key.starts_with(kind));
                    raised.raise(new.clone());
                    model.insert(new.key.clone(), new.clone());
                    if model.len() > KEPT {
                        let gone = model.keys().find(|key| !raised.stands(key)).unwrap().clone();
                        assert!(gone != new.key && gone.starts_with(kind) == has_alike, "{gone}");
                        model.remove(&gone);
                    }
                }
                assert!(raised.0 == model);
            }
        });
    }
}
