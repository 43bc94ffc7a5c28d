//! LZF, which alternates literal bytes and copies of what came before.

/// Gives how many bytes it wrote, unless the input is damaged or does not fit.
pub(crate) fn decompress(mut input: &[u8], out: &mut [u8]) -> Option<usize> {
    let mut end = 0;
    while let Some(&control) = input.split_off_first() {
        let (high, low) = (usize::from(control >> 5), usize::from(control & 31));
        if high == 0 {
            out.get_mut(end..=end + low)?.copy_from_slice(input.split_off(..low + 1)?);
            end += low + 1;
            continue;
        }
        let len = high + 2 + if high == 7 { usize::from(*input.split_off_first()?) } else { 0 };
        let distance = (low << 8 | usize::from(*input.split_off_first()?)) + 1;
        let span = out.get_mut(end.checked_sub(distance)?..end + len)?;
        // The copy may overlap what it writes.
        (0..len).for_each(|at| span[distance + at] = span[at]);
        end += len;
    }
    Some(end)
}
