//! Importance matrices, as `llama-imatrix` writes them.

use gguf_format::{ByteOrder, ErrorKind, ImportanceMatrix, TensorType, Writer};

use crate::support::{assert_error, fixture};

const FORMS: [&str; 2] = ["../importance/experts.gguf", "../importance/experts.dat"];

#[test]
fn both_forms_give_the_mean_squares_of_the_activations() {
    let squares = |step: u16| (1..=32).map(|column| f32::from(step * column).powi(2)).collect::<Vec<_>>();
    for form in FORMS {
        let matrix = ImportanceMatrix::parse(&fixture(form)).unwrap();
        assert_eq!((matrix.len(), matrix.chunk_count()), (8, Some(2)));
        assert_eq!(matrix.datasets(), ["calibration.txt"]);
        assert_eq!(matrix.iter().next(), Some(("blk.0.attn_k.weight", &squares(1)[..])));
        assert_eq!(matrix.get("blk.0.attn_output.weight").unwrap(), [0.0; 32]);
        // The two experts that were chosen saw 380 and 132 tokens.
        let experts = [squares(2), vec![1.0; 32]].concat().repeat(2);
        assert_eq!(matrix.get("blk.0.ffn_up_exps.weight").unwrap(), experts);
        assert_eq!(matrix.get("output.weight"), None);
    }
}

#[test]
fn the_oldest_files_end_after_their_entries() {
    let file = fixture(FORMS[1]);
    let matrix = ImportanceMatrix::parse(&file[..file.len() - 8 - "calibration.txt".len()]).unwrap();
    assert_eq!((matrix.len(), matrix.chunk_count(), matrix.datasets().len()), (8, None, 0));
}

#[test]
fn damage_is_refused_or_gives_usable_numbers() {
    for mut file in FORMS.map(fixture) {
        for position in (0..file.len()).step_by(3) {
            file[position] ^= 0xc0;
            for damaged in [&file[..], &file[..position]] {
                let matrix = ImportanceMatrix::parse(damaged).unwrap_or_default();
                assert!(matrix.iter().flat_map(|entry| entry.1).all(|x| x.is_finite() && *x >= 0.0));
            }
            file[position] ^= 0xc0;
        }
    }
}

#[test]
fn other_files_are_refused_with_the_reason() {
    let refuses = |tensors: &[(&str, &[f32])], words: &str| {
        let (mut writer, mut file) = (Writer::new(ByteOrder::Little), Vec::new());
        for &(name, values) in tensors {
            writer.add_tensor(name, TensorType::F32, &[values.len() as u64]).unwrap();
        }
        let bytes = |values: &[f32]| values.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<_>>();
        writer.finish().unwrap().write(&mut file, tensors.iter().map(|tensor| bytes(tensor.1))).unwrap();
        assert_error(ImportanceMatrix::parse(&file), ErrorKind::Malformed, words);
    };
    refuses(&[], "has no entries");
    refuses(&[("output.weight", &[1.0])], r#"tensor "output.weight": it holds neither sums nor counts"#);
    refuses(&[("w.in_sum2", &[1.0])], r#"no ".counts" beside it"#);
    refuses(&[("w.counts", &[1.0])], r#"no ".in_sum2" beside it"#);
    refuses(&[("w.in_sum2", &[1.0, 2.0]), ("w.counts", &[1.0, 1.0])], "shape [2] have 2 counts");
    refuses(&[("w.in_sum2", &[1.0, f32::NAN]), ("w.counts", &[1.0])], "its number 1 is NaN");
    assert_error(ImportanceMatrix::parse(b"Once upon a time"), ErrorKind::Truncated, "importance matrix");
}
