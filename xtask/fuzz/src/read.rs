//! Reads a file in every way, and checks that the ways agree.

use tensor_loader::{DType, Limit, Tensor, Weights, load};

/// Small, so that explosions end quickly.
const LIMITS: [(Limit, u64); 5] = [
    (Limit::Values, 100_000),
    (Limit::Steps, 20_000),
    (Limit::NameBytes, 1 << 20),
    (Limit::HeaderBytes, 1 << 16),
    (Limit::Expansion, 1 << 18),
];
const MOST_TENSORS: usize = 32;

/// Any error is fine. A panic is a finding.
pub fn open_and_read(file: Vec<u8>) {
    let salt = file.len();
    let options = Weights::options().threads(1).verify_checksums(salt.is_multiple_of(8));
    // Mostly off, since a checksum would keep the mutations of a pickle from its parser.
    let options = options.verify_reads(salt.is_multiple_of(4));
    let options = LIMITS.into_iter().fold(options, |options, (limit, value)| options.limit(limit, value));
    let Ok(weights) = options.from_bytes(file) else { return };

    let tensors: Vec<_> = weights.tensors().take(MOST_TENSORS).collect();
    for (index, tensor) in tensors.iter().enumerate() {
        assert_eq!(weights.tensor(tensor.name()).unwrap().view_id(), tensor.view_id());
        let cast = tensor.cast(DType::ALL[(salt + index) % DType::ALL.len()]);
        let dequantized = tensor.is_quantized().then(|| tensor.dequantized().ok()).flatten();
        for view in [tensor.clone()].into_iter().chain(cast).chain(dequantized).chain(tensor.parts()) {
            read(&view, salt + index);
        }
    }
    for (loaded, tensor) in load(&tensors).into_iter().flatten().zip(&tensors) {
        if let Ok(bytes) = tensor.bytes() {
            assert_eq!(loaded.bytes().unwrap(), bytes);
        }
    }

    let first_key = tensors.first().and_then(|tensor| tensor.path().next());
    for part in first_key.map(|key| weights.subtree(key)).into_iter().chain([weights.state_dict()]).flatten()
    {
        assert!(part.len() <= weights.len());
    }
    let _ = weights.tensor("a name to suggest others for");
    weights.metadata().iter().for_each(|(_, value)| drop(value.to_string()));
    for (_, file) in weights.files().iter() {
        if let Ok(bytes) = file.read() {
            assert_eq!(bytes.len() as u64, file.size());
        }
    }
}

/// `salt` varies the part that is narrowed to.
fn read(tensor: &Tensor, salt: usize) {
    let _ = (tensor.location(), tensor.prefetch(), tensor.is_contiguous(), tensor.values::<bool>());
    let whole = tensor.bytes();
    if let Ok(whole) = &whole {
        assert_eq!(whole.len(), tensor.byte_len());
        let mut streamed = Vec::new();
        if tensor.write_to(&mut streamed).is_ok() {
            assert_eq!(streamed, **whole);
        }
        if let Ok(Some(stored)) = tensor.stored()
            && tensor.is_contiguous()
            && !(stored.is_big_endian() || stored.is_conjugated() || stored.is_negated())
        {
            assert_eq!(stored.bytes(), &**whole);
        }
    }

    let Some(axis) = salt.checked_rem(tensor.shape().len()) else { return };
    let len = tensor.shape()[axis];
    let range = len / 2..len.min(len / 2 + 1 + salt % 3);
    let part = tensor.narrow(axis, range.clone()).expect("the range is within the axis");
    if let (Ok(part), Ok(whole)) = (part.bytes(), whole)
        && !whole.is_empty()
    {
        let step = tensor.shape()[axis + 1..].iter().product::<usize>() * tensor.dtype().size();
        let rows = whole.chunks(len * step).flat_map(|row| &row[range.start * step..range.end * step]);
        assert!(rows.eq(&*part), "{tensor:?} narrowed to {range:?} of axis {axis}");
    }
}
