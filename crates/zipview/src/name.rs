//! Rules for names that zip and tar share.

/// Whether `name`, joined to a folder, could lead outside that folder on some system.
pub(crate) fn is_unsafe(name: &str) -> bool {
    let is_rooted = matches!(name.as_bytes(), [b'/' | b'\\', ..] | [b'a'..=b'z' | b'A'..=b'Z', b':', ..]);
    is_rooted || (name.contains("..") && name.split(['/', '\\']).any(|part| part == ".."))
}
