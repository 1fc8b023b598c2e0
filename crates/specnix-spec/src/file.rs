//! The text of a spec or a macro file, and places in it.

use std::ops::Range;
use std::sync::Arc;

use super::{ErrorKind, limits};

/// A named text. Cloning it is cheap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SpecFile {
    name: Arc<str>,
    text: Arc<str>,
    too_large: bool,
    is_utf8: bool,
}

impl SpecFile {
    /// Takes a file's bytes as UTF-8, less a byte-order mark and the CR of each CRLF.
    ///
    /// Other bytes become U+FFFD, since rpm allows them in comments.
    pub fn new(name: impl AsRef<str>, bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        let too_large = bytes.len() > limits::FILE_BYTES;
        let bytes = if too_large { &[] } else { bytes };
        Self {
            name: name.as_ref().into(),
            text: specnix_base::text::decode(bytes).into(),
            too_large,
            is_utf8: str::from_utf8(bytes).is_ok(),
        }
    }

    /// The name that messages use.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn text(&self) -> &Arc<str> {
        &self.text
    }

    pub(super) fn is_utf8(&self) -> bool {
        self.is_utf8
    }

    /// Refuses what cannot be read line by line.
    pub(super) fn check(&self) -> Result<(), ErrorKind> {
        let file = || self.name.to_string();
        if self.too_large {
            Err(ErrorKind::FileTooLarge { file: file() })
        } else if self.text.contains('\0') {
            Err(ErrorKind::NotText { file: file() })
        } else if self.text.contains('\r') && !self.text.trim_end().contains('\n') {
            Err(ErrorKind::CarriageReturns { file: file() })
        } else {
            Ok(())
        }
    }
}

/// Whole lines of a file that are expanded as one.
#[derive(Debug, Clone)]
pub(super) struct Place {
    pub file: SpecFile,
    pub bytes: Range<usize>,
    /// The first of the lines, counted from 1.
    pub line: usize,
}

impl Place {
    pub(super) fn text(&self) -> &str {
        &self.file.text[self.bytes.clone()]
    }

    /// Narrows to the first `needle`, or else to the first line.
    pub(super) fn narrowed(&self, needle: Option<&str>) -> Self {
        let text = self.text();
        let (start, length) = needle
            .and_then(|needle| Some((text.find(needle)?, needle.len())))
            .unwrap_or_else(|| (0, text.lines().next().map_or(0, str::len)));
        let first = self.bytes.start + start;
        Self {
            file: self.file.clone(),
            bytes: first..first + length,
            line: self.line + text[..start].matches('\n').count(),
        }
    }
}
