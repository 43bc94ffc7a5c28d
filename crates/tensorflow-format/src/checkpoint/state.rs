//! The text file `checkpoint`, which names the current one of a folder's checkpoints.

/// The prefix that the file `checkpoint` names. It may be an absolute path of the machine that wrote it.
pub fn current_prefix(state: &[u8]) -> Option<String> {
    let mut lines = state.split(|&byte| byte == b'\n');
    let value = lines.find_map(|line| line.trim_ascii().strip_prefix(b"model_checkpoint_path:"))?;
    let [quote @ (b'"' | b'\''), text @ ..] = value.trim_ascii() else { return None };
    let (mut text, mut path) = (text, Vec::new());
    loop {
        let byte;
        (byte, text) = match text {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, rest)
            }
            [b'\\', escaped, rest @ ..] => (*escaped, rest),
            [end, ..] if end == quote => return String::from_utf8(path).ok(),
            [plain, rest @ ..] => (*plain, rest),
            [] => return None,
        };
        path.push(byte);
    }
}
