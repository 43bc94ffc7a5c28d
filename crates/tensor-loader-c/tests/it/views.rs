use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};

use tensor_loader_c::Status::*;
use tensor_loader_c::Type::*;
use tensor_loader_c::*;

use crate::support::*;

#[track_caller]
fn assert_is(tensor: &TensorHandle, expected_shape: &[usize], values: &[u8]) {
    assert_eq!((shape(tensor), &*read(tensor).unwrap()), (expected_shape, values));
}

#[test]
fn views_rearrange_the_elements() {
    let (matrix, row) =
        (lend(TL_TYPE_UINT8, &[1, 2, 3, 4, 5, 6], &[2, 3]), lend(TL_TYPE_UINT8, &[7, 8, 9], &[1, 3]));
    let joined = made(|out| unsafe { tl_tensor_concat([Some(&*matrix), Some(&row)].as_ptr(), 2, 0, out) });
    let transposed = made(|out| tl_tensor_transpose(Some(&joined), 0, 1, out));
    assert_is(&transposed, &[3, 3], &[1, 4, 7, 2, 5, 8, 3, 6, 9]);
    let flat = made(|out| unsafe { tl_tensor_reshape(Some(&transposed), &9, 1, out) });
    assert_is(
        &made(|out| unsafe { tl_tensor_take(Some(&flat), 0, [-1, 1].as_ptr(), 2, out) }),
        &[2],
        &[9, 4],
    );
    let stacked = made(|out| unsafe { tl_tensor_stack([Some(&*row); 2].as_ptr(), 2, 0, out) });
    let permuted = made(|out| unsafe { tl_tensor_permute(Some(&stacked), [2, 0, 1].as_ptr(), 3, out) });
    assert_is(&permuted, &[3, 2, 1], &[7, 7, 8, 8, 9, 9]);

    let real = made(|out| unsafe { tl_tensor_cast_to(Some(&row), MaybeUninit::new(TL_TYPE_FLOAT32), out) });
    assert_eq!((tl_tensor_type(Some(&real)), floats(&real)), (TL_TYPE_FLOAT32, vec![7.0, 8.0, 9.0]));
    assert_eq!(
        name(&made(|out| unsafe { tl_tensor_with_name(Some(&row), c"größe".as_ptr(), out) })),
        "größe"
    );
}

#[test]
fn arguments_that_do_not_fit_are_refused() {
    let matrix = lend(TL_TYPE_UINT8, &[1, 2, 3, 4], &[2, 2]);
    let (one, huge) = (Some(&*matrix), [usize::MAX / 2 + 3, 2]);
    let from_bytes = |shape: &[usize], len| {
        handle(|out| unsafe {
            tl_tensor_from_bytes(
                c"t".as_ptr(),
                forged(2),
                shape.as_ptr(),
                shape.len(),
                c"abc".as_ptr().cast(),
                len,
                None,
                null_mut(),
                out,
            )
        })
    };
    for (index, outcome) in [
        handle(|out| tl_tensor_transpose(one, 0, usize::MAX, out)),
        handle(|out| unsafe { tl_tensor_reshape(one, huge.as_ptr(), 2, out) }),
        handle(|out| unsafe { tl_tensor_reshape(one, huge.as_ptr(), usize::MAX, out) }),
        handle(|out| unsafe { tl_tensor_reshape(one, null(), 1, out) }),
        handle(|out| unsafe { tl_tensor_permute(one, [0, 0].as_ptr(), 2, out) }),
        handle(|out| unsafe { tl_tensor_concat(null(), 0, 0, out) }),
        handle(|out| unsafe { tl_tensor_concat([one, None].as_ptr(), 2, 0, out) }),
        handle(|out| unsafe { tl_tensor_concat([one, one].as_ptr(), 2, usize::MAX, out) }),
        handle(|out| unsafe { tl_tensor_stack([one, one].as_ptr(), 2, usize::MAX, out) }),
        handle(|out| unsafe { tl_tensor_with_name(one, c"\xff".as_ptr(), out) }),
        from_bytes(&[5], 4),
        from_bytes(&huge, 4),
        from_bytes(&[usize::MAX], usize::MAX),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(outcome.unwrap_err(), TL_INVALID_ARGUMENT, "case {index}");
    }
}
