//! Parses the JSON of zarr and of Orbax, and decodes the input as a chunk and as the index of a shard.

#![no_main]

use std::io::Read;

use orbax_format::metadata::{StepMetadata, Strings, TreeMetadata};
use orbax_format::zarr::{Compression, Header, positions};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = (TreeMetadata::parse(input), StepMetadata::parse(input), Strings::parse(input));
    for compression in [Compression::Zstd, Compression::Gzip, Compression::Zlib] {
        let mut streamed = Vec::new();
        let len = compression.reader(input).take(1 << 20).read_to_end(&mut streamed).unwrap_or(1000);
        let mut whole = vec![0; len];
        assert!(compression.decode(input, &mut whole).is_err() || whole.starts_with(&streamed));
    }
    let Ok(header) = Header::parse(input) else { return };
    positions(&header.grid()).take(16).for_each(|position| drop(header.chunk_key(&position)));
    assert_eq!(header.fill_value().len(), header.element_type().size());
    let _ = header.element_type().scalar(header.fill_value());
    let len = input.len() as u64;
    if let Some(sharding) = header.sharding()
        && let Ok((index, _)) = sharding.split(len)
    {
        let chunks = sharding.parse_index(&input[index.start as usize..index.end as usize], len);
        assert!(chunks.into_iter().flatten().flatten().all(|chunk| chunk.end <= len));
    }
});
