//! Throughput on a list of small records, which is what large pickles are made of.

use criterion::{Criterion, Throughput};
use pickle_vm::{Pickle, instructions};

fn records(count: u32) -> Vec<u8> {
    let mut bytes = b"\x80\x04]\x94(".to_vec();
    for index in 0..count {
        bytes.extend(b"}\x94(\x8c\x02id\x94J");
        bytes.extend(index.to_le_bytes());
        bytes.extend(b"\x8c\x06tokens\x94]\x94(M\x01\x02K\x03M\x04\x05e\x8c\x04span\x94K\x01K\x02\x86\x94u");
    }
    bytes.extend(b"e.");
    bytes
}

fn main() {
    let bytes = records(50_000);
    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("records");
    group.throughput(Throughput::Bytes(bytes.len() as u64));
    group.bench_function("instructions", |bencher| bencher.iter(|| instructions(&bytes).count()));
    group.bench_function("evaluate", |bencher| bencher.iter(|| Pickle::parse(&bytes).unwrap()));
    group.finish();
    criterion.final_summary();
}
