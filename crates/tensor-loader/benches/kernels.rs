//! Each kernel on 16 MiB of memory that is already faulted in, on one thread, beside the plain loop.

use criterion::{Criterion, Throughput};
use tensor_loader::{DType, Tensor, Weights};

const SIDE: usize = 2048;
const BYTES: usize = SIDE * SIDE * 4;

/// The same bytes as an array of any type and order.
fn array(descr: &str, rows: usize, order: npy_format::Order) -> Tensor {
    let header =
        npy_format::Header::new(descr.parse::<npy_format::TypeStr>().unwrap(), &[rows, SIDE], order).unwrap();
    let mut file = Vec::new();
    header.write(&mut file).unwrap();
    file.extend((0..BYTES).map(|index| (index * 31 % 61) as u8));
    Weights::options().threads(1).from_bytes(file).unwrap().tensor("tensor").unwrap()
}

fn main() -> tensor_loader::Result<()> {
    use npy_format::Order::{C, Fortran};
    let floats = array("<f4", SIDE, C);
    let brains = tensor_loader::load([floats.cast(DType::BFloat16)?])?.remove(0);
    let kernels = [
        ("copy", floats.clone()),
        ("gather", floats.narrow(1, ..SIDE / 2)?),
        ("transpose 1 byte", array("|u1", 4 * SIDE, Fortran)),
        ("transpose 2 bytes", array("<f2", 2 * SIDE, Fortran)),
        ("transpose 4 bytes", array("<f4", SIDE, Fortran)),
        ("swap", array(">f4", SIDE, C)),
        ("bfloat16 to float32", brains.cast(DType::Float32)?),
        ("float16 to float32", array("<f2", SIDE, C).cast(DType::Float32)?),
        ("float32 to bfloat16", floats.cast(DType::BFloat16)?),
        ("float32 to float16", floats.cast(DType::Float16)?),
        ("int8 to float32", array("|i1", SIDE, C).cast(DType::Float32)?),
    ];

    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("kernels");
    let (source, mut out) = (floats.to_vec::<f32>()?, vec![1f32; SIDE * SIDE]);
    group.throughput(Throughput::Bytes(BYTES as u64));
    group.bench_function("plain copy", |bencher| bencher.iter(|| out.copy_from_slice(&source)));
    group.bench_function("plain transpose", |bencher| {
        bencher.iter(|| {
            out.iter_mut()
                .enumerate()
                .for_each(|(index, out)| *out = source[index % SIDE * SIDE + index / SIDE])
        });
    });
    for (name, tensor) in kernels {
        let mut out = vec![1u8; tensor.byte_len()];
        group.throughput(Throughput::Bytes(out.len() as u64));
        group.bench_function(name, |bencher| bencher.iter(|| tensor.read_into(&mut out).unwrap()));
    }
    group.finish();
    criterion.final_summary();
    Ok(())
}
