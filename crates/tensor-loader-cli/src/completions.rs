//! `completions`: a script for a shell.

use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::{Arguments, output};

#[derive(Args)]
pub(crate) struct Completions {
    /// The shell that will read the script
    shell: Shell,
}

impl Completions {
    pub(crate) fn run(&self) -> Result<()> {
        // The generator panics if its writer fails, so it gets one that cannot.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Arguments::command(), crate::NAME, &mut script);
        output::data(|out| Ok(out.write_all(&script)?))
    }
}
