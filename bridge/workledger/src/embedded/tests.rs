//! The ledger against a simple model, over random changes.

use hivebus_contracts::ledger::Change;

use super::*;

#[derive(Clone, Debug, PartialEq)]
struct Model {
    rev: u64,
    status: &'static str,
    claim: Option<(&'static str, Time)>,
}

impl Model {
    /// A random change by `name`, and what it makes of the order unless it is to be refused.
    fn change(
        &self,
        which: Reference,
        (name, at): (&'static str, Time),
        dice: &mut fastrand::Rng,
    ) -> (Change, Option<Self>) {
        let is_held = self.claim.is_some_and(|(holder, end)| holder != name && at < end);
        let (change, new) = match dice.u8(..4) {
            0 => (Change::Release(which), Some(Self { claim: None, ..*self })),
            1 => {
                let status = dice.choice(["open", "blocked", "done"]).unwrap();
                let expected_rev = dice.bool().then(|| self.rev - dice.u64(..2));
                let edit = Edit { status: Some(status.into()), expected_rev, ..Edit::default() };
                let new = Self { status, claim: self.claim.filter(|_| status != "done"), ..*self };
                (
                    Change::Update(which, edit),
                    expected_rev.is_none_or(|rev| rev == self.rev).then_some(new),
                )
            }
            _ => {
                let claim = Some((name, at + Duration::from_mins(3)));
                (
                    Change::Claim(which, 3),
                    (self.status != "done").then_some(Self { claim, ..*self }),
                )
            }
        };
        let new = new.filter(|_| !is_held || name == "operator");
        (change, new.map(|new| Self { rev: self.rev + u64::from(new != *self), ..new }))
    }
}

#[test]
fn claims_and_revisions_follow_the_model_and_exports_merge_in_any_order() {
    for seed in 0..5 {
        println!("seed {seed}");
        let (mut dice, folder) = (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let [own, copy] =
            ["own", "copy"].map(|name| Embedded::open(&folder.path().join(name)).unwrap());
        let (ledger, mut at) = (&own as &dyn Ledger, Time::from_micros(1 << 50).whole_seconds());
        let (mut models, mut exports) = (Vec::<Model>::new(), Vec::new());
        for step in 0..80 {
            at = at + Duration::from_mins(dice.u64(..2));
            let (name, number) =
                (dice.choice(["ann", "bob", "ann", "operator"]).unwrap(), dice.usize(..3));
            let by = Author { name: name.into(), at, key: format!("key {step}"), again: false };
            let Some(model) = models.get_mut(number) else {
                let (project, title, priority) = ("app".into(), by.key.clone(), "P1".into());
                let (tags, sections) = Default::default();
                let new = NewWorkOrder { project, title, priority, tags, sections };
                assert_eq!(ledger.create(&new, &by), ledger.create(&new, &by));
                models.push(Model { rev: 1, status: "open", claim: None });
                continue;
            };
            let which = Reference { project: "app".into(), id: number as u64 + 1 };
            let (change, new) = model.change(which.clone(), (name, at), &mut dice);
            assert_eq!(
                ledger.apply(&change, &by).is_ok(),
                new.is_some(),
                "{change:?} on {model:?}"
            );
            *model = new.unwrap_or(model.clone());
            let order = ledger.work_order(&which).unwrap();
            let claim = order.claimed_by.as_deref().zip(order.lease_expires_at);
            assert_eq!((order.rev, &*order.status, claim), (model.rev, model.status, model.claim));
            exports.extend((step % 8 == 0).then(|| own.export().unwrap()));
        }
        exports.push(own.export().unwrap());
        dice.shuffle(&mut exports);
        exports.iter().for_each(|export| _ = copy.import(export).unwrap());
        assert_eq!(copy.export(), own.export());
    }
}
