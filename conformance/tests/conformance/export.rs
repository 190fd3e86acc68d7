use std::fs;
use std::path::Path;

use hivebus_conformance::{Error, Existing, Fixture, export, fixtures, vectors};

#[test]
fn an_export_passes_every_check_with_nothing_skipped() {
    let temp = tempfile::tempdir().unwrap();
    let dir = temp.path().join("new/folder");
    let exported = export(&dir, Existing::Keep).unwrap();
    assert_eq!(exported.to_string(), "47 written, 0 unchanged");

    let report = fixtures(dir.join("fixtures")).unwrap();
    assert_eq!((report.passed, report.failed, report.skipped), (27, 0, 0), "{report}");
    let report = vectors(dir.join("signing-vectors.json")).unwrap();
    assert_eq!((report.passed, report.failed, report.skipped), (38, 0, 0), "{report}");
    let schema = fs::read_to_string(dir.join("schemas/healthz.schema.json")).unwrap();
    assert_eq!(schema, Fixture::named("healthz.json").unwrap().schema());
}

#[test]
fn a_second_export_writes_only_what_is_missing() {
    let dir = tempfile::tempdir().unwrap();
    export(&dir, Existing::Keep).unwrap();
    fs::remove_file(dir.path().join("fixtures/error.json")).unwrap();
    let again = export(&dir, Existing::Keep).unwrap();
    assert_eq!(again.written, [Path::new("fixtures/error.json")]);
    assert_eq!(again.unchanged.len(), 46);
}

#[test]
fn a_file_that_differs_stops_the_whole_export_unless_it_may_be_replaced() {
    let dir = tempfile::tempdir().unwrap();
    let (edited, foreign) = (dir.path().join("signing-vectors.json"), dir.path().join("notes"));
    fs::write(&edited, "mine").unwrap();
    fs::write(&foreign, "mine too").unwrap();

    let error = export(&dir, Existing::Keep).unwrap_err();
    assert!(matches!(&error, Error::WouldReplace(paths) if *paths == [edited.as_path()]));
    assert!(error.to_string().contains("--force"), "{error}");
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 2);
    assert_eq!(fs::read_to_string(&edited).unwrap(), "mine");

    export(&dir, Existing::Replace).unwrap();
    assert!(vectors(&edited).unwrap().is_success());
    assert_eq!(fs::read_to_string(&foreign).unwrap(), "mine too");
}

#[test]
fn a_file_in_place_of_the_folder_is_an_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert!(matches!(export(&file, Existing::Replace), Err(Error::Write { .. })));
}
