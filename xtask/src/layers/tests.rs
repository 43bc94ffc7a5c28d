use std::collections::BTreeSet;

use fs_err as fs;

use super::tree::{Tree, Use};
use super::{circles, rules, vocabulary};

fn uses_in(files: &[(&str, &str)]) -> BTreeSet<Use> {
    tree_of(files).uses()
}

fn tree_of(files: &[(&str, &str)]) -> Tree {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    Tree::read(&folder.path().join("lib.rs")).unwrap()
}

/// The first line of each report.
fn circles_in(source: &str) -> Vec<String> {
    let reports = circles::find(&uses_in(&[("lib.rs", source)]));
    reports.iter().map(|report| report.lines().next().unwrap().to_owned()).collect()
}

fn faults_in(source: &str) -> Vec<String> {
    rules::broken(&uses_in(&[("lib.rs", source)]))
}

/// A crate in which `b` uses `a`, and `a` holds `code`.
fn beside_a_user(code: &str) -> String {
    format!(
        "pub use b::{{B, b}}; pub use b::inner::*;
         mod a {{ pub struct A; {code} }}
         mod b {{ use crate::a::A; pub struct B; pub fn b() {{}} pub mod inner {{ pub struct Inner; }} }}"
    )
}

#[test]
fn every_way_of_naming_an_item_closes_a_circle() {
    for code in [
        "use crate::b::B;",
        "use super::b::{self as other};",
        "use crate::B;",
        "use crate::{B as C};",
        "use crate::b;",
        "use crate::Inner;",
        "use crate::b::*;",
        "use super::*; fn f(_: B) {}",
        "fn f() { use crate::B; }",
        "fn f() -> impl Sized + use<> { crate::b::b(); }",
        "fn f() { println!(\"{:?}\", crate::B); }",
        "macro_rules! m { () => { $crate::b::B } }",
        "mod deep { impl super::super::B {} }",
        "#[cfg(not(test))] use crate::B;",
    ] {
        assert_eq!(circles_in(&beside_a_user(code)), ["a and b use each other"], "{code}");
    }
}

#[test]
fn documentation_tests_and_namesakes_do_not_count() {
    for code in [
        "",
        "/// See [`crate::B`].\nfn f() {}",
        "#[cfg(test)] mod tests { use crate::B; }",
        "/// A helper.\n#[cfg(all(test, unix))] use crate::B;",
        "impl A { #[cfg(test)] fn f(_: crate::B) {} }",
        "use super::*; struct B; fn f(b: B) {}",
        "use other_crate::b::B;",
    ] {
        assert_eq!(circles_in(&beside_a_user(code)), [""; 0], "{code}");
    }
}

#[test]
fn a_long_circle_is_found_below_the_root_and_across_files() {
    let uses = uses_in(&[
        ("lib.rs", "mod top;"),
        ("top/mod.rs", "mod a; mod b; mod c; pub use c::C;"),
        ("top/a.rs", "mod deep; pub struct A;"),
        ("top/a/deep.rs", "use crate::top::b::B;"),
        ("top/b.rs", "use super::C; pub struct B;"),
        ("top/c.rs", "use super::a::A; pub struct C;"),
    ]);
    let report = "top::a and top::b and top::c use each other
    top::a::deep uses top::b::B
    top::b uses top::c::C
    top::c uses top::a::A";
    assert_eq!(circles::find(&uses), [report]);
}

#[test]
fn a_layer_may_use_only_those_below() {
    let source = "pub use tensor::Tensor;
        mod error { pub struct Error; }
        mod limits { use crate::error::Error; }
        mod view { use crate::{Tensor, error::Error}; }
        mod tensor { use crate::error::Error; pub struct Tensor; }
        mod scan { pub fn scan() {} }
        mod write { use crate::scan::scan; }
        mod stray { use std::fmt; }";
    let faults = [
        "stray has no place among the layers",
        "view uses tensor::Tensor, but tensor is not below view",
        "write uses scan::scan, but scan is not below write",
    ];
    assert_eq!(faults_in(source), faults);
}

#[test]
fn what_a_module_must_not_know_is_found_behind_other_names() {
    let source = "pub use ct2_format::Mode as QuantizeMode;
        mod view { use crate::QuantizeMode; }
        mod formats { mod a { use std::{fmt, thread as t}; } }";
    let faults = [
        "formats::a uses std::thread, but must not know std::thread",
        "view uses ct2_format::Mode, but must not know ct2_format",
    ];
    assert_eq!(faults_in(source), faults);
}

#[test]
fn formats_share_only_their_vocabulary() {
    let source = "mod formats {
        mod python { use super::numpy::Hook; pub struct Walk; }
        mod numpy { pub struct Hook; }
        mod torch { use super::python::Walk; pub fn read() { super::numpy::Hook; } }
        mod table { use super::{numpy::Hook, torch::read}; }
    }";
    let faults = [
        "formats::python uses formats::numpy::Hook, but must not know the insides of numpy",
        "formats::torch uses formats::numpy::Hook, but must not know the insides of numpy",
    ];
    assert_eq!(faults_in(source), faults);
}

#[test]
fn an_exception_covers_only_its_own_user_and_item() {
    let source = "mod formats { pub mod safetensors { pub const DTYPES: u8 = 0; pub fn read() {} } }
        mod write {
            mod plan { use crate::formats::safetensors::DTYPES; }
            mod formats { mod safetensors { use crate::formats::safetensors::{DTYPES, read}; } }
        }";
    let faults = [
        "write::formats::safetensors uses formats::safetensors::read, but must not know formats",
        "write::plan uses formats::safetensors::DTYPES, but must not know formats",
    ];
    assert_eq!(faults_in(source), faults);
}

#[test]
fn a_writer_may_not_compare_pointers() {
    let source = "mod write { use std::sync::Arc; fn f() { Arc::ptr_eq(a, b); Arc::new(1); } }";
    assert_eq!(
        faults_in(source),
        ["write uses std::sync::Arc::ptr_eq, but must not know std::sync::Arc::ptr_eq"]
    );
}

#[test]
fn names_of_files_keys_and_layers_have_one_home() {
    let facade = r#"mod hub { const A: [&str; 2] = ["config.json", "dtype"]; }
        mod write { fn f() { open("config.json"); key("dtype"); } }"#;
    let texts = tree_of(&[("lib.rs", facade)]).texts();
    let names = vocabulary::names(&texts);
    assert_eq!(
        vocabulary::faults_in_facade(&texts, &names),
        [r#"write spells "config.json", which belongs in hub"#]
    );

    let rust = r#"mod cast { use gguf_format::Header; fn f() { a(".qweight"); b("no such weight"); } }"#;
    let tree = tree_of(&[("lib.rs", rust)]);
    assert_eq!(
        rules::broken_by_front_end(&tree.uses()),
        ["cast uses gguf_format::Header, but must ask the facade"]
    );
    let mut texts = tree.texts();
    texts.extend(vocabulary::texts_in_python("load.py", r#"f("dtype", "config.json")"#));
    let faults = [
        r#"cast spells ".qweight", but a front end holds no rule about models"#,
        r#"load.py spells "config.json", but a front end holds no rule about models"#,
    ];
    assert_eq!(vocabulary::faults_in_front_end(&texts, &names), faults);
}
