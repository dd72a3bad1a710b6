//! Comparisons that allow additions: everything old must still be there, and equal.

use std::collections::BTreeSet;

use netdrift_tests::{Value, json};

#[track_caller]
pub fn assert_none_lost(what: &str, old: &BTreeSet<String>, new: &BTreeSet<String>) {
    assert!(!old.is_empty(), "the release has no {what}");
    let lost = old - new;
    assert!(lost.is_empty(), "{what} lost: {lost:#?}\nadded: {:#?}", new - old);
}

/// Objects may gain fields. Lists keep their length and order.
#[track_caller]
pub fn assert_values_kept(what: &str, old: &Value, new: &Value) {
    assert_none_lost(what, &values(old), &values(new));
}

/// A line such as `.links[0].mtu = 1500` for each value.
fn values(value: &Value) -> BTreeSet<String> {
    match value {
        Value::Object(object) => {
            let inner = object.iter().flat_map(|(key, v)| under(format!(".{key}"), values(v)));
            inner.chain([" is an object".to_owned()]).collect()
        }
        Value::Array(list) => {
            let inner =
                list.iter().enumerate().flat_map(|(n, v)| under(format!("[{n}]"), values(v)));
            inner.chain([format!(" has {} items", list.len())]).collect()
        }
        plain => [format!(" = {plain}")].into(),
    }
}

/// Lines such as `.links[].mtu` and `.links[].mtu: number` for each field. A null has no type.
pub fn fields(value: &Value) -> BTreeSet<String> {
    let (kind, inner) = match value {
        Value::Null => return [String::new()].into(),
        Value::Bool(_) => ("boolean", Vec::new()),
        Value::Number(_) => ("number", Vec::new()),
        Value::String(_) => ("string", Vec::new()),
        Value::Array(list) => ("list", list.iter().map(|v| ("[]".to_owned(), v)).collect()),
        Value::Object(map) => ("object", map.iter().map(|(k, v)| (format!(".{k}"), v)).collect()),
    };
    let inner = inner.into_iter().flat_map(|(step, value)| under(step, fields(value)));
    inner.chain([String::new(), format!(": {kind}")]).collect()
}

fn under(step: String, lines: BTreeSet<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(move |line| format!("{step}{line}"))
}

#[test]
fn a_comparison_allows_a_new_field_and_sees_every_loss() {
    let old = json!({"list": [{"pid": 1, "unit": null}]});
    // Each with whether it keeps the values, and whether it keeps the fields.
    for (new, kept) in [
        (json!({"list": [{"pid": 1, "unit": null, "new": 2}], "new": 3}), [true, true]),
        (json!({"list": [{"pid": 2, "unit": "cron"}]}), [false, true]),
        (json!({"list": [{"pid": 1, "unit": null}, {}]}), [false, true]),
        (json!({"list": [{"pid": "1", "unit": null}]}), [false, false]),
        (json!({"list": [{"pid": 1}]}), [false, false]),
        (json!({"list": []}), [false, false]),
    ] {
        assert_eq!(
            [values, fields].map(|lines| lines(&old).is_subset(&lines(&new))),
            kept,
            "{new}"
        );
    }
}
