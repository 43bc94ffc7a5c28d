//! The loops of quantization by groups. Packed fields become bytes, bytes become numbers, and each number
//! meets the scale of its group. Every step leaves its result in the cache for the next.

mod columns;
mod decode;
mod pick;
mod rotate;
mod scale;
mod unpack;

pub(crate) use self::columns::{Columns, SIDE, Sharing};
pub(crate) use self::decode::Code;
pub(crate) use self::rotate::rotate;
pub(crate) use self::scale::{Formula, Group, Rows, Spread};
pub(crate) use self::unpack::{Order, Packing};

#[cfg(test)]
mod tests;
