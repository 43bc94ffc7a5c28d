//! Lists the datasets and attributes of an HDF5 file.

use hdf5_format::{Contents, File, Target};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let source = std::fs::File::open(std::env::args_os().nth(1).ok_or("usage: list FILE")?)?;
    for (path, target) in File::read(&source)?.walk() {
        let Target::Object(object) = target else {
            println!("{path:?}: {target:?}");
            continue;
        };
        match &object.contents {
            Contents::Dataset(dataset) => {
                let elements: Vec<_> = dataset.datatype().fields.iter().map(|field| field.element).collect();
                println!("{path:?}: {elements:?} {:?}", dataset.shape());
            }
            other => println!("{path:?}: {other:?}"),
        }
        object
            .attributes
            .iter()
            .for_each(|attribute| println!("  {:?} = {:?}", attribute.name, attribute.values));
    }
    Ok(())
}
