//! Python environments with pinned packages, set up on first use under `target/python`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::process::CommandExt;
use crate::workspace;

/// The one version that both PyTorch 1.13 and the newest support.
const PYTHON_VERSION: &str = "3.11";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Environment {
    /// The newest PyTorch, NumPy, CTranslate2, safetensors and transformers.
    Newest,
    /// PyTorch 1.13 with NumPy 1.
    Old,
    /// `Newest`, and the producers of quantized models on its import path.
    Quantizers,
    /// `Newest`, and llm-compressor on its import path.
    Compressor,
    /// `Newest`, and timm on its import path.
    Vision,
    /// ONNX, h5py, Keras, TensorFlow, Flax and Orbax.
    Frameworks,
    /// maturin, pytest and the libraries that the wheel's tests meet.
    Wheel,
    /// `Wheel`, and Zig on its import path.
    Zig,
    /// `Wheel`, and as much of vLLM on its import path as loading a model needs.
    Vllm,
}

impl Environment {
    /// The path of this environment's `python`.
    pub(crate) fn interpreter(self) -> Result<PathBuf> {
        let name = match self {
            Self::Newest | Self::Quantizers | Self::Compressor | Self::Vision => "newest",
            Self::Old => "old",
            Self::Frameworks => "frameworks",
            Self::Wheel | Self::Zig | Self::Vllm => "wheel",
        };
        let (folder, requirements) = folder_and_requirements(name)?;
        let interpreter = interpreter_in(&folder);
        if !interpreter.exists() {
            eprintln!("Setting up {}", folder.display());
            uv()?.args(["venv", "--python", PYTHON_VERSION]).arg(&folder).run()?;
        }
        uv()?.args(["pip", "install", "--python"]).arg(&folder).arg("-r").arg(requirements).run()?;
        Ok(interpreter)
    }

    /// A command that runs the module or package `name` of `xtask/python`.
    pub(crate) fn script(self, name: &str) -> Result<Command> {
        let interpreter = self.interpreter()?;
        let mut script = script_for(&interpreter, name);
        let additions = match self {
            Self::Quantizers => Some("quantizers"),
            Self::Compressor => Some("compressor"),
            Self::Vision => Some("vision"),
            Self::Zig => Some("zig"),
            Self::Vllm => Some("vllm"),
            _ => None,
        };
        if let Some(name) = additions {
            let (folder, requirements) = folder_and_requirements(name)?;
            let mut install = uv()?;
            install.args(["pip", "install", "--no-deps", "--python"]).arg(interpreter);
            install.arg("--target").arg(&folder).arg("-r").arg(requirements).run()?;
            script.env("PYTHONPATH", std::env::join_paths([scripts_folder(), folder])?);
        }
        Ok(script)
    }
}

/// As [`Environment::script`], for one that needs only the standard library.
pub(crate) fn standard_script(name: &str) -> Command {
    script_for(Path::new("python3"), name)
}

fn script_for(interpreter: &Path, name: &str) -> Command {
    let mut python = Command::new(interpreter);
    // `-P` keeps the current folder, where `fixtures` is data and not code, off the import path.
    python.env("PYTHONPATH", scripts_folder()).args(["-P", "-u", "-m", name]);
    python
}

fn scripts_folder() -> PathBuf {
    workspace::root().join("xtask/python")
}

fn uv() -> Result<Command> {
    let (folder, requirements) = folder_and_requirements("uv")?;
    let interpreter = interpreter_in(&folder);
    if !interpreter.exists() {
        let system_python = if cfg!(windows) { "python" } else { "python3" };
        Command::new(system_python).args(["-m", "venv"]).arg(&folder).run()?;
    }
    Command::new(&interpreter)
        .args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r"])
        .arg(requirements)
        .run()?;
    let mut uv = Command::new(interpreter);
    uv.args(["-m", "uv", "--quiet"]);
    Ok(uv)
}

fn folder_and_requirements(name: &str) -> Result<(PathBuf, PathBuf)> {
    let folder = workspace::target_folder()?.join("python").join(name);
    Ok((folder, scripts_folder().join(format!("requirements/{name}.txt"))))
}

fn interpreter_in(folder: &Path) -> PathBuf {
    folder.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" })
}
