use fs_err as fs;

fn snapshot(files: &[(&str, &str)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    for (name, source) in files {
        fs::write(folder.path().join(name), source).unwrap();
    }
    super::snapshot(&folder.path().join("lib.rs")).unwrap()
}

#[test]
fn lists_what_users_can_name_and_nothing_else() {
    let source = r#"
        pub use half::f16;
        /// Documented.
        #[derive(Debug)]
        pub struct Reader { pub length: u64, position: u64 }
        struct Cursor;
        impl Reader {
            #[inline]
            pub fn skip(mut self, mut count: u64) -> crate::Reader { self }
            pub(crate) fn rewind(&mut self) {}
        }
        impl From<Cursor> for Reader { fn from(_: Cursor) -> Self { loop {} } }
        impl Iterator for Reader { type Item = u8; fn next(&mut self) -> Option<u8> { None } }
        #[cfg(feature = "write")]
        pub mod write { #[non_exhaustive] pub enum Mode { Stored } }
        #[cfg(test)]
        mod tests { pub fn helper() {} }
        macro_rules! unit { ($(#[$doc:meta])* $name:ident) => { pub struct $name; } }
        unit!(/** Generated. */ Marker);
    "#;
    let expected = r#"// Paths

Reader
f16 = half::f16
write  #[cfg(feature="write")]
write::Mode  #[cfg(feature="write")]

// Items

unit!(Marker);
#[cfg(feature = "write")]
#[non_exhaustive]
pub enum Mode {
    Stored,
}
#[derive(Debug)]
#[has_private_fields]
pub struct Reader {
    pub length: u64,
}
impl Reader {
    pub fn skip(self, count: u64) -> Reader;
}
impl Iterator for Reader {
    type Item = u8;
}
"#;
    assert_eq!(snapshot(&[("lib.rs", source)]), expected);
}

#[test]
fn moving_items_between_private_files_changes_nothing() {
    let together = [("lib.rs", "pub struct A; impl A { pub fn x() {} pub fn y() {} } pub fn b(a: A) {}")];
    let apart = [
        ("lib.rs", "mod one; mod two; pub use one::A; pub use crate::two::*;"),
        ("one.rs", "impl A { pub fn y() {} } pub struct A;"),
        ("two.rs", "pub fn b(a: crate::one::A) {} impl super::A { pub fn x() {} }"),
    ];
    assert_eq!(snapshot(&together), snapshot(&apart));
}
