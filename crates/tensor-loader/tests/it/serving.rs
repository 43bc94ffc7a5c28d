//! What a folder gets of its source, and what it keeps of its own.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tensor_loader::{DType, Result, SaveOptions, Tensor, Weights, save};

use crate::{contents, fixture};

const CONFIG: (&str, &str) = ("config.json", r#"{"model_type": "toy"}"#);

fn write(folder: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::write(folder.join(name), text).unwrap();
    }
}

fn put_weights(file: PathBuf, name: &str) {
    save(file, [Tensor::from_slice(name, &[1.0f32; 4], &[2, 2]).unwrap()]).unwrap();
}

fn model(files: &[(&str, &str)]) -> TempDir {
    let folder = crate::scratch();
    put_weights(folder.path().join("model.safetensors"), "l.weight");
    write(folder.path(), &[&[CONFIG], files].concat());
    folder
}

/// Gives the notices, a line each.
fn convert(source: &Path, target: &Path) -> Result<String> {
    let notices = SaveOptions::new().overwrite(true).save_model(target.join(""), &Weights::open(source)?)?;
    Ok(notices.iter().map(|notice| format!("{}: {}\n", notice.what(), notice.names().join(" "))).collect())
}

/// All files below `folder`, sorted and joined by spaces.
fn listing(folder: &Path) -> String {
    let entry = |entry: std::io::Result<fs::DirEntry>| {
        let (path, name) =
            entry.map(|entry| (entry.path(), entry.file_name().into_string().unwrap())).unwrap();
        match path.is_dir() {
            true => listing(&path).split(' ').map(|inner| format!("{name}/{inner}")).collect(),
            false => vec![name],
        }
    };
    let mut names: Vec<_> = folder.read_dir().unwrap().flat_map(entry).collect();
    names.sort();
    names.join(" ")
}

#[test]
fn only_what_loading_reads_is_copied_and_the_rest_is_named() {
    let source = model(&[
        ("config.json", r#"{"auto_map": {"AutoModel": "owner/name--modeling_toy.Toy"}}"#),
        ("modeling_toy.py", "from .layers import Layer\n# see train.py\nWORDS = 'words.dat'\nload('.env')"),
        (".env", ""),
        ("layers.py", "from . import kernels"),
        ("kernels.py", ""),
        ("words.dat", ""),
        ("train.py", ""),
        ("token.txt", ""),
        ("spiece.model", ""),
        ("modules.json", r#"[{"path": ""}, {"path": "1_Pooling"}]"#),
        ("1_Pooling/config.json", "{}"),
        ("1_Pooling/notes.csv", ""),
        ("10_Epochs/config.json", "{}"),
        ("10_rounds/optimizer.pt", ""),
    ]);
    let target = crate::scratch();
    let notices = convert(source.path(), target.path()).unwrap();
    assert_eq!(
        listing(target.path()),
        "1_Pooling/config.json config.json kernels.py layers.py model.safetensors modeling_toy.py modules.json \
         spiece.model words.dat"
    );
    assert_eq!(
        notices,
        "copied, as the model's own code needs them: kernels.py layers.py modeling_toy.py words.dat\n\
         side files left behind: .env token.txt train.py 10_Epochs/config.json 1_Pooling/notes.csv\n\
         folders left behind: 10_rounds\n"
    );
}

#[test]
fn overwriting_replaces_a_model_and_nothing_else() {
    let mine = [("README.md", "mine"), ("recipe.yaml", "mine"), ("train.py", "mine")];
    let source = model(&[("README.md", "theirs"), ("train.py", "theirs"), ("tokenizer.json", "new")]);
    let target = model(&[&mine[..], &[("merges.txt", "old"), ("quantize_config.json", "{}")]].concat());
    let notices = convert(source.path(), target.path()).unwrap();
    assert_eq!(
        listing(target.path()),
        "README.md config.json model.safetensors recipe.yaml tokenizer.json train.py"
    );
    assert!(mine.iter().all(|(name, text)| fs::read_to_string(target.path().join(name)).unwrap() == *text));
    assert!(notices.contains("left as they are: README.md recipe.yaml train.py"), "{notices}");

    assert!(notices.contains("earlier model: merges.txt quantize_config.json"), "{notices}");
    write(target.path(), &[("params.json", "mine"), ("medical_vocabulary.txt", "mine")]);
    convert(source.path(), target.path()).unwrap();
    assert!(listing(target.path()).contains("medical_vocabulary.txt model.safetensors params.json"));

    // Without old weights, nothing shows that a file of a usual name was a model's.
    let project = crate::scratch();
    write(project.path(), &[("params.json", "mine"), ("vocab.txt", "mine")]);
    write(project.path(), &[("config.json", "mine")]);
    assert!(convert(source.path(), project.path()).unwrap_err().to_string().contains("config.json"));
    fs::remove_file(project.path().join("config.json")).unwrap();
    convert(source.path(), project.path()).unwrap();
    assert!(listing(project.path()).contains("params.json tokenizer.json vocab.txt"));
}

#[test]
fn adapter_and_model_do_not_displace_each_other() {
    let (base, adapter) = (model(&[("tokenizer.json", "base")]), crate::scratch());
    put_weights(adapter.path().join("adapter_model.safetensors"), "base_model.model.l.lora_A.weight");
    write(adapter.path(), &[("adapter_config.json", "{}"), ("tokenizer.json", "adapter")]);
    let before = listing(adapter.path());
    assert!(convert(base.path(), adapter.path()).unwrap_err().to_string().contains("holds an adapter"));
    assert_eq!(listing(adapter.path()), before);

    convert(adapter.path(), base.path()).unwrap();
    assert_eq!(fs::read_to_string(base.path().join("tokenizer.json")).unwrap(), "base");
    let target = crate::scratch();
    assert!(convert(base.path(), target.path()).unwrap().contains("not merged"));
    assert_eq!(listing(target.path()), "config.json model.safetensors tokenizer.json");
}

#[test]
fn no_file_of_the_source_is_a_target() {
    let run = model(&[("optimizer.pt", "")]);
    let replacing = SaveOptions::new().overwrite(true);
    assert!(
        replacing.plan_model(run.path().join("optimizer.pt"), &Weights::open(run.path()).unwrap()).is_err()
    );
    for (case, opened) in
        [("split/zero3", ""), ("split/dtensor", ""), ("gguf/split", "tiny-00002-of-00003.gguf")]
    {
        let copy = crate::scratch();
        let names = listing(&fixture(case));
        for name in names.split(' ') {
            fs::create_dir_all(copy.path().join(name).parent().unwrap()).unwrap();
            fs::copy(fixture(case).join(name), copy.path().join(name)).unwrap();
        }
        let model =
            Weights::open(copy.path().join(opened).components().as_path()).unwrap().dequantized().unwrap();
        let ranks: Vec<_> =
            names.split(' ').filter(|name| name.ends_with(".gguf") || name.contains("_rank_")).collect();
        assert!(ranks.len() > 1);
        for rank in ranks.into_iter().filter(|name| model.files().get(name).is_none()) {
            let error =
                SaveOptions::new().overwrite(true).plan_model(copy.path().join(rank), &model).unwrap_err();
            assert!(error.to_string().contains("replace the source"), "{rank}: {error}");
        }
    }
}

#[test]
fn eight_bit_floats_without_scales_go_only_into_a_file() {
    let (source, target) = (model(&[]), crate::scratch());
    let narrow = Weights::open(source.path()).unwrap().cast(DType::Float8E4M3Fn).unwrap();
    let error = SaveOptions::new().save_model(target.path().join(""), &narrow).unwrap_err();
    assert!(error.to_string().contains("no scales"), "{error}");
    SaveOptions::new().save_model(target.path().join("a.safetensors"), &narrow).unwrap();
}

#[test]
fn pipeline_is_written_with_all_its_components() {
    let (source, target) = (crate::scratch(), crate::scratch());
    let index = r#"{"unet": ["diffusers", "UNet"], "text_encoder": ["transformers", "Clip"],
        "scheduler": ["diffusers", "Scheduler"], "safety_checker": [null, null]}"#;
    let unet = ("unet/config.json", r#"{"_diffusers_version": "0.43"}"#);
    let others = [("text_encoder/config.json", CONFIG.1), ("scheduler/scheduler_config.json", "{}")];
    write(source.path(), &[&[("model_index.json", index), unet][..], &others].concat());
    put_weights(source.path().join("unet/diffusion_pytorch_model.safetensors"), "conv.weight");
    put_weights(source.path().join("text_encoder/model.safetensors"), "fc.weight");
    for _ in 0..2 {
        assert_eq!(convert(source.path(), target.path()).unwrap(), "");
        assert_eq!(listing(target.path()), listing(source.path()));
    }
    let pipeline = Weights::open(target.path()).unwrap();
    assert_eq!(contents(&pipeline), contents(&Weights::open(source.path()).unwrap()));

    let alone = crate::scratch();
    SaveOptions::new().save_model(alone.path().join(""), &pipeline.subtree("unet").unwrap()).unwrap();
    assert_eq!(listing(alone.path()), "config.json diffusion_pytorch_model.safetensors");

    let (fewer, without) = (crate::scratch(), pipeline.filtered(|name| name.starts_with("unet.")).unwrap());
    SaveOptions::new().save_model(fewer.path().join(""), &without).unwrap();
    assert!(!fewer.path().join("text_encoder").exists());
    assert!(Weights::open(fewer.path()).unwrap().skipped().is_empty());
}

#[test]
fn subfolders_of_a_processor_are_copied() {
    let files = ["alphabet.json", "language_model/5gram.bin", "qformer_tokenizer/vocab.txt"];
    let (source, target) = (model(&files.map(|name| (name, "{}"))), crate::scratch());
    assert_eq!(convert(source.path(), target.path()).unwrap(), "");
    assert_eq!(listing(target.path()), listing(source.path()));
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn link_is_followed_only_within_the_source() {
        let (source, home) =
            (model(&[("texts/licence", "public"), (".git/config", "token")]), model(&[("key", "private")]));
        symlink(home.path().join("key"), source.path().join("NOTICE")).unwrap();
        symlink("texts/licence", source.path().join("LICENSE")).unwrap();
        let target = crate::scratch();
        assert!(convert(source.path(), target.path()).unwrap().contains("within the source: NOTICE"));
        assert_eq!(listing(target.path()), "LICENSE config.json model.safetensors");

        for (name, to, cause) in [
            ("tokenizer.json", home.path().join("key"), "out of the source"),
            ("tokenizer.json", ".git/config".into(), "a hidden file"),
            ("1_Pooling", home.path().to_owned(), "out of the source"),
            ("tokenizer.json", home.path().join("gone"), "nowhere"),
        ] {
            symlink(to, source.path().join(name)).unwrap();
            let error = convert(source.path(), target.path()).unwrap_err().to_string();
            assert!(error.contains(name) && error.contains(cause), "{error}");
            fs::remove_file(source.path().join(name)).unwrap();
        }
    }

    #[test]
    fn links_of_the_hub_cache_are_followed() {
        let (cache, target) = (crate::scratch(), crate::scratch());
        let snapshot = cache.path().join("snapshots/0a1b");
        put_weights(snapshot.join("model.safetensors"), "l.weight");
        write(cache.path(), &[("blobs/ff", CONFIG.1)]);
        symlink("../../blobs/ff", snapshot.join("config.json")).unwrap();
        let (other, local) = (crate::scratch(), crate::scratch());
        write(other.path(), &[("models--a--b/blobs/ff", CONFIG.1)]);
        put_weights(local.path().join("model.safetensors"), "l.weight");
        symlink(other.path().join("models--a--b/blobs/ff"), local.path().join("config.json")).unwrap();
        for source in [&snapshot, cache.path(), local.path()] {
            convert(source, target.path()).unwrap();
            assert_eq!(listing(target.path()), "config.json model.safetensors");
        }
    }

    #[test]
    fn copy_keeps_its_mode() {
        let (source, target) = (model(&[("tokenizer.json", "")]), crate::scratch());
        for name in ["tokenizer.json", "config.json"] {
            fs::set_permissions(source.path().join(name), fs::Permissions::from_mode(0o600)).unwrap();
        }
        convert(source.path(), target.path()).unwrap();
        for name in ["tokenizer.json", "config.json"] {
            assert_eq!(target.path().join(name).metadata().unwrap().permissions().mode() & 0o777, 0o600);
        }
    }
}
