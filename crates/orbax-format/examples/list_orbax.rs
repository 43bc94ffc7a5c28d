//! Lists the arrays of an Orbax checkpoint that has a database: `list_orbax FOLDER`.

use std::collections::HashMap;
use std::error::Error;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use orbax_format::metadata::{LeafKind, TREE_FILE, TreeMetadata};
use orbax_format::ocdbt::{self, Location, MANIFEST_FILE, Node, Value};
use orbax_format::zarr::{Header, V2_HEADER, V3_HEADER};

fn read(folder: &Path, location: &Location) -> Result<Vec<u8>, Box<dyn Error>> {
    let path = Path::new(&*location.path);
    if !path.components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(format!("{path:?} leads outside the folder").into());
    }
    let (mut file, mut bytes) = (File::open(folder.join(path))?, Vec::new());
    file.seek(SeekFrom::Start(location.offset))?;
    file.take(location.len).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: list_orbax FOLDER")?);
    let (mut budget, mut values) = (1 << 30, HashMap::new());
    let mut pending = Vec::from_iter(ocdbt::root(&fs::read(folder.join(MANIFEST_FILE))?, &mut budget)?);
    while let Some(node) = pending.pop() {
        match node.parse(&read(&folder, node.location())?, &mut budget)? {
            Node::Inner(children) => pending.extend(children),
            Node::Leaf(entries) => values.extend(entries.into_iter().map(|entry| (entry.key, entry.value))),
        }
    }
    let tree = TreeMetadata::parse(&fs::read(folder.join(TREE_FILE))?)?;
    for leaf in tree.leaves.iter().filter(|leaf| leaf.kind == LeafKind::Array) {
        let key = format!("{}/{}", leaf.name(), if tree.uses_zarr3 { V3_HEADER } else { V2_HEADER });
        let header = match values.get(key.as_bytes()).ok_or_else(|| format!("{key:?} is missing"))? {
            Value::Inline(bytes) => Header::parse(bytes)?,
            Value::Stored(location) => Header::parse(&read(&folder, location)?)?,
        };
        println!(
            "{:?} {} {:?} in {:?} chunks",
            leaf.name(),
            header.element_type().name(),
            header.shape(),
            header.grid()
        );
    }
    Ok(())
}
