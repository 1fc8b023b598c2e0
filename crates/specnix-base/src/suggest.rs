//! Advice for a name that is not known.

const MOST_SHOWN: usize = 8;

/// Lists the known names, the nearest to `wrong` first.
pub fn choose_from(wrong: &str, known: impl IntoIterator<Item: AsRef<str>>) -> String {
    let wrong = wrong.to_lowercase();
    let mut names: Vec<String> = known.into_iter().map(|it| it.as_ref().to_owned()).collect();
    names.sort_by_cached_key(|name| strsim::levenshtein(&wrong, &name.to_lowercase()));
    match names.len() {
        0 => "there is none yet; add one to specnix.toml".to_owned(),
        1..=MOST_SHOWN => format!("choose from: {}", names.join(", ")),
        _ => format!("the nearest are: {}", names[..MOST_SHOWN].join(", ")),
    }
}
