//! Turns a file's bytes into text, whichever editor saved it.

/// UTF-8 without its byte-order mark, and with LF for CRLF. Other bytes become U+FFFD.
pub fn decode(bytes: impl AsRef<[u8]>) -> String {
    let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(bytes.as_ref());
    text.replace("\r\n", "\n")
}
