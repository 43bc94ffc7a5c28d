//! The CRC of a storage's data, from pieces that are joined in any grouping.

#[derive(Clone)]
pub(crate) enum Sum {
    /// That of zip.
    Crc32(crc32fast::Hasher),
    /// Castagnoli's, which TensorFlow uses.
    #[cfg(feature = "tensorflow")]
    Crc32C { crc: u32, len: u64 },
}

impl Sum {
    pub(crate) fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Crc32(hasher) => hasher.update(bytes),
            #[cfg(feature = "tensorflow")]
            Self::Crc32C { crc, len } => {
                // `crc_fast` sums several times as fast as `crc32c`, but is slower at joining.
                let mut digest =
                    crc_fast::Digest::new_with_init_state(crc_fast::CrcAlgorithm::Crc32Iscsi, (!*crc).into());
                digest.update(bytes);
                (*crc, *len) = (digest.finalize() as u32, *len + bytes.len() as u64);
            }
        }
    }

    /// Continues with the bytes that `later` has summed, for the same storage.
    pub(crate) fn combine(&mut self, later: &Self) {
        match (self, later) {
            (Self::Crc32(hasher), Self::Crc32(later)) => hasher.combine(later),
            #[cfg(feature = "tensorflow")]
            (Self::Crc32C { crc, len }, Self::Crc32C { crc: later, len: more }) => {
                (*crc, *len) = (crc32c_joined(*crc, *later, *more), *len + more);
            }
            #[cfg(feature = "tensorflow")]
            _ => debug_assert!(false, "a storage has one kind of sum"),
        }
    }

    pub(crate) fn finalize(self) -> u32 {
        match self {
            Self::Crc32(hasher) => hasher.finalize(),
            #[cfg(feature = "tensorflow")]
            Self::Crc32C { crc, .. } => crc,
        }
    }
}

/// `crc32c_combine` for a second part of any length. Joining with a CRC of 0 moves the first on by that many bytes.
#[cfg(feature = "tensorflow")]
fn crc32c_joined(mut first: u32, second: u32, mut second_len: u64) -> u32 {
    while second_len > u32::MAX.into() {
        first = crc32c::crc32c_combine(first, 0, u32::MAX as usize);
        second_len -= u64::from(u32::MAX);
    }
    crc32c::crc32c_combine(first, second, second_len as usize)
}

#[cfg(all(test, feature = "tensorflow", target_pointer_width = "64"))]
#[test]
fn long_parts_are_joined_in_steps() {
    for len in [7, u32::MAX as usize, 9 << 30] {
        assert_eq!(
            crc32c_joined(0x1234_5678, 0x9abc, len as u64),
            crc32c::crc32c_combine(0x1234_5678, 0x9abc, len)
        );
    }
}
