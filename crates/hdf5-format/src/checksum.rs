//! The two checksums of the format.

/// Bob Jenkins' lookup3, which ends the newer structures.
pub(crate) fn lookup3(bytes: &[u8]) -> u32 {
    let mut state = [0xdead_beef_u32.wrapping_add(bytes.len() as u32); 3];
    let mut blocks = bytes.chunks(12).peekable();
    while let Some(block) = blocks.next() {
        let mut padded = [[0; 4]; 3];
        padded.as_flattened_mut()[..block.len()].copy_from_slice(block);
        for (lane, word) in state.iter_mut().zip(padded) {
            *lane = lane.wrapping_add(u32::from_le_bytes(word));
        }
        if blocks.peek().is_some() {
            for (step, turn) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
                let (own, next, last) = (step % 3, (step + 1) % 3, (step + 2) % 3);
                state[own] = state[own].wrapping_sub(state[last]) ^ state[last].rotate_left(turn);
                state[last] = state[last].wrapping_add(state[next]);
            }
        } else {
            for (step, turn) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
                let (own, last) = ((step + 2) % 3, (step + 1) % 3);
                state[own] = (state[own] ^ state[last]).wrapping_sub(state[last].rotate_left(turn));
            }
        }
    }
    state[2]
}

/// Fletcher-32 over big-endian words. A sum that is a multiple of 65,535 is written as that, unless it is 0.
pub(crate) fn fletcher32(bytes: &[u8]) -> u32 {
    let reduced = |sum: u64| sum.checked_sub(1).map_or(0, |sum| sum % 0xffff + 1);
    let (mut low, mut high) = (0, 0);
    for block in bytes.chunks(1 << 16) {
        let words = block.chunks_exact(2);
        let odd = words.remainder().first().map(|&last| [last, 0]);
        for word in words.map(|word| [word[0], word[1]]).chain(odd) {
            low += u64::from(u16::from_be_bytes(word));
            high += low;
        }
        (low, high) = (reduced(low), reduced(high));
    }
    (high << 16 | low) as u32
}
