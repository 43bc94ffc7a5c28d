//! NumPy's arrays, as NumPy and joblib pickle them.

use super::Generator;
use super::opcodes::*;

const TYPES: [(&str, usize); 14] = [
    ("f4", 4),
    ("f8", 8),
    ("f2", 2),
    ("i1", 1),
    ("i8", 8),
    ("u8", 8),
    ("b1", 1),
    ("c8", 8),
    ("M8", 8),
    ("U2", 8),
    ("S3", 3),
    ("S0", 0),
    ("V5", 5),
    ("O8", 8),
];

struct Descr {
    code: Code,
    size: usize,
    has_objects: bool,
    fields: Vec<Descr>,
}

impl Generator<'_> {
    pub(super) fn array(&mut self) -> Code {
        let (descr, shape) = (self.descr(0), self.shape());
        let count: usize = shape.iter().product();
        let (dtype, order) = (descr.code.clone(), text(self.pick(&["C", "F"])));
        match self.below(5) {
            0 | 1 => self.reconstructed(&descr, &shape),
            2 => {
                let mut arguments =
                    vec![bytes(&self.data(count * descr.size)), dtype, self.numbers(&shape), order];
                if self.one_in(2) {
                    arguments.push(self.numbers(&(0..shape.len()).rev().collect::<Vec<_>>()));
                }
                self.call("numpy._core.numeric._frombuffer", arguments)
            }
            3 => {
                let data = bytes(&self.data(descr.size));
                self.call("numpy.core.multiarray.scalar", vec![dtype, data])
            }
            _ => {
                let attributes = [
                    ("shape", self.numbers(&shape)),
                    ("order", order),
                    ("dtype", dtype),
                    ("numpy_array_alignment_bytes", int(16)),
                ];
                let inline = match descr.has_objects {
                    true => self.aside(|this| pickle(&this.reconstructed(&descr, &shape))),
                    false => [vec![1, 0], self.data(count * descr.size)].concat(),
                };
                [instance("joblib.numpy_pickle.NumpyArrayWrapper", &attributes), inline].concat()
            }
        }
    }

    fn reconstructed(&mut self, descr: &Descr, shape: &[usize]) -> Code {
        let count: usize = shape.iter().product();
        let data = match descr.has_objects {
            true => list(&(0..count).map(|_| self.item(descr)).collect::<Vec<_>>()),
            false => bytes(&self.data(count * descr.size)),
        };
        let (is_fortran, mask) = (boolean(self.one_in(2)), bytes(&self.data(count)));
        let state = vec![int(1), self.numbers(shape), descr.code.clone(), is_fortran, data, mask];
        let function = self.pick(&["numpy.core.multiarray._reconstruct", "numpy.ma.core._mareconstruct"]);
        with_state(call(function, &[]), tuple(&self.disturbed(state)))
    }

    fn item(&mut self, descr: &Descr) -> Code {
        match &descr.fields[..] {
            [] if descr.has_objects => self.value(),
            [] => self.number(1),
            fields => tuple(&fields.iter().map(|field| self.item(field)).collect::<Vec<_>>()),
        }
    }

    fn dtype(&mut self, code: &str, [subarray, names, fields, size]: [Code; 4]) -> Code {
        let state = vec![int(3), text(self.pick(&["<", ">", "|"])), subarray, names, fields, size];
        with_state(call("numpy.dtype", &[text(code)]), tuple(&self.disturbed(state)))
    }

    fn descr(&mut self, depth: usize) -> Descr {
        if depth == 2 || !self.one_in(4) {
            let (code, size) = self.pick(&TYPES);
            let (has_objects, code) = (code == "O8", self.dtype(code, [none(), none(), none(), int(-1)]));
            return Descr { code, size, has_objects, fields: Vec::new() };
        }
        let fields = self.several(3, |this| this.field(depth + 1));
        let (mut size, mut places) = (0, Vec::new());
        for (field, name) in fields.iter().zip(["a", "b", "a.b"]) {
            places.push((name, tuple(&[field.code.clone(), self.number(size)])));
            size += field.size;
        }
        let names = tuple(&places.iter().map(|(name, _)| text(name)).collect::<Vec<_>>());
        let parts = [none(), names, dict(&places), self.number(size)];
        let has_objects = fields.iter().any(|field| field.has_objects);
        Descr { code: self.dtype("V", parts), size, has_objects, fields }
    }

    fn field(&mut self, depth: usize) -> Descr {
        let base = self.descr(depth);
        if !self.one_in(4) {
            return base;
        }
        let len = self.below(4);
        let subarray = tuple(&[base.code.clone(), self.numbers(&[len])]);
        Descr { code: self.dtype("V", [subarray, none(), none(), int(-1)]), size: base.size * len, ..base }
    }
}
