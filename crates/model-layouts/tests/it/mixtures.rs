use model_layouts::mixtures::{Mixture, Traits, Weight, is_quantizable};

const DENSE: Traits<'_> = Traits { architecture: "llama", layers: 17, heads: 8, key_heads: 8, experts: 0 };

/// The first digit of the type of `part` in each layer. The model lists its last layer first.
fn bits(mixture: &str, traits: Traits<'_>, part: &str) -> String {
    let names = Vec::from_iter((0..traits.layers).rev().map(|layer| format!("blk.{layer}.{part}.weight")));
    let weights = Vec::from_iter(names.iter().map(|name| Weight { name, shape: &[2, 256], given: None }));
    let types = Mixture::named(mixture).unwrap().types(&traits, &weights);
    types.iter().rev().filter_map(|name| name.chars().find(char::is_ascii_digit)).collect()
}

#[test]
fn some_layers_get_more_bits() {
    assert_eq!(bits("Q4_K_M", DENSE, "attn_v"), "66446446446446666");
    assert_eq!(bits("Q5_K_M", DENSE, "ffn_down"), "66556556556556666");
    assert_eq!(bits("Q4_K_S", DENSE, "attn_qkv"), "55554444444444444");
    assert_eq!(bits("Q3_K_M", DENSE, "ffn_down"), "54444444444444444");
    assert_eq!(bits("IQ4_XS", DENSE, "ffn_down"), "55444444444444444");
    assert_eq!(bits("Q4_K_M", Traits { architecture: "falcon", ..DENSE }, "ffn_down"), "65445445445445555");
}

#[test]
fn settings_change_the_choice() {
    let first = |mixture, traits, part| bits(mixture, traits, part).remove(0);
    assert_eq!([8, 2].map(|key_heads| first("Q2_K", Traits { key_heads, ..DENSE }, "attn_v")), ['3', '4']);
    assert_eq!([4, 8].map(|experts| first("Q4_K_M", Traits { experts, ..DENSE }, "attn_k")), ['4', '8']);
    assert_eq!(
        [79, 80].map(|layers| first("Q3_K_S", Traits { layers, key_heads: 1, ..DENSE }, "attn_v")),
        ['3', '5']
    );
}

#[test]
fn the_embedding_stands_in_for_a_missing_output() {
    let weights =
        ["token_embd.weight", "output.weight"].map(|name| Weight { name, shape: &[2, 256], given: None });
    let mixture = Mixture::named("Q4_0").unwrap();
    assert_eq!(mixture.types(&DENSE, &weights), ["Q4_0", "Q6_K"]);
    assert_eq!(mixture.types(&DENSE, &weights[..1]), ["Q6_K"]);
}

#[test]
fn only_matrices_of_weights_are_quantized() {
    assert!(is_quantizable("blk.0.ffn_up_exps.weight", &[2, 1, 32]));
    assert!(!is_quantizable("blk.0.ffn_gate_inp_shexp.weight", &[1, 32]));
    for name in ["blk.0.ffn_gate_inp.weight", "blk.0.attn_q_norm.weight", "blk.0.ffn_up_exps.bias"] {
        assert!(!is_quantizable(name, &[2, 32]), "{name}");
    }
}
