//! The modules import one way, in the order of the table in docs/architecture.md.

use std::collections::BTreeSet;

use regex::Regex;

use crate::support::repository;

const SMALL: [&str; 5] = ["digest", "draft", "http", "suggest", "text"];

fn captures(pattern: &str, file: &str) -> Vec<String> {
    let (pattern, text) = (
        Regex::new(pattern),
        fs_err::read_to_string(repository(file)),
    );
    let (pattern, text) = (pattern.unwrap(), text.unwrap());
    pattern
        .captures_iter(&text)
        .map(|it| it[1].to_owned())
        .collect()
}

#[test]
fn a_module_imports_only_those_above_it() {
    let order = captures(r"mod (\w+);", "src/lib.rs");
    let table = captures(r"(?m)^\| `(\w+)` \|", "docs/architecture.md");
    assert_eq!(order, [SMALL.map(String::from).to_vec(), table].concat());

    let mut upwards = BTreeSet::new();
    for entry in walkdir::WalkDir::new(repository("src")).min_depth(1) {
        let path = entry.unwrap().into_path();
        let inside = path.strip_prefix(repository("src")).unwrap();
        let module = inside.iter().next().unwrap().to_str().unwrap();
        let place = order
            .iter()
            .position(|it| it == module.trim_end_matches(".rs"));
        let Some(place) = place.filter(|_| path.extension().is_some_and(|it| it == "rs")) else {
            continue;
        };
        // In `crate::{a::b, c}`, the modules are `a` and `c`.
        for paths in captures(r"\bcrate::(\w+|\{[^;]*)", path.to_str().unwrap()) {
            let starts = paths
                .split(',')
                .map(|it| it.trim_start_matches(['{', ' ', '\n']));
            let named = starts.filter_map(|it| it.split([':', '}']).next());
            let later = named.filter(|name| order[place + 1..].iter().any(|it| it == name));
            upwards.extend(later.map(|name| format!("{} imports {name}", inside.display())));
        }
    }
    assert_eq!(upwards, BTreeSet::new());
}
