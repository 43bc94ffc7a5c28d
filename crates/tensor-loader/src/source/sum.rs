//! The CRC of a storage's data, from pieces that are joined in any grouping.

#[derive(Clone)]
pub(crate) enum Sum {
    /// That of zip.
    Crc32(crc32fast::Hasher),
    /// Castagnoli's, which TensorFlow uses.
    #[cfg(feature = "tensorflow")]
    Crc32C { crc: u32, len: usize },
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
                (*crc, *len) = (digest.finalize() as u32, *len + bytes.len());
            }
        }
    }

    /// Continues with the bytes that `later` has summed, for the same storage.
    pub(crate) fn combine(&mut self, later: &Self) {
        match (self, later) {
            (Self::Crc32(hasher), Self::Crc32(later)) => hasher.combine(later),
            #[cfg(feature = "tensorflow")]
            (Self::Crc32C { crc, len }, Self::Crc32C { crc: later, len: more }) => {
                (*crc, *len) = (crc32c::crc32c_combine(*crc, *later, *more), *len + more);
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
