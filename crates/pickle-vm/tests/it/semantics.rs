//! Corners of the machine that Python's own pickler seldom reaches.

use pickle_vm::{ErrorKind, Kind, Pickle};

use crate::printed;

#[test]
fn list_that_contains_itself_keeps_its_identity() {
    let pickle = Pickle::parse(b"\x80\x02]q\x00h\x00a.").unwrap();
    assert_eq!(pickle.root().index(0).unwrap().id(), pickle.root().id());
    assert_eq!(pickle.root().to_string(), "[[...]]");
}

#[test]
fn change_after_memoizing_shows_through_every_path() {
    assert_eq!(printed(b"]q\x01K\x01ah\x01\x86h\x01(K\x02K\x03eK\x04a0."), "([1, 2, 3, 4], [1, 2, 3, 4])");
}

#[test]
fn memo_slots_come_in_any_order_and_can_be_overwritten() {
    assert_eq!(
        printed(b"(K\x01q\x05K\x02r\xff\xff\xff\xffK\x03q\x05K\x04\x94h\x05j\xff\xff\xff\xffh\x02t."),
        "(1, 2, 3, 4, 3, 2, 4)"
    );
}

#[test]
fn repeated_key_keeps_its_first_place_and_last_value() {
    assert_eq!(
        printed(b"(I1\nVa\nVk\nVb\nF1.0\nVc\nI01\nVd\nK\x02\x85NK\x02\x85K\x09d."),
        "{1: 'd', 'k': 'b', (2,): 9}"
    );
}

#[test]
fn pop_removes_a_mark_when_nothing_is_above_it() {
    assert_eq!(printed(b"K\x01(0(K\x02K\x0312\x86."), "(1, 1)");
}

#[test]
fn integers_are_small_whenever_they_fit() {
    let cases: [(&[u8], &str, bool); 6] = [
        (b"\x8a\x00.", "0", true),
        (b"\x8a\x01\x80.", "-128", true),
        (b"\x8a\x09\0\0\0\0\0\0\0\x80\xff.", "-9223372036854775808", true),
        (b"\x8a\x09\0\0\0\0\0\0\0\x80\0.", "9223372036854775808", false),
        (b"L-9223372036854775809L\n.", "-9223372036854775809", false),
        (b"I1\n.", "1", true),
    ];
    for (bytes, text, fits) in cases {
        let pickle = Pickle::parse(bytes).unwrap();
        assert_eq!((pickle.root().to_string().as_str(), pickle.root().as_i64().is_some()), (text, fits));
    }
}

#[test]
fn python2_strings_keep_their_bytes() {
    let pickle = Pickle::parse(b"S'a\\xff\\101\\n\\q\\\\'\n.").unwrap();
    assert!(matches!(pickle.root().kind(), Kind::Python2Str(b"a\xffA\n\\q\\")));
}

#[test]
fn surrogates_are_spelled_out() {
    for bytes in [&b"\x8c\x04a\xed\xb2\x80."[..], b"Va\\udc80\n."] {
        assert_eq!(Pickle::parse(bytes).unwrap().root().as_str(), Some("a\\udc80"));
    }
}

#[test]
fn classic_instances_are_calls() {
    assert_eq!(printed(b"(K\x01im\nC\n(cm\nD\nK\x02o}b\x86."), "(m.C(1), m.D(2) state {})");
}

#[test]
fn inline_data_is_taken_out_of_the_stream() {
    let options = Pickle::options()
        .inline_data(|object, _| Ok(object.state().and_then(|n| Some(n.as_i64()? as usize))));
    let pickle = options.parse(b"cm\nC\n)RK\x03b\xff\xfe\xfd.").unwrap();
    assert_eq!(pickle.root().as_object().unwrap().inline_data(), Some(&b"\xff\xfe\xfd"[..]));
    assert_eq!(options.parse(b"cm\nC\n)RK\x09b.").unwrap_err().kind(), &ErrorKind::Truncated);
}

#[test]
fn broken_pickle_still_shows_its_imports() {
    let (pickle, error) = Pickle::options().salvage(b"cos\ngetcwd\n)R\xff");
    assert_eq!(pickle.globals().map(|global| global.to_string()).collect::<Vec<_>>(), ["os.getcwd"]);
    assert_eq!(error.unwrap().to_string(), "pickle byte 13: 0xff is not an opcode");
}

#[test]
fn errors_give_cause_and_place() {
    let cases: [(&[u8], ErrorKind, usize); 7] = [
        (b"N", ErrorKind::Truncated, 1),
        (b"X\xff\xff\xff\xffabc.", ErrorKind::Truncated, 0),
        (b"NR.", ErrorKind::StackUnderflow, 1),
        (b"N(\x85.", ErrorKind::StackUnderflow, 2),
        (b"Nt.", ErrorKind::MissingMark, 1),
        (b"h\x09.", ErrorKind::EmptyMemoSlot(9), 0),
        (b"\x80\x06N.", ErrorKind::UnknownProtocol(6), 0),
    ];
    for (bytes, kind, offset) in cases {
        let error = Pickle::parse(bytes).unwrap_err();
        assert_eq!((error.kind(), error.offset()), (&kind, offset));
    }
}

#[test]
fn an_integer_key_is_found_as_python_finds_it() {
    let pickle = pickle_vm::Pickle::parse(b"(I1\nVold\nV2\nVtext\nF1.0\nVnew\nI-3\nVlow\nd.").unwrap();
    let found = [1, 2, -3].map(|key| pickle.root().get_int(key).and_then(|value| value.as_str()));
    assert_eq!(found, [Some("new"), None, Some("low")]);
}
