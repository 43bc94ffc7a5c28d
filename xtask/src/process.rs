//! Child processes whose failure is an error.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub(crate) trait CommandExt {
    /// Runs the command to its end.
    fn run(&mut self) -> Result<()>;

    /// Runs the command to its end and returns its stdout.
    fn read(&mut self) -> Result<String>;
}

impl CommandExt for Command {
    fn run(&mut self) -> Result<()> {
        self.stdout(Stdio::inherit()).read().map(drop)
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot start {self:?}"))?;
        ensure!(output.status.success(), "{self:?} ended with {}", output.status);
        Ok(String::from_utf8(output.stdout)?)
    }
}
