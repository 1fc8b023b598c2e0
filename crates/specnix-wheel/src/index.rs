//! The folder that wheels are delivered to, with an index that pip and uv install from (PEP 503).

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use maud::{DOCTYPE, html};
use pep508_rs::PackageName;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use specnix_base::digest::Digest;
use specnix_base::draft::{self, Draft};

const MARK: &str = r#"<meta name="generator" content="specnix">"#;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Copies a wheel into a folder, and lists it there with the others of its project.
pub fn publish(wheel: &Path, folder: &Path) -> io::Result<PathBuf> {
    if !folder.exists() {
        // Or it would be a part of the next build's sources.
        draft::write(&folder.join(".gitignore"), "*\n")?;
    }
    let copy = folder.join(wheel.file_name().unwrap_or_default());
    let mut written = Draft::new(&copy)?;
    io::copy(&mut fs_err::File::open(wheel)?, &mut written)?;
    written.finish()?;

    let mut projects = BTreeMap::<_, Vec<_>>::new();
    for entry in fs_err::read_dir(folder)? {
        let file = entry?.file_name().to_string_lossy().into_owned();
        let name = file.strip_suffix(".whl").and_then(|it| it.split_once('-'));
        if let Some(name) = name.and_then(|it| it.0.parse::<PackageName>().ok()) {
            projects.entry(name.to_string()).or_default().push(file);
        }
    }
    for (name, files) in &mut projects {
        let page = folder.join("simple").join(name).join("index.html");
        if page.exists() && !files.iter().any(|it| copy.ends_with(it)) {
            continue;
        }
        files.sort();
        let link = |file: &String| {
            let hash = Digest::of_reader(fs_err::File::open(folder.join(file))?)?;
            let href = format!("../../{}#sha256={hash}", utf8_percent_encode(file, ESCAPED));
            Ok((href, file.clone()))
        };
        write_page(&page, files.iter().map(link).collect::<io::Result<_>>()?)?;
    }
    let links = projects.into_keys().map(|name| (format!("{name}/"), name));
    write_page(&folder.join("simple/index.html"), links.collect())?;
    Ok(copy)
}

fn write_page(place: &Path, links: Vec<(String, String)>) -> io::Result<()> {
    let page = html! {
        (DOCTYPE)
        html {
            head { meta name="generator" content="specnix"; title { "Wheels" } }
            body { @for (href, text) in links { a href=(href) { (text) } br; "\n" } }
        }
    };
    draft::write_output(place, MARK, page.into_string())
}
