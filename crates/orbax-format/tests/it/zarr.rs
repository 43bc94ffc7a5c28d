use orbax_format::ErrorKind;
use orbax_format::metadata::{LeafKind, StepMetadata, TreeMetadata};
use orbax_format::zarr::{Compression, Header, positions};
use proptest::prelude::*;

use crate::{fixture, mutate, mutations, read, seeded};

#[test]
fn keys_of_chunks_are_the_files_that_orbax_wrote() {
    for (array, header) in
        [("plain-zarr2/grid", ".zarray"), ("plain-zarr2/step", ".zarray"), ("plain-zarr3/rate", "zarr.json")]
    {
        let header = Header::parse(&read(&format!("{array}/{header}"))).unwrap();
        let keys: Vec<_> = positions(&header.grid()).map(|position| header.chunk_key(&position)).collect();
        assert!(keys.iter().all(|key| fixture(array).join(key).is_file()), "{keys:?}");
        assert_eq!(keys.len() + 1, fixture(array).read_dir().unwrap().count());
    }
}

#[test]
fn chunk_decodes_only_to_its_own_size() {
    let stored = read("plain-zarr2/step/0");
    let mut step = [0; 8];
    Compression::Zstd.decode(&stored, &mut step).unwrap();
    assert_eq!(i64::from_le_bytes(step), 3);
    for len in [7, 9] {
        assert_eq!(
            Compression::Zstd.decode(&stored, &mut vec![0; len]).unwrap_err().kind(),
            ErrorKind::Malformed
        );
    }
}

#[test]
fn index_of_a_shard_gives_its_chunks_and_is_checked() {
    let header = Header::parse(&read("edges-zarr3/w/zarr.json")).unwrap();
    assert_eq!((header.fill_value(), header.is_big_endian()), (&1.5f32.to_le_bytes()[..], true));
    let (sharding, shard) = (header.sharding().unwrap(), read("edges-zarr3/w/c/2/0"));
    let len = shard.len() as u64;
    let mut index = shard[sharding.split(len).unwrap().0.start as usize..].to_vec();
    let present: Vec<_> = sharding.parse_index(&index, len).unwrap().iter().map(Option::is_some).collect();
    assert_eq!(present, [true, true, false, false]);
    index[0] ^= 1;
    assert!(sharding.parse_index(&index, len).unwrap_err().to_string().contains("checksum"));
}

#[test]
fn what_is_not_read_is_refused_by_name() {
    let text = String::from_utf8(read("plain-zarr2/columns/.zarray")).unwrap();
    for (old, new, word) in [("zstd", "blosc", "blosc"), ("\"C\"", "\"F\"", "order"), ("<f4", "<U4", "U4")] {
        let error = Header::parse(text.replace(old, new).as_bytes()).unwrap_err();
        assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains(word), "{error}");
    }
}

#[test]
fn metadata_names_the_leaves_and_the_items() {
    let tree = TreeMetadata::parse(&read("plain-zarr3/_METADATA")).unwrap();
    let leaves: Vec<_> = tree.leaves.iter().map(|leaf| (leaf.name(), leaf.kind.clone())).collect();
    let expected = [("a/b", LeafKind::Array), ("nibbles", LeafKind::Array), ("rate", LeafKind::Number)];
    assert_eq!(leaves, expected.map(|(name, kind)| (name.to_owned(), kind)));
    assert_eq!(StepMetadata::parse(&read("manager/9/_CHECKPOINT_METADATA")).unwrap().tree_items, ["state"]);
}

#[test]
fn metrics_that_diverged_are_no_damage() {
    let text = br#"{"metrics": [NaN, -Infinity], "item_handlers": {"\"NaN": "StandardCheckpointHandler"}}"#;
    assert_eq!(StepMetadata::parse(text).unwrap().tree_items, ["\"NaN"]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn mutated_header_is_refused_or_consistent(mut changes in mutations(), is_v3: bool) {
        let mut text = read(if is_v3 { "edges-zarr3/w/zarr.json" } else { "edges-zarr2/w/.zarray" });
        // Any other byte would nearly always end at the JSON parser.
        changes.iter_mut().for_each(|(_, byte)| *byte = b"0123456789,-"[usize::from(*byte) % 12]);
        mutate(&mut text, &changes[..1]);
        if let Ok(header) = Header::parse(&text) {
            prop_assert_eq!(header.grid().len(), header.shape().len());
            prop_assert_eq!(header.fill_value().len(), header.element_type().size());
        }
    }
}
