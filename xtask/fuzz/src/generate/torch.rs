//! The calls that rebuild PyTorch's tensors.

use tensor_loader::DType;

use super::Generator;
use super::opcodes::*;

/// The word in `torch.FloatStorage`, and the bytes of an element.
pub(super) type Class = (&'static str, usize);

pub(super) const FLOAT: Class = ("Float", 4);
const LONG: Class = ("Long", 8);
const CLASSES: [Class; 11] = [
    FLOAT,
    LONG,
    ("Half", 2),
    ("BFloat16", 2),
    ("Double", 8),
    ("Int", 4),
    ("Char", 1),
    ("Byte", 1),
    ("Bool", 1),
    ("ComplexFloat", 8),
    ("ComplexDouble", 16),
];
const QUANTIZED: [Class; 5] = [("QInt8", 1), ("QUInt8", 1), ("QInt32", 4), ("QUInt4x2", 1), ("QUInt2x4", 1)];

fn row_major(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

fn dtype_global(dtype: DType) -> Code {
    global(&format!("torch.{dtype}"))
}

impl Generator<'_> {
    pub(super) fn tensor(&mut self) -> Code {
        let (class, shape) = (self.pick(&CLASSES), self.shape());
        let (function, arguments) = match self.below(14) {
            0 | 1 => return self.strided(class, &shape),
            2 => return self.quantized(&shape),
            3 => ("_rebuild_sparse_tensor", self.coordinates(class, &shape)),
            4 => ("_rebuild_sparse_tensor", self.compressed(class)),
            5 => {
                let dtype = self.pick(DType::ALL);
                let mut arguments = self.view(("Byte", 1), dtype.size(), &shape);
                arguments.extend([boolean(false), dict(&[]), dtype_global(dtype), self.bits()]);
                ("_rebuild_tensor_v3", arguments)
            }
            6 => ("_rebuild_parameter_with_state", vec![self.value(), none(), dict(&[]), self.mapping()]),
            7 => ("_rebuild_parameter", vec![self.strided(class, &shape), none(), self.mapping()]),
            8 => {
                let dtype = dtype_global(self.pick(DType::ALL));
                ("_rebuild_meta_tensor_no_storage", vec![dtype, self.numbers(&shape)])
            }
            9 => {
                let data = if self.one_in(2) { self.array() } else { self.strided(class, &shape) };
                ("_rebuild_device_tensor_from_numpy", vec![data, dtype_global(self.pick(DType::ALL))])
            }
            10 => return self.subclass(class, &shape),
            11 => return with_state(call("torch.FloatTensor", &[]), tuple(&self.view(FLOAT, 4, &shape))),
            12 => return self.new_storage(class, 4),
            _ => return self.pickled_with_its_storage(),
        };
        self.call(&format!("torch._utils.{function}"), arguments)
    }

    fn reference(&mut self, (word, _): Class, key: usize) -> Code {
        let class = global(&format!("torch.{word}Storage"));
        let count = self.number(self.storages[key].0);
        let window =
            if self.one_in(32) { tuple(&[text("view"), self.number(0), self.number(1)]) } else { none() };
        persistent(tuple(&[text("storage"), class, text(&key.to_string()), text("cpu"), count, window]))
    }

    fn storage_with(&mut self, class: Class, data: Vec<u8>) -> Code {
        self.storages.push((data.len() / class.1, data));
        self.reference(class, self.storages.len() - 1)
    }

    fn new_storage(&mut self, class: Class, count: usize) -> Code {
        if !self.storages.is_empty() && self.one_in(32) {
            let key = self.below(self.storages.len());
            return self.reference(class, key);
        }
        let data = self.data(count * class.1);
        self.storage_with(class, data)
    }

    /// Storage, offset, shape and strides. An element of the view takes `width` of the storage's.
    fn view(&mut self, class: Class, width: usize, shape: &[usize]) -> Vec<Code> {
        let strides: Vec<_> = match self.below(4) {
            0 | 1 => row_major(shape),
            2 => (0..shape.len()).map(|axis| shape[..axis].iter().product()).collect(),
            _ => shape.iter().map(|_| self.below(4)).collect(),
        };
        let offset = self.below(3);
        let span: usize = shape.iter().zip(&strides).map(|(len, step)| len.saturating_sub(1) * step).sum();
        let storage = self.new_storage(class, (offset + span + 1) * width);
        vec![storage, self.number(offset), self.numbers(shape), self.numbers(&strides)]
    }

    fn bits(&mut self) -> Code {
        dict(&[("conj", boolean(self.one_in(8))), ("neg", boolean(self.one_in(8)))])
    }

    pub(super) fn strided(&mut self, class: Class, shape: &[usize]) -> Code {
        let mut arguments = self.view(class, 1, shape);
        arguments.extend([boolean(false), dict(&[]), self.bits()]);
        self.call("torch._utils._rebuild_tensor_v2", arguments)
    }

    fn indices(&mut self, shape: &[usize], mut values: Vec<i64>) -> Code {
        if !values.is_empty() && self.one_in(16) {
            let position = self.below(values.len());
            values[position] = self.pick(&super::EXTREMES);
        }
        let storage = self.storage_with(LONG, values.into_iter().flat_map(i64::to_le_bytes).collect());
        let arguments = vec![storage, int(0), self.numbers(shape), self.numbers(&row_major(shape))];
        self.call("torch._utils._rebuild_tensor", arguments)
    }

    fn quantized(&mut self, shape: &[usize]) -> Code {
        let class = self.pick(&QUANTIZED);
        let mut arguments = self.view(class, 1, shape);
        let axis = self.below(shape.len() + 1);
        let quantizer = match shape.get(axis) {
            None => vec![global("torch.per_tensor_affine"), float(0.1), self.number(3)],
            Some(&channels) => {
                let [scale, zero] = [FLOAT, LONG].map(|usual| match self.below(4) {
                    0 | 1 => self.strided(usual, &[channels]),
                    2 => list(&vec![float(0.5); channels]),
                    _ => {
                        let class = self.pick(&CLASSES);
                        self.strided(class, &[channels])
                    }
                });
                vec![global("torch.per_channel_affine"), scale, zero, self.number(axis)]
            }
        };
        arguments.push(tuple(&self.disturbed(quantizer)));
        self.call("torch._utils._rebuild_qtensor", arguments)
    }

    fn coordinates(&mut self, class: Class, shape: &[usize]) -> Vec<Code> {
        let (indexed, dense) = shape.split_at(self.below(shape.len() + 1));
        let entries = self.below(5);
        let lens = indexed.iter().flat_map(|&len| std::iter::repeat_n(len, entries));
        let indices = lens.map(|len| self.below(len) as i64).collect();
        let parts = vec![
            self.indices(&[indexed.len(), entries], indices),
            self.strided(class, &[&[entries], dense].concat()),
            self.numbers(shape),
        ];
        vec![
            call("torch.serialization._get_layout", &[text("torch.sparse_coo")]),
            tuple(&self.disturbed(parts)),
        ]
    }

    fn compressed(&mut self, class: Class) -> Vec<Code> {
        let layout = self.pick(&["csr", "csc", "bsr", "bsc"]);
        let [batch, dense] = [(); 2].map(|()| self.several(1, |this| this.pick(&[2, 1, 0])));
        let [rows, columns, height, width, entries] = [(); 5].map(|()| self.pick(&[2, 1, 3, 2, 4, 0]));
        let block = if layout.starts_with('b') { vec![height, width] } else { Vec::new() };
        let matrix = if block.is_empty() { [rows, columns] } else { [rows * height, columns * width] };
        let (lines, across) = if layout.ends_with('r') { (rows, columns) } else { (columns, rows) };
        let batches: usize = batch.iter().product();
        let fences: Vec<_> = (0..=lines).map(|line| (line * entries / lines.max(1)) as i64).collect();
        let indices = (0..batches * entries).map(|_| self.below(across) as i64).collect();
        let parts = vec![
            self.indices(&[&*batch, &[lines + 1]].concat(), fences.repeat(batches)),
            self.indices(&[&*batch, &[entries]].concat(), indices),
            self.strided(class, &[&*batch, &[entries], &block, &dense].concat()),
            self.numbers(&[&*batch, &matrix, &dense].concat()),
        ];
        vec![global(&format!("torch.sparse_{layout}")), tuple(&self.disturbed(parts))]
    }

    fn subclass(&mut self, class: Class, shape: &[usize]) -> Code {
        let function =
            self.pick(&["torch._utils._rebuild_tensor_v2", "torch._utils._rebuild_wrapper_subclass"]);
        let inner = tuple(&self.view(class, 1, shape));
        let arguments = vec![global(function), global("app.Subclass"), inner, self.mapping()];
        self.call("torch._tensor._rebuild_from_type_v2", arguments)
    }

    /// As `pickle.dump` writes a tensor.
    fn pickled_with_its_storage(&mut self) -> Code {
        let checkpoint = self.aside(|this| {
            let storage = this.new_storage(FLOAT, 6);
            this.legacy_checkpoint(&storage)
        });
        let storage = call("torch.storage._load_from_bytes", &[bytes(&checkpoint)]);
        let arguments = vec![storage, self.number(0), self.numbers(&[2, 3]), self.numbers(&[3, 1])];
        self.call("torch._utils._rebuild_tensor", arguments)
    }
}
