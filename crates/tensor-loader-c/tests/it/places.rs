use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::{fs, slice};

use tensor_loader_c::Status::*;
use tensor_loader_c::*;

use crate::support::*;

fn borrow(tensor: &TensorHandle) -> Result<&[u8], Status> {
    let mut data = MaybeUninit::uninit();
    match (tl_tensor_borrow(Some(tensor), Some(&mut data)), unsafe { data.assume_init() }) {
        (TL_OK, data) => Ok(bytes(Text { data: data.cast(), len: tl_tensor_byte_len(Some(tensor)) })),
        (status, data) => Err(data.is_null().then_some(status).unwrap()),
    }
}

#[test]
fn what_is_lent_is_what_is_read() {
    for name in ["views-torch2.pt", "big-endian.pt", "conj-neg-torch2.pt"] {
        let mut refused = 0;
        for tensor in tensors(&open(&format!("torch/{name}"))) {
            match borrow(&tensor) {
                Ok(lent) => assert_eq!(lent, read(&tensor).unwrap()),
                Err(status) => refused += usize::from(status == TL_NOT_IN_PLACE),
            }
        }
        assert!(refused > 0, "{name}");
    }
    let meta = tensors(&open("torch/meta-torch2.pt")).into_iter().find(|its| !tl_tensor_has_data(Some(its)));
    assert_eq!(borrow(&meta.unwrap()), Err(TL_NO_DATA));
}

#[test]
fn a_location_names_the_shard_and_its_bytes() {
    for tensor in tensors(&open("quantized/gptq-4bit-act-order")) {
        let location = output(|out| tl_tensor_location(Some(&tensor), out));
        let file = fs::read(unsafe { CStr::from_ptr(location.path) }.to_str().unwrap()).unwrap();
        assert_eq!(location.len, tl_tensor_byte_len_u64(Some(&tensor)));
        assert_eq!(Ok(&file[location.offset as usize..][..location.len as usize]), borrow(&tensor));
    }
}

#[test]
fn only_what_is_read_has_a_location() {
    for name in ["views-torch2.pt", "big-endian.pt", "conj-neg-torch2.pt"].map(|name| format!("torch/{name}"))
    {
        let (file, mut refused) = (fs::read(fixture(&name)).unwrap(), 0);
        for tensor in tensors(&open(&name)) {
            let mut location = MaybeUninit::uninit();
            let status = tl_tensor_location(Some(&tensor), Some(&mut location));
            if status == TL_OK {
                let Location { offset, len, .. } = unsafe { location.assume_init() };
                assert_eq!(file[offset as usize..][..len as usize], read(&tensor).unwrap(), "{name}");
            } else {
                assert_eq!((status, borrow(&tensor)), (TL_NOT_IN_PLACE, Err(TL_NOT_IN_PLACE)));
                refused += 1;
            }
        }
        assert!(refused > 0, "{name}");
    }
}

#[test]
fn strided_bytes_are_lent_with_their_strides_and_computed_ones_not_at_all() {
    static DATA: [u8; 6] = [1, 2, 3, 4, 5, 6];
    let matrix = lend(Type::TL_TYPE_UINT8, &DATA, &[2, 3]);
    assert_eq!(borrow(&matrix).unwrap().as_ptr(), DATA.as_ptr());
    let columns = made(|out| tl_tensor_narrow(Some(&matrix), 1, 1, 3, out));
    assert_eq!(borrow(&columns), Err(TL_NOT_IN_PLACE));
    let stored = output(|out| tl_tensor_stored(Some(&columns), out));
    assert_eq!((stored.data.cast(), stored.len), (DATA[1..].as_ptr(), 5));
    assert_eq!(unsafe { slice::from_raw_parts(stored.strides, 2) }, [3, 1]);

    let cast = made(|out| unsafe { tl_tensor_cast(Some(&matrix), c"int32".as_ptr(), out) });
    assert_eq!(borrow(&cast), Err(TL_NOT_IN_PLACE));
    assert_eq!(tl_tensor_location(Some(&cast), Some(&mut MaybeUninit::uninit())), TL_NOT_IN_PLACE);
}

#[test]
fn the_head_is_tied_to_the_embedding() {
    let model = made(|out| tl_weights_state_dict(Some(&open("torch/mlp.pt")), out));
    let mut firsts = [9; 6];
    assert_eq!(unsafe { tl_weights_ties(Some(&model), firsts.as_mut_ptr(), 6) }, TL_OK);
    assert_eq!(firsts, [0, 1, 2, 3, 4, 0]);
    assert_fails(
        unsafe { tl_weights_ties(Some(&model), firsts.as_mut_ptr(), 5) },
        TL_INVALID_ARGUMENT,
        "not 5",
    );

    let all = tensors(&model);
    let some = [1, 5, 0].map(|index| Some(&*all[index]));
    assert_eq!(unsafe { tl_ties(some.as_ptr(), 3, firsts.as_mut_ptr()) }, TL_OK);
    assert_eq!(firsts[..3], [0, 1, 1]);
    assert_fails(unsafe { tl_ties(some.as_ptr(), 3, null_mut()) }, TL_INVALID_ARGUMENT, "firsts is NULL");
}
