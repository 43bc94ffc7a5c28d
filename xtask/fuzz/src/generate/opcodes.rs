//! Pieces of a pickle, each of which leaves one value on the stack.

pub(super) type Code = Vec<u8>;

pub(super) fn none() -> Code {
    b"N".to_vec()
}

pub(super) fn boolean(value: bool) -> Code {
    vec![if value { 0x88 } else { 0x89 }]
}

pub(super) fn int(value: i64) -> Code {
    [b"\x8a\x08", &value.to_le_bytes()[..]].concat()
}

pub(super) fn float(value: f64) -> Code {
    [b"G", &value.to_be_bytes()[..]].concat()
}

pub(super) fn text(value: &str) -> Code {
    [b"X", &(value.len() as u32).to_le_bytes()[..], value.as_bytes()].concat()
}

pub(super) fn bytes(value: &[u8]) -> Code {
    [b"B", &(value.len() as u32).to_le_bytes()[..], value].concat()
}

pub(super) fn tuple(items: &[Code]) -> Code {
    [b"(", &*items.concat(), b"t"].concat()
}

pub(super) fn list(items: &[Code]) -> Code {
    [b"(", &*items.concat(), b"l"].concat()
}

pub(super) fn dict(entries: &[(&str, Code)]) -> Code {
    let entries: Vec<_> = entries.iter().flat_map(|(key, value)| [text(key), value.clone()]).collect();
    [b"(", &*entries.concat(), b"d"].concat()
}

pub(super) fn global(name: &str) -> Code {
    let (module, name) = name.rsplit_once('.').expect("a global has a module");
    format!("c{module}\n{name}\n").into_bytes()
}

pub(super) fn call(function: &str, arguments: &[Code]) -> Code {
    [global(function), tuple(arguments), b"R".to_vec()].concat()
}

pub(super) fn with_state(object: Code, state: Code) -> Code {
    [object, state, b"b".to_vec()].concat()
}

pub(super) fn instance(class: &str, attributes: &[(&str, Code)]) -> Code {
    with_state([global(class), b")\x81".to_vec()].concat(), dict(attributes))
}

pub(super) fn persistent(key: Code) -> Code {
    [key, b"Q".to_vec()].concat()
}

pub(super) fn pickle(root: &[u8]) -> Vec<u8> {
    [b"\x80\x04", root, b"."].concat()
}
