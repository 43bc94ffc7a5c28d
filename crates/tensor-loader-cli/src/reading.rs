//! The flags that every command takes: how files are opened and read.

use clap::Args;
use tensor_loader::{Limit, OpenOptions};

#[derive(Args)]
#[command(next_help_heading = "Reading", next_display_order = 100)]
pub(crate) struct Reading {
    #[arg(long, global = true, value_name = "NAME=VALUE", value_parser = parse_limit)]
    #[arg(help = format!("Set a limit on what a file may cost, as in expansion=8GiB [names: {}]", Limit::names()))]
    limit: Vec<(Limit, u64)>,
    /// Use at most this many threads [default: all cores]
    #[arg(long, global = true, value_name = "COUNT")]
    threads: Option<usize>,
    /// Read files into memory instead of mapping them
    #[arg(long, global = true)]
    no_mmap: bool,
    /// Read through the system's cache even what is not in it yet, so that the next run finds it there
    #[arg(long, global = true)]
    no_direct_io: bool,
    /// Check the CRC of every zip entry, also of those that the command would not read
    #[arg(long, global = true)]
    verify_checksums: bool,
    /// Do not check the CRC of the zip entries that are read
    #[arg(long, global = true)]
    no_verify_reads: bool,
    /// Declare that this unknown setting of a quantizer or an adapter does not change the weights
    #[arg(long, global = true, value_name = "SETTING")]
    vouch_for: Vec<String>,
}

impl Reading {
    pub(crate) fn options(&self) -> OpenOptions {
        let options = OpenOptions::default()
            .threads(self.threads.unwrap_or(0))
            .mmap(!self.no_mmap)
            .direct_io(!self.no_direct_io)
            .verify_reads(!self.no_verify_reads)
            .verify_checksums(self.verify_checksums);
        let options = self.vouch_for.iter().fold(options, OpenOptions::vouch_for);
        self.limit.iter().fold(options, |options, &(limit, value)| options.limit(limit, value))
    }
}

fn parse_limit(setting: &str) -> Result<(Limit, u64), String> {
    let (name, value) = setting.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.parse()?, parse_size(value)?))
}

pub(crate) fn parse_size(text: &str) -> Result<u64, String> {
    parse_size::parse_size(text).map_err(|_| "expected a number such as 4096, 500MB or 2GiB".into())
}
