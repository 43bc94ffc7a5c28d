//! Finds the data of each tensor in the file, also where its type does not say how long that is.

use foldhash::HashSet;

use crate::{Error, ErrorKind, Result, TensorInfo};

pub(crate) fn place_all(
    tensors: &mut [TensorInfo<'_>],
    data_start: u64,
    alignment: u64,
    file_len: u64,
) -> Result<()> {
    disown_overlapping_types(tensors);
    if tensors.iter().any(|tensor| tensor.byte_len.is_none()) {
        measure_unknown_types(tensors, file_len.saturating_sub(data_start), alignment);
    }
    tensors.iter_mut().try_for_each(|tensor| {
        place(tensor, data_start, file_len).map_err(|error| error.within("tensor", tensor.name.as_bytes()))
    })
}

/// Tensors may share all of their data, but one that only runs into another is not of the type that it says.
fn disown_overlapping_types(tensors: &mut [TensorInfo<'_>]) {
    let with_data = tensors.iter().filter(|tensor| !tensor.shape.contains(&0));
    let mut starts: Vec<_> = with_data.map(|tensor| tensor.offset).collect();
    starts.sort_unstable();
    let overlaps = |tensor: &&TensorInfo<'_>| {
        let next = starts.get(starts.partition_point(|&start| start <= tensor.offset));
        next.zip(tensor.byte_len).is_some_and(|(next, len)| len > next - tensor.offset)
    };
    let foreign: HashSet<_> = tensors.iter().filter(overlaps).map(|tensor| tensor.type_id).collect();
    for tensor in tensors.iter_mut().filter(|tensor| foreign.contains(&tensor.type_id)) {
        tensor.byte_len = None;
    }
}

/// Where every tensor starts at the padded end of the one before, the next start tells the length.
fn measure_unknown_types(tensors: &mut [TensorInfo<'_>], data_len: u64, alignment: u64) {
    let ends = tensors.iter().skip(1).map(|next| next.offset).chain([data_len]);
    let rooms: Vec<_> =
        tensors.iter().zip(ends).map(|(tensor, end)| end.checked_sub(tensor.offset)).collect();
    let is_snug = |(tensor, room): (&TensorInfo<'_>, &Option<u64>)| match (tensor.byte_len, *room) {
        (Some(len), room) => len.checked_next_multiple_of(alignment) == room,
        (None, Some(room)) => room % alignment == 0 && (room == 0) == tensor.shape.contains(&0),
        (None, None) => false,
    };
    let Some((last, others)) = tensors.split_last() else { return };
    if !others.iter().zip(&rooms).all(is_snug) || last.offset > data_len {
        return;
    }
    // The end of the file may have been cut off or added to, which only a tensor of the same kind can show.
    let is_alike = |other: &TensorInfo<'_>| other.type_id == last.type_id && other.shape == last.shape;
    let last_room = &rooms[others.len()];
    let is_last_certain = is_snug((last, last_room))
        && others.iter().zip(&rooms).all(|(other, room)| !is_alike(other) || room == last_room);
    let certain = others.len() + usize::from(is_last_certain);
    for (tensor, room) in tensors.iter_mut().zip(rooms).take(certain) {
        tensor.room = room.filter(|_| tensor.byte_len.is_none());
    }
}

/// Makes a tensor's offset count from the start of the file, and checks that its data is there.
fn place(tensor: &mut TensorInfo<'_>, data_start: u64, file_len: u64) -> Result<()> {
    let start = data_start.saturating_add(tensor.offset);
    // A tensor of an unknown type has at least a byte. An empty one may lie in padding that was left off.
    let len = tensor.byte_len.unwrap_or((!tensor.shape.contains(&0)).into());
    if len > file_len.saturating_sub(start) {
        let message = format!(
            "truncated file: its data needs {len} bytes at offset {start}, past the end of the file at {file_len}"
        );
        return Err(Error::new(ErrorKind::Truncated, message));
    }
    tensor.offset = start.min(file_len);
    Ok(())
}
