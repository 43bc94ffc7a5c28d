//! Input that is built, cut or mutated to do harm.

use pickle_vm::{ErrorKind, Pickle, instructions};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{fixture, printed};

#[test]
fn deep_nesting_needs_no_stack() {
    let bytes = [&b"N"[..], &[0x85; 200_000], b"."].concat();
    let small_stack = std::thread::Builder::new().stack_size(256 << 10);
    let print = move || printed(&bytes);
    let text = if cfg!(target_family = "wasm") {
        print()
    } else {
        small_stack.spawn(print).unwrap().join().unwrap()
    };
    assert!(text.contains("(...)") && text.len() < 200);
}

#[test]
fn doubling_tuples_print_briefly_also_as_keys() {
    let doubled = b"2\x86".repeat(64);
    assert!(printed(&[b"(N", &*doubled, b"NN", &doubled, b"Nd."].concat()).len() < 200_000);
}

#[test]
fn long_key_that_repeats_is_one_entry() {
    let key = [b"X\x00\x00\x10\x00", &vec![b'k'; 1 << 20][..]].concat();
    let bytes = [b"(", &*key, b"N", &key, b"q\x00N", &b"h\x00K\x01".repeat(100_000), b"d."].concat();
    let pickle = Pickle::parse(&bytes).unwrap();
    let values: Vec<_> = pickle.root().as_dict().unwrap().iter().map(|(_, value)| value.as_i64()).collect();
    assert_eq!(values, [Some(1)]);
}

#[test]
fn memo_cannot_multiply_bytes() {
    let call = [b"c_codecs\nencode\nq\x00V", &[b'x'; 1000][..], b"\nVlatin1\n\x86q\x01"].concat();
    let error = Pickle::parse(&[&*call, &b"h\x00h\x01R".repeat(50), b"."].concat()).unwrap_err();
    assert!(error.to_string().contains("expand"), "{error}");
}

#[test]
fn opcode_limit_is_exact() {
    assert_eq!(Pickle::options().max_opcodes(3).parse(b"N\x85.").unwrap().opcode_count(), 3);
    assert_eq!(
        Pickle::options().max_opcodes(2).parse(b"N\x85.").unwrap_err().kind(),
        &ErrorKind::TooManyOpcodes(2)
    );
}

#[test]
fn every_cut_is_reported_as_one() {
    for protocol in 0..=5 {
        let bytes = fixture(&format!("objects-{protocol}.pkl"));
        for len in 0..bytes.len() {
            assert_eq!(Pickle::parse(&bytes[..len]).unwrap_err().kind(), &ErrorKind::Truncated);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(1000) })]

    #[test]
    fn evaluator_and_parser_agree_on_mutated_pickles(protocol in 0..=5, at: prop::sample::Index, byte: u8) {
        let mut bytes = fixture(&format!("values-{protocol}.pkl"));
        *at.get_mut(&mut bytes) = byte;
        match Pickle::parse(&bytes) {
            Ok(pickle) => {
                prop_assert_eq!(instructions(&bytes).map(Result::unwrap).count(), pickle.opcode_count());
                prop_assert!(!pickle.root().to_string().contains(char::is_control));
            }
            Err(error) => prop_assert!(error.offset() <= bytes.len()),
        }
    }
}

#[test]
fn long_text_counts_toward_the_opcode_limit() {
    let pickle = [b"V", &*vec![0xff; 2 << 20], b"\n."].concat();
    let parse = |limit| pickle_vm::Pickle::options().max_opcodes(limit).parse(&pickle);
    assert_eq!(parse(10).unwrap_err().kind(), &pickle_vm::ErrorKind::TooManyOpcodes(10));
    assert_eq!(parse(1 << 20).unwrap().cost(), 1 << 18);
    let decimal = [b"L", &*vec![b'9'; 4000], b"\n."].concat();
    assert_eq!(Pickle::parse(&decimal).unwrap().cost(), 2500);
}
