//! The five types that every cast passes through. Each source type widens to one of them without loss.

use bytemuck::Pod;

use super::minifloat::round_to_odd;

pub(super) trait Hub: Pod {
    fn is_nonzero(self) -> bool;
    fn to_i32(self) -> i32;
    fn to_i64(self) -> i64;
    fn to_u64(self) -> u64;
    fn to_f32(self) -> f32;
    fn to_f64(self) -> f64;

    /// The `f32` that is rounded further to a narrower float.
    #[inline(always)]
    fn before_narrowing(self) -> f32 {
        self.to_f32()
    }
}

macro_rules! methods {
    ($value:ident: $($name:ident -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self) -> $result {
            let $value = self;
            $body
        }
    )*};
}

macro_rules! integer_hub {
    ($($hub:ty),*) => {$(
        impl Hub for $hub {
            methods! { value:
                is_nonzero -> bool = value != 0;
                to_i32 -> i32 = value as i32;
                to_i64 -> i64 = value as i64;
                to_u64 -> u64 = value as u64;
                to_f32 -> f32 = value as f32;
                to_f64 -> f64 = value as f64;
            }
        }
    )*};
}

/// C++ leaves a float outside an integer's range undefined. These give what PyTorch gives on x86-64.
macro_rules! float_hub {
    ($hub:ty, $before_narrowing:expr) => {
        impl Hub for $hub {
            methods! { value:
                is_nonzero -> bool = value != 0.0;
                to_i32 -> i32 = if value < -(i32::MIN as $hub) { value as i32 } else { i32::MIN };
                to_i64 -> i64 = if value < -(i64::MIN as $hub) { value as i64 } else { i64::MIN };
                to_u64 -> u64 = match value + i64::MIN as $hub {
                    excess if excess >= 0.0 => (excess.to_i64() ^ i64::MIN) as u64,
                    _ => value.to_i64() as u64,
                };
                to_f32 -> f32 = value as f32;
                to_f64 -> f64 = value as f64;
                before_narrowing -> f32 = $before_narrowing(value);
            }
        }
    };
}

integer_hub!(i32, i64, u64);
float_hub!(f32, std::convert::identity);
float_hub!(f64, round_to_odd);
