//! Lists the outermost fields of a protobuf file.

use protoview::{FileInput, Reader};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: fields FILE")?;
    let mut file = FileInput::new(std::fs::File::open(path)?)?;
    let mut reader = Reader::new(&mut file);
    Ok(reader.fields(reader.whole(), |_, field| {
        println!("{}: {:?}", field.number, field.value);
        Ok(())
    })?)
}
