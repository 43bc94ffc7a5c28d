//! HDF5 files, and the archives and shards of Keras that consist of them.

mod arrays;
mod chunks;
pub(super) mod keras;
mod source;
mod values;
mod variables;

use foldhash::HashMap;
use hdf5_format::{Contents, File, Object, Target};

use self::arrays::Listed;
use self::source::{Input, within_limits};
use super::open::Surroundings;
use crate::Result;
use crate::catalog::{Builder, Role};
use crate::context::Finding;
use crate::source::Region;

/// Whether the signature follows a user block.
pub(super) fn probe(file: &Region) -> Result<bool> {
    Ok(hdf5_format::find_signature(&Input(file)).map_err(source::convert_error)?.is_some())
}

pub(super) fn read(
    builder: &mut Builder,
    file: &Region,
    surroundings: &mut Surroundings<'_, '_>,
) -> Result<()> {
    builder.notes.notices.extend(keras::lone_shard(file, surroundings));
    list(builder, file).map(drop)
}

/// A path is one key, since a name within it may hold dots.
fn list(builder: &mut Builder, region: &Region) -> Result<File> {
    let file = region.scattered(|| within_limits(region, File::read_within))?;
    let (outer_role, weight) = (builder.role, Role::of_module(builder.path.depth()));
    // What two links lead to is one tensor.
    let mut datasets = HashMap::default();
    let is_of_keras = variables::is_of_keras(&file);
    let listed = file.walk().try_for_each(|(path, target)| {
        builder.charge(1, path.len())?;
        builder.role = if variables::is_training_state(&file, &path) { Role::Attribute } else { weight };
        builder.under_name(&path, |builder| {
            let listed = match target {
                Target::Object(object) => list_object(builder, region, object, is_of_keras, &mut datasets),
                Target::Dangling(path) => {
                    builder.skip(format_args!("it is a link to {path:?}, where nothing is"))
                }
                Target::External(file) => skip_unread(
                    builder,
                    &format!("it is a link into the file {file:?}, which is never opened"),
                ),
            };
            listed.map_err(|error| builder.here(error))
        })
    });
    builder.role = outer_role;
    listed.map(|()| file)
}

fn list_object(
    builder: &mut Builder,
    region: &Region,
    object: &Object,
    is_of_keras: bool,
    datasets: &mut HashMap<u64, Vec<Listed>>,
) -> Result<()> {
    match &object.contents {
        Contents::Dataset(dataset) => {
            // Keras has no other type that h5py lacks, and names it only in its newer files.
            let is_bfloat =
                variables::text_attribute(object, "dtype").map_or(is_of_keras, |name| name == "bfloat16");
            let fields = datasets
                .remove(&object.address)
                .map_or_else(|| arrays::fields(region, dataset, is_bfloat), Ok)?;
            arrays::add(builder, dataset, &fields)?;
            datasets.insert(object.address, fields);
        }
        Contents::Null => builder.skip("it has no shape and no data")?,
        Contents::Unreadable(reason) => skip_unread(builder, reason)?,
        _ => {}
    }
    object.attributes.iter().try_for_each(|attribute| {
        builder.under(&attribute.name, |builder| {
            values::add(builder, &attribute.values, attribute.shape.as_deref())
        })
    })
}

/// Skips what the library would read, and what may thus hold a pickle, load a plugin or reach another file.
fn skip_unread(builder: &mut Builder, reason: &str) -> Result<()> {
    builder.skip(reason)?;
    builder.context.note(|| Finding::Unread(format!("{:?} is not searched: {reason}", builder.path.text())));
    Ok(())
}
