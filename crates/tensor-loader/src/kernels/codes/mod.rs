//! The loops of quantization by groups. Packed fields become bytes, bytes become numbers, and each number
//! meets the scale of its group. Every step leaves its result in the cache for the next.

mod decode;
mod pick;
mod scale;
mod unpack;

pub(crate) use self::decode::Code;
pub(crate) use self::scale::{Group, Rows, Spread};
pub(crate) use self::unpack::{Order, Packing};

#[cfg(test)]
mod tests;
