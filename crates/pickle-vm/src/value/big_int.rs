use std::fmt;

/// Decimal conversion is quadratic, so a longer integer prints in hexadecimal.
const MAX_DECIMAL_BYTES: usize = 4096;

/// An integer beyond 64 bits. Prints in decimal up to 32,768 bits, and as `0x…` above.
#[derive(Clone, Copy)]
pub struct BigInt<'p>(pub(super) &'p [u8]);

impl<'p> BigInt<'p> {
    /// The two's complement, least significant byte first.
    pub fn as_le_bytes(self) -> &'p [u8] {
        self.0
    }
}

impl fmt::Display for BigInt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = num_bigint::BigInt::from_signed_bytes_le(self.0);
        if self.0.len() <= MAX_DECIMAL_BYTES { write!(f, "{value}") } else { write!(f, "{value:#x}") }
    }
}

impl fmt::Debug for BigInt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
