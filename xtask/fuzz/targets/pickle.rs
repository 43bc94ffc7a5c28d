//! Parses, evaluates and prints a pickle.

#![no_main]

use pickle_vm::{Pickle, instructions};

/// Each printed value may cost as much as the whole pickle.
const PRINTED_VALUES: usize = 16;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parser = instructions(input);
    let parsed = parser.try_fold(0, |count, instruction| instruction.map(|_| count + 1));
    let (pickle, error) = Pickle::options().salvage(input);
    match error {
        None => {
            assert_eq!(parsed.expect("what evaluates also parses"), pickle.opcode_count());
            assert_eq!(parser.offset(), pickle.end());
            pickle.root().to_string();
        }
        Some(error) => assert!(error.offset() <= input.len(), "{error}"),
    }
    pickle.globals().for_each(|global| drop(global.to_string()));
    pickle.values().take(PRINTED_VALUES).for_each(|value| drop(value.to_string()));
    for value in pickle.values() {
        let Some(dict) = value.as_dict().or(value.as_object().map(|object| object.entries())) else {
            continue;
        };
        assert_eq!(dict.iter().len(), dict.iter().count());
        assert!(dict.iter().len() <= dict.assignments().len());
        for (key, value) in dict.iter().take(PRINTED_VALUES) {
            if let pickle_vm::Kind::Str(key) = key.kind() {
                assert_eq!(dict.get(key).map(|found| found.id()), Some(value.id()));
            }
        }
    }
});
