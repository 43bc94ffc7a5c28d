//! The product of two matrices, from a library whose interface is pointers.

#![allow(unsafe_code)]

/// Adds `left · right` to `sums`. All three are row-major; `left` has `inner` columns, and `right` as many rows.
///
/// Each element is one chain of multiply-adds, so that its value does not depend on the tile that it is in.
pub(crate) fn add_product(sums: &mut [f32], left: &[f32], right: &[f32], inner: usize) {
    let (rows, columns) = (left.len() / inner, right.len() / inner);
    assert_eq!(rows.checked_mul(columns), Some(sums.len()));
    // SAFETY: these sizes and strides stay inside the three slices, of which only `sums` is written, and
    // that is borrowed exclusively.
    unsafe {
        matrixmultiply::sgemm(
            rows,
            inner,
            columns,
            1.0,
            left.as_ptr(),
            inner as isize,
            1,
            right.as_ptr(),
            columns as isize,
            1,
            1.0,
            sums.as_mut_ptr(),
            columns as isize,
            1,
        );
    }
}
