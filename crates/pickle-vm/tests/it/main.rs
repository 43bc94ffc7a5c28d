//! Tests of `pickle-vm` through its public API.

mod cpython;
#[cfg(feature = "serde")]
mod deserialize;
mod hostile;
mod semantics;

fn fixture(name: &str) -> Vec<u8> {
    let path = format!("{}/../../fixtures/pickle/{name}", env!("CARGO_MANIFEST_DIR"));
    std::fs::read(&path).unwrap_or_else(|error| panic!("{path}: {error}"))
}

fn printed(bytes: &[u8]) -> String {
    pickle_vm::Pickle::parse(bytes).unwrap().root().to_string()
}
