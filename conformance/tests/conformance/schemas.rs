//! An independent validator reads the schemas, and must agree with the fixture check.

use hivebus_conformance::Fixture;
use serde_json::{Value, json};

use crate::support::{changed, parsed, pointers};

fn validator(fixture: &Fixture) -> impl Fn(&Value) -> bool {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    let schema = serde_json::from_str(&fixture.schema()).unwrap();
    compiler.add_resource("urn:fixture", schema).unwrap();
    let root = compiler.compile("urn:fixture", &mut schemas).unwrap();
    move |document| schemas.validate(document, root).is_ok()
}

/// Whether the check objects to a single field, as opposed to a rule that spans several.
fn faults_a_field(problems: &[String]) -> bool {
    let marks = [": want ", ": missing", ": unknown field", ": not allowed", ": must be left out"];
    problems.iter().any(|problem| marks.iter().any(|mark| problem.contains(mark)))
}

#[test]
fn each_schema_and_the_check_agree_on_every_field() {
    let substitutes = [
        json!(null),
        json!(""),
        json!(" "),
        json!(" word"),
        json!("word"),
        json!(0),
        json!(-1),
        json!(1.5),
        json!(false),
        json!([]),
        json!(["a", "a"]),
        json!({}),
        json!("2027-03-09T14:00:00.50Z"),
        json!("2027-03-09T14:00:00.5Z"),
        json!("2027-03-09T14:00:00+01:00"),
    ];
    for fixture in Fixture::all() {
        let (validates, golden) = (validator(fixture), parsed(fixture));
        assert!(validates(&golden), "{fixture:?}");
        for pointer in pointers(&golden) {
            let beside = changed(&golden, &format!("{pointer}_too"), Some(json!(1)));
            let values = substitutes.iter().cloned().map(Some).chain([None]);
            for document in values.map(|value| changed(&golden, &pointer, value)).chain([beside]) {
                let problems = fixture.problems(&document.to_string());
                let value = document.pointer(&pointer);
                assert_eq!(
                    validates(&document),
                    !faults_a_field(&problems),
                    "{fixture:?} {pointer} = {value:?}: {problems:?}"
                );
            }
        }
    }
}

#[test]
fn a_schema_forbids_what_the_check_forbids_and_states_the_other_rules() {
    let query = crate::support::golden("envelope_query");
    assert!(!validator(query)(&changed(&parsed(query), "/payload/executable", Some(json!(null)))));
    assert!(query.schema().contains("idempotency_key must be idem- and the message_id"));
}
