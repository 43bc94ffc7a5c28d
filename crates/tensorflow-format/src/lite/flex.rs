//! The operators that a model borrows from TensorFlow. Each runs the node in its options, whatever it is called.

use std::collections::BTreeSet;

use super::flatbuffer::{Flatbuffer, Table, little_endian};
use crate::Result;
use crate::effects::UNREADABLE;
use crate::graph::operators_of_node;

const FLEX: &str = "Flex";

/// The second item of a flexbuffer that is a vector of strings: a name, and a `NodeDef`.
fn node(options: &[u8]) -> Option<&[u8]> {
    let number = |at: usize, width: usize| {
        usize::try_from(little_endian(options.get(at..)?.get(..width.min(8))?)).ok()
    };
    let target = |at: usize, width: usize| at.checked_sub(number(at, width)?);
    // The upper bits of a type say what it is, and the lowest two how wide its numbers are.
    let width_of = |packed: u8, kind: u8| (packed >> 2 == kind).then_some(1usize << (packed & 3));
    let (vector, string) = (10, 5);
    let [.., root_type, root_width @ (1 | 2 | 4 | 8)] = *options else { return None };
    let items = target(options.len().checked_sub(2 + usize::from(root_width))?, root_width.into())?;
    let width = width_of(root_type, vector)
        .filter(|&width| items >= width && number(items - width, width) == Some(2))?;
    let (text, len_width) =
        (target(items + width, width)?, width_of(*options.get(items + 2 * width + 1)?, string)?);
    options.get(text..)?.get(..number(text.checked_sub(len_width)?, len_width)?)
}

fn operators_run(options: &[u8]) -> BTreeSet<String> {
    let operators = node(options).and_then(|node| operators_of_node(node).ok());
    operators.unwrap_or_else(|| [UNREADABLE.into()].into())
}

/// The names of the operators that are not built in, and of those that they run.
pub(super) fn custom_operators(file: &mut Flatbuffer<'_>, root: &Table) -> Result<Vec<String>> {
    let codes = file.list(root, 1)?;
    let (names, mut all) = (file.texts(&codes, 1)?, BTreeSet::new());
    if names.iter().any(|name| name.starts_with(FLEX)) {
        let is_flex = |operator: &Table| {
            names.get(operator.scalar(0) as u32 as usize).is_some_and(|name| name.starts_with(FLEX))
        };
        for subgraph in file.list(root, 2)? {
            let operators: Vec<_> = file.list(&subgraph, 3)?.into_iter().filter(is_flex).collect();
            for (operator, options) in operators.iter().zip(file.contents(&operators, 5, 1)?) {
                // Options behind the flatbuffer take the place of those within it.
                let options = if operator.scalar(9) > 1 { &[] } else { &*options };
                all.extend(operators_run(options).into_iter().map(|op| format!("{FLEX}{op}")));
            }
        }
    }
    all.extend(names.into_iter().filter(|name| !name.is_empty()));
    Ok(all.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::{UNREADABLE, operators_run};

    #[test]
    fn the_node_counts_and_not_the_name() {
        // As `flexbuffers.Dumps` writes it.
        let options = b"\x03Erf\x00\x0b\x12\x09WriteFile\x00\x02\x12\x0e\x14\x14\x04\x28\x01";
        assert_eq!(Vec::from_iter(operators_run(options)), ["WriteFile"]);
        for len in 0..options.len() {
            assert_eq!(Vec::from_iter(operators_run(&options[..len])), [UNREADABLE]);
        }
    }
}
