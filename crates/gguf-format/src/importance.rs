//! Importance matrices, in the two forms that `llama-imatrix` writes.

use std::collections::BTreeMap;

use crate::cursor::Cursor;
use crate::{Error, Header, MAGIC, Result, TensorInfo, TensorType};

const SUMS_SUFFIX: &str = ".in_sum2";
const COUNTS_SUFFIX: &str = ".counts";

/// How much each column of each weight matters: the mean square of the activations that it was multiplied by.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ImportanceMatrix {
    entries: BTreeMap<String, Vec<f32>>,
    datasets: Vec<String>,
    chunk_count: Option<u32>,
}

impl ImportanceMatrix {
    /// Reads a whole file: GGUF, or the older `.dat`.
    ///
    /// # Errors
    ///
    /// If the file is damaged, is a model, or has a number that is negative or not finite.
    pub fn parse(file: &[u8]) -> Result<Self> {
        let matrix = if file.starts_with(&MAGIC) { Self::from_gguf(file) } else { Self::from_dat(file) }?;
        if matrix.is_empty() {
            return Err(Error::malformed("the importance matrix has no entries"));
        }
        Ok(matrix)
    }

    /// A number for each column of the tensor with this GGUF name. Stacked experts have theirs one after the
    /// other, and those of an expert that was never chosen are all 1.
    pub fn get(&self, tensor: &str) -> Option<&[f32]> {
        self.entries.get(tensor).map(Vec::as_slice)
    }

    /// The tensors' names in order, each with what [`get`](Self::get) gives.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &[f32])> {
        self.entries.iter().map(|(name, columns)| (name.as_str(), columns.as_slice()))
    }

    /// How many tensors it covers.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether it covers no tensor.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The names of the texts that it was measured on.
    pub fn datasets(&self) -> &[String] {
        &self.datasets
    }

    /// How many chunks of text it was measured on, if the file says.
    pub fn chunk_count(&self) -> Option<u32> {
        self.chunk_count
    }

    /// Each weight has two tensors: sums of squares, with a row for each expert, and the tokens in each row.
    fn from_gguf(file: &[u8]) -> Result<Self> {
        let header = Header::parse(file)?;
        let datasets = header.get("imatrix.datasets").and_then(|value| value.as_array());
        let chunk_count = header.get("imatrix.chunk_count").and_then(|value| value.as_integer());
        let mut matrix = Self {
            entries: BTreeMap::new(),
            datasets: datasets.into_iter().flatten().filter_map(|name| Some(name.as_str()?.into())).collect(),
            chunk_count: chunk_count.and_then(|count| count.try_into().ok()),
        };
        // Tensors that share their data could otherwise claim memory without bound.
        let claimed = header.tensors().iter().filter_map(|tensor| tensor.byte_len);
        if claimed.fold(0, u64::saturating_add) > file.len() as u64 {
            return Err(Error::malformed("the tensors of the importance matrix overlap"));
        }
        for tensor in header.tensors() {
            let added = matrix.add_tensor(&header, tensor, file);
            added.map_err(|error| error.within("tensor", tensor.name().as_bytes()))?;
        }
        Ok(matrix)
    }

    fn add_tensor(&mut self, header: &Header<'_>, tensor: &TensorInfo<'_>, file: &[u8]) -> Result<()> {
        let partner = |name: &str, suffix: &str| {
            let missing = || Error::malformed(format!("there is no {suffix:?} beside it"));
            header.tensor(&format!("{name}{suffix}")).ok_or_else(missing)
        };
        let floats = |tensor: &TensorInfo<'_>| {
            let data = tensor.data(file).filter(|_| tensor.tensor_type() == Some(TensorType::F32));
            let data = data.ok_or_else(|| Error::malformed("its sums and counts are not both F32"))?;
            checked(data.as_chunks().0.iter().map(|&bytes| header.byte_order().arrange(bytes)))
        };
        let name = tensor.name().to_str().unwrap_or_default();
        if let Some(name) = name.strip_suffix(COUNTS_SUFFIX) {
            return partner(name, SUMS_SUFFIX).map(drop);
        }
        let foreign =
            || Error::malformed("it holds neither sums nor counts, so this is no importance matrix");
        let name = name.strip_suffix(SUMS_SUFFIX).ok_or_else(foreign)?;
        let (mut sums, counts) = (floats(tensor)?, floats(partner(name, COUNTS_SUFFIX)?)?);
        let columns = tensor.shape().last().map_or(1, |&columns| columns as usize);
        if sums.is_empty() || sums.len() / columns != counts.len() {
            let (shape, counts) = (tensor.shape(), counts.len());
            return Err(Error::malformed(format!("sums of the shape {shape:?} have {counts} counts")));
        }
        for (row, count) in sums.chunks_mut(columns).zip(counts) {
            row.iter_mut().for_each(|sum| *sum = if count >= 1.0 { *sum / count } else { 1.0 });
        }
        self.entries.insert(name.into(), sums);
        Ok(())
    }

    /// A count of entries; for each a name, a count of calls, and means times that count; then, in all but the
    /// oldest files, a count of chunks and the name of the text.
    fn from_dat(file: &[u8]) -> Result<Self> {
        let mut cursor = Cursor::new(file, file.len() as u64);
        cursor.has_short_lengths = true;
        let mut matrix = Self::default();
        let count = cursor.length("the count of entries")?;
        cursor.check_count(count, 16, "the count of entries in the importance matrix")?;
        for _ in 0..count {
            let name = cursor.string("the name of an entry")?;
            matrix.add_entry(name, &mut cursor).map_err(|error| error.within("entry", name))?;
        }
        if cursor.position() < file.len() {
            matrix.chunk_count = Some(cursor.u32("the count of chunks")?);
            let dataset = cursor.string("the name of the text")?;
            matrix.datasets.extend((!dataset.is_empty()).then(|| String::from_utf8_lossy(dataset).into()));
        }
        if cursor.position() < file.len() {
            return Err(Error::malformed("bytes follow the importance matrix").at(cursor.position()));
        }
        Ok(matrix)
    }

    fn add_entry(&mut self, name: &[u8], cursor: &mut Cursor<'_>) -> Result<()> {
        let name = std::str::from_utf8(name).map_err(|_| Error::malformed("its name is not UTF-8"))?;
        let calls = cursor.u32("its count of calls")?.cast_signed().max(1);
        let len = cursor.length("its length")?;
        let mut means = checked(cursor.take(4 * len, "its data")?.as_chunks().0.iter().copied())?;
        means.iter_mut().for_each(|mean| *mean /= calls as f32);
        if means.is_empty() || self.entries.insert(name.into(), means).is_some() {
            return Err(Error::malformed("it is empty or repeated").at(cursor.position()));
        }
        Ok(())
    }
}

/// Little-endian floats, of which none may be negative or infinite.
fn checked(numbers: impl Iterator<Item = [u8; 4]>) -> Result<Vec<f32>> {
    let floats: Vec<_> = numbers.map(f32::from_le_bytes).collect();
    match floats.iter().position(|float| !(0.0..=f32::MAX).contains(float)) {
        Some(index) => Err(Error::malformed(format!("its number {index} is {}", floats[index]))),
        None => Ok(floats),
    }
}
