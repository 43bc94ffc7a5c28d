//! LZF, which alternates literal bytes and copies of what came before.

/// Gives how many bytes it wrote, unless the input is damaged or does not fit.
pub(crate) fn decompress(input: &[u8], out: &mut [u8]) -> Option<usize> {
    let (mut input, mut end) = (input.iter(), 0);
    while let Some(&control) = input.next() {
        let (high, low) = (usize::from(control >> 5), usize::from(control & 31));
        if high == 0 {
            let (literal, rest) = input.as_slice().split_at_checked(low + 1)?;
            out.get_mut(end..=end + low)?.copy_from_slice(literal);
            input = rest.iter();
            end += low + 1;
            continue;
        }
        let len = high + 2 + if high == 7 { usize::from(*input.next()?) } else { 0 };
        let distance = (low << 8 | usize::from(*input.next()?)) + 1;
        let span = out.get_mut(end.checked_sub(distance)?..end + len)?;
        // The copy may overlap what it writes.
        (0..len).for_each(|at| span[distance + at] = span[at]);
        end += len;
    }
    Some(end)
}
