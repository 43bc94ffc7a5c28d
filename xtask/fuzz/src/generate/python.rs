//! Scalars, containers and instances, which share their parts and hold themselves.

use super::Generator;
use super::opcodes::*;

const MAX_DEPTH: usize = 5;
const NAMES: [&str; 12] = [
    "weight",
    "bias",
    "state_dict",
    "model",
    "module.w",
    "_orig_mod",
    "ema",
    "optimizer",
    "",
    ".",
    "bias#2",
    "é\n",
];
const CLASSES: [&str; 14] = [
    "app.Model",
    "__torch__.Model",
    "collections.OrderedDict",
    "collections.defaultdict",
    "collections.Counter",
    "collections.deque",
    "copyreg._reconstructor",
    "copyreg.__newobj__",
    "builtins.getattr",
    "fractions.Fraction",
    "torch.Size",
    "torch.device",
    "torch.jit._pickle.build_intlist",
    "torch._dynamo.eval_frame.OptimizedModule",
];

impl Generator<'_> {
    pub(super) fn value(&mut self) -> Code {
        if self.depth == MAX_DEPTH || self.choices.is_empty() {
            return self.scalar();
        }
        self.depth += 1;
        let value = match self.below(12) {
            0..=2 => self.tensor(),
            3 | 4 => self.array(),
            5 => self.scalar(),
            6 if self.memo_len > 0 => vec![b'h', self.below(self.memo_len) as u8],
            6 | 7 => self.mapping(),
            8 => self.sequence(),
            9 => self.module(),
            10 => self.instance(),
            _ => {
                let value = self.value();
                self.remembered(value)
            }
        };
        self.depth -= 1;
        value
    }

    pub(super) fn scalar(&mut self) -> Code {
        match self.below(9) {
            0 => none(),
            1 => boolean(self.one_in(2)),
            2 => self.number(7),
            3 => float(self.pick(&[0.5, 7.0, -0.0, f64::NAN, f64::INFINITY])),
            4 => text(self.pick(&NAMES)),
            5 => bytes(&self.data(5)),
            6 => [b"U\x03", &*self.data(3)].concat(),
            7 => [b"\x8a\x0c", &*self.data(12)].concat(),
            _ => global(self.pick(&CLASSES)),
        }
    }

    fn remembered(&mut self, mut value: Code) -> Code {
        if let Ok(index) = u8::try_from(self.memo_len) {
            value.extend([b'q', index]);
            self.memo_len += 1;
        }
        value
    }

    fn entries(&mut self) -> Code {
        let entries = self.several(4, |this| {
            let key = if this.one_in(8) { this.value() } else { text(this.pick(&NAMES)) };
            [key, this.value()].concat()
        });
        [b"(", &*entries.concat(), b"u"].concat()
    }

    /// It enters the memo while it is empty, so that its entries can refer to it.
    pub(super) fn mapping(&mut self) -> Code {
        let empty = if self.one_in(2) { call("collections.OrderedDict", &[]) } else { b"}".to_vec() };
        [self.remembered(empty), self.entries()].concat()
    }

    fn sequence(&mut self) -> Code {
        let (start, end) = match self.below(4) {
            0 => (self.remembered(b"]".to_vec()), b'e'),
            1 => (self.remembered(vec![0x8f]), 0x90),
            2 => (Vec::new(), 0x91),
            _ => (Vec::new(), b't'),
        };
        [start, vec![b'('], self.several(4, Self::value).concat(), vec![end]].concat()
    }

    fn module(&mut self) -> Code {
        let class = self.pick(&CLASSES[..2]);
        let module = self.remembered([global(class), b")\x81".to_vec()].concat());
        let state = dict(&[
            ("_parameters", self.mapping()),
            ("_buffers", self.mapping()),
            ("_non_persistent_buffers_set", [b"\x8f(", &*text("bias"), b"\x90"].concat()),
            ("_modules", self.mapping()),
        ]);
        with_state(module, state)
    }

    fn instance(&mut self) -> Code {
        let callable = if self.one_in(8) { self.value() } else { global(self.pick(&CLASSES)) };
        let made = [callable, tuple(&self.several(3, Self::value)), b"R".to_vec()].concat();
        let object = self.remembered(made);
        let changes = self.several(2, |this| match this.below(3) {
            0 => with_state(Vec::new(), this.value()),
            1 => this.entries(),
            _ => [this.value(), b"a".to_vec()].concat(),
        });
        [object, changes.concat()].concat()
    }
}
