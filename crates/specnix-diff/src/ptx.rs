//! Compares two PTX texts, kernel by kernel.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};
use specnix_gpu::{ImageKind, Kernel};

use super::bytes::{self, Form};
use super::limits::{Failure, both};
use super::names::readable_name;
use super::pairing::Pairing;
use super::report::{as_follower, fold};
use super::{Cause, Finding, marks};

/// Compares two texts that differ.
pub(super) fn compare(texts: [&[u8]; 2]) -> Result<Vec<Finding>, Failure> {
    let kernels = both(texts, |text| specnix_gpu::kernels(ImageKind::Ptx, text))?;
    let pairing = Pairing::new(kernels.each_ref().map(Vec::as_slice))
        .by(|it| &it.name)
        .by(|it| marks::steady_name(it.name.as_bytes()));
    let of = |kernel: &Kernel<'_>, mut finding: Finding| {
        finding.place.kernel = Some(kernel.name.clone());
        finding
    };

    let mut findings = Vec::new();
    let order = pairing.first_reordered();
    if let Some(first) = order {
        let finding = Finding::new(Cause::KernelOrder, "the kernels stand in another order");
        findings.push(finding.showing(first.map(|it| readable_name(&it.name))));
    }
    for (side, kernel) in pairing.alone() {
        findings.push(of(kernel, Finding::only_in(side)));
    }
    for [a, b] in pairing.pairs().filter(|[a, b]| a.code != b.code) {
        for mut finding in compare_part([a.code, b.code]) {
            // Among instructions, order is meaning, and a large number is a constant.
            if matches!(finding.cause, Cause::MemberOrder | Cause::Date) {
                finding.cause = Cause::Unknown;
            }
            findings.push(of(a, finding));
        }
    }
    let rests = [0, 1].map(|side| outside(texts[side], &kernels[side]));
    let mut rest = compare_part(rests.each_ref().map(Vec::as_slice));
    // Declarations come and go with the kernels that use them.
    if order.is_some() || !pairing.is_complete() {
        rest.retain(|it| it.cause.is_mark());
    }
    findings.extend(rest);

    if findings.is_empty() {
        findings = bytes::compare(texts, Form::Text);
    }
    let key = |it: &Finding| it.cause.is_mark().then_some(it.cause);
    Ok(fold(findings, key, as_follower))
}

/// The text that is in no kernel.
fn outside(text: &[u8], kernels: &[Kernel<'_>]) -> Vec<u8> {
    let mut rest = Vec::new();
    let mut end = 0;
    for kernel in kernels {
        let range = bytes::range_in(text, kernel.code);
        rest.extend(text.get(end..range.start).unwrap_or_default());
        end = range.end;
    }
    rest.extend(&text[end..]);
    rest
}

fn compare_part(parts: [&[u8]; 2]) -> Vec<Finding> {
    if parts[0] == parts[1] {
        return Vec::new();
    }
    let readable = parts.map(readable);
    bytes::compare(readable.each_ref().map(Vec::as_slice), Form::Text)
}

/// Spells out strings, which PTX writes as lists of numbers, and drops from each label the number
/// of its function, which changes with the functions before it.
fn readable(text: &[u8]) -> Vec<u8> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r"(?-u)(\$L__BB|\$L__tmp|\$L__func_[a-z]+|__local_depot|callseq )[0-9]+",
            r"(?-u)(\.b8 [\w$]+)\[[0-9]+\] = \{([0-9, ]+)\}",
        ]
        .map(|pattern| Regex::new(pattern).expect("the patterns are valid"))
    });
    let [label, array] = &*PATTERNS;
    let spelled = |found: &Captures<'_>| {
        let byte = |number: &[u8]| str::from_utf8(number).ok()?.trim().parse::<u8>().ok();
        let bytes: Option<Vec<_>> = found[2].split(|&it| it == b',').map(byte).collect();
        let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
        let string = bytes
            .as_deref()
            .map(|it| it.strip_suffix(&[0]).unwrap_or(it));
        match string.filter(|it| it.iter().all(is_text)) {
            Some(string) => [&found[1], b" = \"", string, b"\""].concat(),
            None => found[0].to_vec(),
        }
    };
    let unnumbered = label.replace_all(text, b"$1");
    array.replace_all(&unnumbered, spelled).into_owned()
}
