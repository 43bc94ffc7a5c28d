//! Finds what would run code in the formats that are no pickles. Their readers say where it is.

use super::Search;
use crate::catalog::Builder;
use crate::context::{Context, Finding};
use crate::error::{bail, error};
use crate::formats::FORMATS;
use crate::hub::CONFIG;
use crate::scan::signs::{self, Expect};
use crate::scan::{Import, keras};
use crate::source::{Bytes, Region, Storage};
use crate::{ErrorKind, Limit, Result};

impl Search {
    /// Takes what the readers of `input` have noted.
    pub(super) fn take_findings(&mut self, input: &Context, place: &str) {
        for finding in input.take_findings() {
            let judged = match finding {
                Finding::Code(name) => self.code(name, place),
                Finding::Unread(what) => Err(error!(Unsupported, "{what}")),
                Finding::Text(name, text) => {
                    let (text, place) = (Bytes::held(&self.context, text), format!("{place}: {name:?}"));
                    // HDF5 ends a string at its first zero.
                    let string = text.split(|&byte| byte == 0).next().unwrap_or_default();
                    self.pickle(&text, &place, Expect::Anything, 1).and_then(|_| self.config(string, &place))
                }
            };
            self.report(place, judged);
        }
    }

    fn code(&mut self, name: String, place: &str) -> Result<()> {
        self.import(("", &name.clone()), Import { name, place: place.to_owned(), is_harmless: false })
    }

    fn config(&mut self, text: &[u8], place: &str) -> Result<()> {
        if !keras::may_be_config(text) {
            return Ok(());
        }
        self.context.charge_header(text.len() as u64)?;
        keras::code(text)?.into_iter().try_for_each(|name| self.code(name, place))
    }

    /// Searches a file that by its name or its `head` may describe a model.
    pub(super) fn as_config(
        &mut self,
        name: &str,
        head: &[u8],
        open: impl FnOnce() -> Result<Region>,
        place: &str,
    ) -> Result<()> {
        if name.rsplit(['/', '\\']).next() != Some(CONFIG) && !keras::may_be_config(head) {
            return Ok(());
        }
        let searched = open().and_then(|file| {
            self.context.check(Limit::HeaderBytes, file.len())?;
            let text = file.load()?;
            if text.contains(&0) {
                bail!(Malformed, "it is not in UTF-8, and Python may read it all the same");
            }
            self.config(&text, place)
        });
        match searched {
            Err(error) if error.kind() == ErrorKind::Io => return Err(error),
            // Other programs keep lines of JSON with the same key.
            Err(error) if error.kind() == ErrorKind::Malformed && name.ends_with(".jsonl") => {}
            searched => self.report(place, searched),
        }
        Ok(())
    }

    /// Searches a member that opening its archive may pass over, in favour of other weights.
    pub(super) fn as_model(&mut self, name: &str, member: &Storage, head: &[u8], place: &str) -> Result<()> {
        self.as_config(name, head, || member.region(), place)?;
        // The storages of a checkpoint have bare numbers for names, and may start like anything.
        let is_bare = name.rsplit('/').next().is_some_and(|last| !last.contains('.'));
        let is_model = match FORMATS.signed(head) {
            Some(_) => FORMATS.yielding(head, || member.region())?.is_some(),
            None if is_bare => false,
            None if FORMATS.passes_probe(head, || member.region())? => true,
            None if signs::is_in_place_of_graph(name, head) => return Err(FORMATS.unknown(head)),
            None => false,
        };
        if !is_model {
            return Ok(());
        }
        let context = self.context.clone();
        context.keep_findings();
        let opened = FORMATS.read(&mut Builder::new(&context), &member.region()?);
        self.take_findings(&context, place);
        opened
    }
}
