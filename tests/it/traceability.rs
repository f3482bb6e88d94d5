//! `docs/requirements.md` against the tests, which name what they verify.

use std::collections::BTreeMap;
use std::fs;

use crate::support::*;

const FAMILIES: [(&str, usize); 7] =
    [("Arch", 8), ("FR", 33), ("NFR", 8), ("Norm", 6), ("Test", 4), ("US", 3), ("ADR", 10)];
const STATUSES: [&str; 4] = ["met", "adapted", "not built, as decided", "open"];
/// In two parts, or this line would be a tag.
const TAG: &str = concat!("Verifies", ": ");

fn known_ids() -> Vec<String> {
    FAMILIES
        .iter()
        .flat_map(|(family, last)| (1..=*last).map(move |number| format!("{family}-{number}")))
        .collect()
}

/// The IDs that each test names. A tag stands above a Rust test and below a Python one.
fn tagged_tests() -> BTreeMap<String, Vec<String>> {
    let mut tests = BTreeMap::<_, Vec<_>>::new();
    for (path, text) in ["src", "tests"].iter().flat_map(|top| sources_in(&project_path(top))) {
        for (place, _) in text.match_indices(TAG) {
            let (before, after) = (&text[..place], &text[place + TAG.len()..]);
            let (ids, below) = after.split_once('\n').unwrap();
            let is_python = path.extension().unwrap() == "py";
            let from_name = if is_python {
                before.rsplit_once("\ndef ").map(|parts| parts.1)
            } else {
                below.strip_prefix("#[test]\nfn ")
            };
            let (name, _) = from_name
                .and_then(|rest| rest.split_once('('))
                .unwrap_or_else(|| panic!("{}: {ids} is on no test", path.display()));
            tests
                .entry(name.to_owned())
                .or_default()
                .extend(ids.trim_end_matches('"').split(", ").map(str::to_owned));
        }
    }
    tests
}

fn between<'a>(text: &'a str, open: &'a str, close: char) -> impl Iterator<Item = &'a str> {
    text.split(open).skip(1).map(move |rest| rest.split(close).next().unwrap())
}

/// Verifies: Norm-1, Norm-2, Norm-5
#[test]
fn every_requirement_has_a_row_whose_evidence_exists() {
    let (table, tests) =
        (fs::read_to_string(project_path("docs/requirements.md")).unwrap(), tagged_tests());
    let rows = table.lines().map(|line| Vec::from_iter(line.split('|').map(str::trim)));
    let rows =
        Vec::from_iter(rows.filter(|cells| cells.len() == 6 && !["ID", "---"].contains(&cells[1])));
    assert_eq!(Vec::from_iter(rows.iter().map(|cells| cells[1])), known_ids());

    for cells in rows {
        let (id, status, evidence) = (cells[1], cells[3], cells[4]);
        assert!(STATUSES.contains(&status), "{id} has the status {status}");
        let names = Vec::from_iter(evidence.split('`').skip(1).step_by(2));
        assert!(!names.is_empty(), "{id} has no test");
        for name in names {
            let ids =
                tests.get(name).unwrap_or_else(|| panic!("{id} names {name}, which is no test"));
            assert!(
                ids.iter().any(|tagged| tagged == id),
                "{name} does not say that it verifies {id}"
            );
        }
    }
}

/// Verifies: Norm-5
#[test]
fn no_test_names_an_unknown_requirement() {
    let known = known_ids();
    for (name, ids) in tagged_tests() {
        assert!(ids.iter().all(|id| known.contains(id)), "{name} names {ids:?}");
    }
}

/// Verifies: Norm-5
#[test]
fn every_link_in_the_manual_leads_to_a_file_and_a_heading() {
    let pages = project_path("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for page in
        pages.filter(|path| path.extension().unwrap() == "md").chain([project_path("README.md")])
    {
        for link in between(&fs::read_to_string(&page).unwrap(), "](", ')') {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", page.display());
            let has_heading = || {
                let slug = |line: &str| {
                    line.trim_start_matches(['#', ' '])
                        .to_lowercase()
                        .replace(' ', "-")
                        .replace([',', '`'], "")
                };
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            assert!(anchor.is_empty() || has_heading(), "{}: {link}", page.display());
        }
    }
}
