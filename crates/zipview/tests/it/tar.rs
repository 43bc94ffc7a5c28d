//! Reading tars.

use proptest::prelude::*;
use proptest::sample::Index;
use tar::{Builder, EntryType, Header};
use zipview::{ErrorKind, Tar, Zip};

use crate::support::{STORED, seeded, zip_of};

fn add(builder: &mut Builder<Vec<u8>>, mut header: Header, name: &str, bytes: &[u8]) {
    header.set_size(bytes.len() as u64);
    builder.append_data(&mut header, name, bytes).unwrap();
}

fn add_link(builder: &mut Builder<Vec<u8>>, kind: EntryType, name: &str, target: &str) {
    let mut header = of_kind(kind);
    header.set_size(0);
    builder.append_link(&mut header, name, target).unwrap();
}

fn of_kind(kind: EntryType) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header
}

fn contents<'t>(tar: &'t Tar<'_>) -> Vec<(&'t str, &'t [u8])> {
    tar.members().map(|member| (member.name(), member.bytes())).collect()
}

fn skipped<'t>(tar: &'t Tar<'_>) -> Vec<(&'t str, &'t str)> {
    tar.skipped().map(|member| (member.name(), member.reason())).collect()
}

fn sample() -> Vec<u8> {
    let mut builder = Builder::new(Vec::new());
    add(&mut builder, Header::new_ustar(), "zeros", &[0; 512]);
    builder.append_pax_extensions([("path", &b"weights"[..])]).unwrap();
    add(&mut builder, Header::new_ustar(), "short", &[7; 600]);
    builder.into_inner().unwrap()
}

#[test]
fn long_names_are_read_in_all_three_dialects() {
    let long = format!("{}/{}", "folder".repeat(15), "file".repeat(15));
    let mut builder = Builder::new(Vec::new());
    add(&mut builder, Header::new_ustar(), &long, b"ustar");
    add(&mut builder, Header::new_gnu(), &long, b"gnu");
    builder.append_pax_extensions([("path", long.as_bytes())]).unwrap();
    add(&mut builder, Header::new_ustar(), "short", b"pax");
    let archive = builder.into_inner().unwrap();
    let tar = Tar::parse(&archive).unwrap();
    assert_eq!(contents(&tar), [(&*long, &b"ustar"[..]), (&long, b"gnu"), (&long, b"pax")]);
}

#[test]
fn zip_inside_a_tar_is_read_in_place() {
    let mut builder = Builder::new(Vec::new());
    add(&mut builder, of_kind(EntryType::Directory), "model", b"");
    add(&mut builder, Header::new_gnu(), "model/weights.ckpt", &zip_of(&[("a", STORED, b"hello")]));
    let archive = builder.into_inner().unwrap();
    let tar = Tar::parse(&archive).unwrap();
    let member = tar.members().next().unwrap();
    let range = Zip::parse(member.bytes()).unwrap().find("a").unwrap().open().unwrap().range();
    assert_eq!(&archive[member.range()][range], b"hello");
    assert!(skipped(&tar).is_empty());
}

#[test]
fn hard_links_resolve_and_other_links_are_reported() {
    let mut builder = Builder::new(Vec::new());
    add(&mut builder, Header::new_gnu(), "file", b"hello");
    add_link(&mut builder, EntryType::Link, "hard", "file");
    add_link(&mut builder, EntryType::Symlink, "soft", "file");
    add_link(&mut builder, EntryType::Link, "dangling", "missing");
    let archive = builder.into_inner().unwrap();
    let tar = Tar::parse(&archive).unwrap();
    assert_eq!(contents(&tar), [("file", &b"hello"[..]), ("hard", b"hello")]);
    assert_eq!(
        skipped(&tar),
        [("soft", "a symbolic link"), ("dangling", "a hard link to no regular file of the archive")]
    );
}

#[test]
fn sparse_members_are_reported_under_their_real_names() {
    let mut builder = Builder::new(Vec::new());
    let mut header = of_kind(EntryType::GNUSparse);
    let gnu = header.as_gnu_mut().unwrap();
    gnu.set_real_size(1_000_004);
    gnu.sparse[0].set_offset(1_000_000);
    gnu.sparse[0].set_length(4);
    add(&mut builder, header, "gnu", b"tail");
    builder.append_pax_extensions([("GNU.sparse.major", &b"1"[..]), ("GNU.sparse.name", b"pax")]).unwrap();
    add(&mut builder, Header::new_ustar(), "GNUSparseFile.0/pax", b"1\n0\n0\n");
    let archive = builder.into_inner().unwrap();
    let tar = Tar::parse(&archive).unwrap();
    assert!(contents(&tar).is_empty());
    assert_eq!(skipped(&tar), [("gnu", "a sparse file"), ("pax", "a sparse file")]);
}

#[test]
fn name_that_climbs_out_is_flagged() {
    let mut builder = Builder::new(Vec::new());
    builder.append_pax_extensions([("path", &b"../up"[..])]).unwrap();
    add(&mut builder, Header::new_ustar(), "up", b"");
    add(&mut builder, Header::new_ustar(), "down", b"");
    let archive = builder.into_inner().unwrap();
    let tar = Tar::parse(&archive).unwrap();
    assert_eq!(tar.members().map(|member| member.has_unsafe_name()).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn every_cut_before_the_end_marker_says_truncated() {
    let archive = sample();
    for len in 0..archive.len() - 512 {
        let error = Tar::parse(&archive[..len]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Truncated, "{len}: {error}");
    }
    assert_eq!(Tar::parse(&archive[..2600]).unwrap_err().entry(), Some("weights"));
}

#[test]
fn corrupt_header_is_located() {
    let mut archive = sample();
    archive[1024] ^= 1;
    let error = Tar::parse(&archive).unwrap_err();
    assert_eq!((error.kind(), error.offset()), (ErrorKind::Malformed, Some(1024)));
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn mutated_members_stay_in_bounds(edits in prop::collection::vec(any::<(Index, u8)>(), 1..30)) {
        let mut archive = sample();
        for (index, byte) in edits {
            *index.get_mut(&mut archive[..2560]) = byte;
        }
        // Right checksums let the edits reach the fields.
        for offset in [0, 1024, 2048] {
            let mut header = Header::from_byte_slice(&archive[offset..offset + 512]).clone();
            header.set_cksum();
            archive[offset..offset + 512].copy_from_slice(header.as_bytes());
        }
        match Tar::parse(&archive) {
            Ok(tar) => prop_assert!(tar.members().all(|member| member.bytes() == &archive[member.range()])),
            Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
        }
    }
}
