//! Well-formed files from a fuzzer's choices. They are mostly plausible, so that they pass the first checks,
//! and here and there have an extreme number or a value of the wrong kind.

mod containers;
mod numpy;
mod opcodes;
mod python;
mod torch;

use arbitrary::Unstructured;

use self::opcodes::{Code, int, tuple};

const EXTREMES: [i64; 10] = [0, 1, -1, 255, 1 << 16, 1 << 31, 1 << 32, 1 << 61, i64::MAX, i64::MIN];

/// The file that `choices` describe.
pub fn generate(choices: &[u8]) -> Vec<u8> {
    Generator { choices: Unstructured::new(choices), depth: 0, memo_len: 0, storages: Vec::new() }.file()
}

/// Once the choices run out, each takes its first and plainest alternative.
struct Generator<'c> {
    choices: Unstructured<'c>,
    depth: usize,
    memo_len: usize,
    /// The number of elements and the bytes of each storage, whose key is its position.
    storages: Vec<(usize, Vec<u8>)>,
}

impl Generator<'_> {
    fn below(&mut self, count: usize) -> usize {
        self.choices.choose_index(count).unwrap_or(0)
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    fn several<T>(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.below(most + 1)).map(|_| make(self)).collect()
    }

    /// Nearly always `plausible`.
    fn number(&mut self, plausible: usize) -> Code {
        int(match self.below(128) {
            125 => plausible as i64 + 1,
            126 | 127 => self.pick(&EXTREMES),
            _ => plausible as i64,
        })
    }

    fn numbers(&mut self, plausible: &[usize]) -> Code {
        tuple(&plausible.iter().map(|&number| self.number(number)).collect::<Vec<_>>())
    }

    /// Now and then one of `items` is missing, or is any other value.
    fn disturbed(&mut self, mut items: Vec<Code>) -> Vec<Code> {
        if self.one_in(32) {
            let position = self.below(items.len());
            items[position] = if self.one_in(4) { Vec::new() } else { self.value() };
        }
        items
    }

    fn call(&mut self, function: &str, arguments: Vec<Code>) -> Code {
        opcodes::call(function, &self.disturbed(arguments))
    }

    fn shape(&mut self) -> Vec<usize> {
        self.several(3, |this| this.pick(&[2, 3, 1, 4, 2, 3, 0, 9]))
    }

    /// A pattern that costs two choices, however long it is.
    fn data(&mut self, len: usize) -> Vec<u8> {
        let (first, step) = (self.below(256), self.below(256));
        (0..len).map(|index| (first + index * step) as u8).collect()
    }
}
