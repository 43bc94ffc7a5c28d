//! The flags that quantize.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Result, bail};
use clap::builder::{PossibleValue, StringValueParser, TypedValueParser};
use clap::{Arg, Args, Command};
use indexmap::IndexSet;
use regex::Regex;
use tensor_loader::{Format, QuantizeMode, Quantizer, SaveFormat};

use super::target::Target;
use crate::failure::Failure;

#[derive(Args)]
#[command(next_help_heading = "Quantizing, after all else")]
pub(super) struct Quantizing {
    /// Write GGUF in a mixture of llama.cpp, a FOLDER/ as compressed-tensors, or a CTranslate2 model from another
    #[arg(long, value_name = "TYPE", value_parser = KindParser)]
    quantize: Option<Kind>,
    /// Give this type, or keep, to the weights whose names match a regular expression; the first match counts (repeatable)
    #[arg(long, value_name = "PATTERN=TYPE", requires = "quantize")]
    tensor_type: Vec<Rule>,
    /// Weigh the errors of a mixture by this importance matrix of llama-imatrix
    #[arg(long, value_name = "FILE", requires = "quantize")]
    imatrix: Option<PathBuf>,
}

/// What a name can mean. One is both, and then the source decides.
#[derive(Clone)]
struct Kind {
    quantizer: Option<Quantizer>,
    mode: Option<QuantizeMode>,
}

/// Tells the usual names to the help and to completion scripts, but takes all that the library does.
#[derive(Clone)]
struct KindParser;

fn names() -> IndexSet<&'static str> {
    Quantizer::names().chain(QuantizeMode::ALL.iter().map(|mode| mode.name())).collect()
}

impl TypedValueParser for KindParser {
    type Value = Kind;

    fn parse_ref(&self, command: &Command, flag: Option<&Arg>, value: &OsStr) -> Result<Kind, clap::Error> {
        let parse = |name: String| match (name.parse().ok(), name.parse().ok()) {
            (None, None) => Err(format!("there are {}", Vec::from_iter(names()).join(", "))),
            (quantizer, mode) => Ok(Kind { quantizer, mode }),
        };
        StringValueParser::new().try_map(parse).parse_ref(command, flag, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(names().into_iter().map(PossibleValue::new)))
    }
}

#[derive(Clone)]
struct Rule {
    pattern: Regex,
    type_name: String,
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(rule: &str) -> Result<Self, String> {
        let (pattern, type_name) = rule.rsplit_once('=').ok_or("expected PATTERN=TYPE")?;
        Ok(Self {
            pattern: Regex::new(pattern).map_err(|error| error.to_string())?,
            type_name: type_name.into(),
        })
    }
}

impl Quantizing {
    pub(super) fn may_be_for_ctranslate2(&self) -> bool {
        self.quantize.as_ref().is_some_and(|kind| kind.mode.is_some())
    }

    /// The mode of CTranslate2 that is meant for a source in this format, if any.
    pub(super) fn mode(&self, source: Format) -> Option<QuantizeMode> {
        let Kind { quantizer, mode } = self.quantize.as_ref()?;
        mode.filter(|_| quantizer.is_none() || source == Format::CTranslate2)
    }

    pub(super) fn has_details(&self) -> bool {
        !self.tensor_type.is_empty() || self.imatrix.is_some()
    }

    /// `format` is the one that was asked for.
    pub(super) fn quantizer(&self, target: &Target, format: Option<SaveFormat>) -> Result<Option<Quantizer>> {
        let Some(mut quantizer) = self.quantize.as_ref().and_then(|kind| kind.quantizer.clone()) else {
            return Ok(None);
        };
        if quantizer.is_gguf() && target.format(format).ok() != Some(SaveFormat::Gguf) {
            let refusal = Failure::usage(format_args!("only GGUF holds {quantizer}"));
            bail!(refusal.hint("name the target NAME.gguf, or give --format gguf"));
        }
        if !quantizer.is_gguf() && !matches!(target, Target::Folder(_)) {
            let refusal =
                Failure::usage(format_args!("{quantizer} needs its settings beside it, and so a folder"));
            bail!(refusal.hint("end the target with /; for GGUF, take a type such as Q8_0"));
        }
        for Rule { pattern, type_name } in self.tensor_type.clone() {
            quantizer = quantizer
                .with_type(&type_name, move |name| pattern.is_match(name))
                .map_err(Failure::usage)?;
        }
        Ok(Some(self.imatrix.iter().try_fold(quantizer, Quantizer::with_importance)?))
    }
}
