//! The classes of settings that a `Trainer` of transformers pickles into `training_args.bin`.
//!
//! Their constructors read files, set environment variables and join process groups, so they are harmless only
//! where a pickle cannot call them. None has a `__new__`, `__setstate__` or `__del__` of its own, so making a
//! blank instance and filling in its attributes runs none of their code.

use foldhash::HashSet;
use pickle_vm::{Argument, Opcode, Pickle};

const CLASSES: &[(&str, &str)] = &[
    ("accelerate.state", "PartialState"),
    ("accelerate.utils.dataclasses", "DeepSpeedPlugin"),
    ("accelerate.utils.deepspeed", "HfDeepSpeedConfig"),
    ("transformers.generation.configuration_utils", "GenerationConfig"),
    ("transformers.integrations.deepspeed", "HfTrainerDeepSpeedConfig"),
    ("transformers.trainer_pt_utils", "AcceleratorConfig"),
    ("transformers.training_args", "TrainingArguments"),
    ("transformers.training_args_seq2seq", "Seq2SeqTrainingArguments"),
];

pub(super) fn is_class(module: &str, name: &str) -> bool {
    CLASSES.contains(&(module, name))
}

/// Whether each such class is used only as `torch.save` uses it: pushed, perhaps remembered, and given straight
/// to `NEWOBJ` without arguments. This reads the opcodes, since the values do not tell `NEWOBJ` from a call.
pub(super) fn are_never_called(pickle: &Pickle<'_>, bytes: &[u8]) -> bool {
    enum Top {
        Other,
        Class,
        ClassAndNoArguments,
    }
    // Raw data between the opcodes would be misread below.
    if pickle.values().any(|value| value.as_object().is_some_and(|object| object.inline_data().is_some())) {
        return false;
    }
    let names_class = |module: &[u8], name: &[u8]| {
        CLASSES.iter().any(|class| (class.0.as_bytes(), class.1.as_bytes()) == (module, name))
    };
    let (mut top, mut slots) = (Top::Other, HashSet::default());
    for instruction in pickle_vm::instructions(bytes) {
        let Ok(instruction) = instruction else { return false };
        top = match (top, instruction.opcode(), instruction.argument()) {
            (Top::Other, Opcode::GLOBAL, Argument::Lines(module, name)) if names_class(module, name) => {
                Top::Class
            }
            (Top::Other, Opcode::BINGET | Opcode::LONG_BINGET, Argument::Int(slot))
                if slots.contains(&slot) =>
            {
                Top::Class
            }
            // The other ways to get a class, which `torch.save` does not use by default.
            (_, Opcode::STACK_GLOBAL | Opcode::INST | Opcode::GET, _) => return false,
            (Top::Other, ..) => Top::Other,
            (Top::Class, Opcode::BINPUT | Opcode::LONG_BINPUT, Argument::Int(slot)) => {
                slots.insert(slot);
                Top::Class
            }
            (Top::Class, Opcode::EMPTY_TUPLE, _) => Top::ClassAndNoArguments,
            (Top::ClassAndNoArguments, Opcode::NEWOBJ, _) => Top::Other,
            _ => return false,
        };
    }
    true
}
