//! Writes and appends npy and npz files of every type and order into a folder, for NumPy to read back.
//!
//! ```sh
//! cargo run -p npy-format --example write_samples -- samples
//! python xtask/python/readback_numpy.py samples
//! ```

use std::error::Error;
use std::io::Write;
use std::path::{Path, PathBuf};

use npy_format::{Array, DType, Field, Header, Kind, NpzWriter, Order, Record, Result, TypeStr};

const SCALARS: [&str; 18] = [
    "b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16", "M8[ns]",
    "m8[25ms]", "U3", "S3",
];
const SHAPES: [&[usize]; 6] = [&[], &[5], &[0, 3], &[4, 1], &[12, 3], &[2, 3, 4]];

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: write_samples FOLDER")?);
    std::fs::create_dir_all(&folder)?;

    let samples = samples()?;
    for (name, header) in &samples {
        Array::new(header.clone(), &stored_bytes(header))?.save(folder.join(format!("{name}.npy")))?;
        if header.shape().len() > 1 {
            save_in_two_steps(&folder.join(format!("{name}-appended.npy")), header)?;
        }
    }

    let (first, second) = samples.split_at(samples.len() / 2);
    write_npz(NpzWriter::create(folder.join("stored.npz"))?, &samples)?;
    write_npz(NpzWriter::create(folder.join("compressed.npz"))?.compressed(true), &samples)?;
    write_npz(NpzWriter::create(folder.join("appended.npz"))?, first)?;
    write_npz(NpzWriter::append(folder.join("appended.npz"))?.compressed(true), second)?;

    // Large enough to be deflated in several blocks.
    let ramp: Vec<f32> = (0..1_500_000).map(|index| index as f32).collect();
    let mut npz = NpzWriter::create(folder.join("typed.npz"))?.compressed(true);
    npz.add("größe/ramp", &ramp, &[1500, 1000])?;
    npz.add("flags", &[true, false], &[2])?;
    npz.add("complex", &[[1.0f64, -2.0]], &[])?;
    npz.finish()?;
    Ok(())
}

/// Each is named `TYPE-SHAPE-ORDER`.
fn samples() -> Result<Vec<(String, Header)>> {
    let mut samples = Vec::new();
    for (type_name, dtype) in dtypes()? {
        for shape in SHAPES {
            let shape_name = shape.iter().map(usize::to_string).collect::<Vec<_>>().join("x");
            for (order_name, order) in [("C", Order::C), ("F", Order::Fortran)] {
                let header = Header::new(dtype.clone(), shape, order)?;
                samples.push((format!("{type_name}-{shape_name}-{order_name}"), header));
            }
        }
    }
    Ok(samples)
}

fn dtypes() -> Result<Vec<(String, DType)>> {
    let scalar = str::parse::<TypeStr>;
    let mut dtypes = Vec::new();
    // Numbered, because some file systems do not tell `M8` from `m8`.
    for (index, code) in SCALARS.into_iter().enumerate() {
        dtypes.push((format!("little{index}"), scalar(&format!("<{code}"))?.into()));
        dtypes.push((format!("big{index}"), scalar(&format!(">{code}"))?.into()));
    }
    dtypes.push(("void".to_owned(), scalar("V3")?.into()));

    let point =
        Record::new([Field::new("x", scalar("<f4")?, &[]), Field::new("y", scalar(">i2")?, &[2, 3])])?;
    let records = [
        ("nested", vec![Field::new("it's\tgrößer", scalar("u1")?, &[]), Field::new("points", point, &[2])]),
        ("padded", vec![Field::new("", scalar("V3")?, &[]), Field::new("a", scalar("<i2")?, &[])]),
        ("unicode", vec![Field::new("重み\u{200b}", scalar("<f8")?, &[])]),
    ];
    for (name, fields) in records {
        dtypes.push((name.to_owned(), Record::new(fields)?.into()));
    }
    Ok(dtypes)
}

/// A pattern that the reading side can rebuild, within the values that the type allows.
fn stored_bytes(header: &Header) -> Vec<u8> {
    let len = header.data_len().unwrap_or(0);
    match header.dtype() {
        DType::Scalar(scalar) if scalar.kind() == Kind::Bool => {
            (0..len).map(|index| u8::from(index % 3 == 0)).collect()
        }
        DType::Scalar(scalar) if scalar.kind() == Kind::Unicode => {
            let encode = if scalar.is_big_endian() { u32::to_be_bytes } else { u32::to_le_bytes };
            (0..len as u32 / 4).flat_map(|index| encode(0x4e00 + index)).collect()
        }
        _ => (0..len).map(|index| (index % 113) as u8).collect(),
    }
}

fn save_in_two_steps(path: &Path, whole: &Header) -> Result<()> {
    let axis = if whole.order() == Order::C { 0 } else { whole.shape().len() - 1 };
    let part = |len: usize| {
        let mut shape = whole.shape().to_vec();
        shape[axis] = len;
        Header::new(whole.dtype().clone(), &shape, whole.order())
    };
    let len = whole.shape()[axis];
    let (first, second) = (part(len / 2)?, part(len - len / 2)?);
    let bytes = stored_bytes(whole);
    let (first_bytes, second_bytes) = bytes.split_at(first.data_len().unwrap_or(0));
    Array::new(first, first_bytes)?.save(path)?;
    Array::new(second, second_bytes)?.append_to(path)
}

fn write_npz(mut npz: NpzWriter<impl Write>, samples: &[(String, Header)]) -> Result<()> {
    for (name, header) in samples {
        npz.start(name, header)?;
        npz.write_all(&stored_bytes(header))?;
    }
    npz.finish().map(drop)
}
