//! A model without its data.

use crate::{Alias, Awq, Model, Quantization, Result, Variable};

/// The headers of a `model.bin`, for a file that is not in memory.
///
/// It answers as a [`Model`] does, except that each variable's [`data`](Variable::data) is empty. That lies in the
/// file at its [`offset`](Variable::offset), and has [`byte_len`](Variable::byte_len) bytes.
#[derive(Clone, Debug)]
pub struct Outline {
    pub(crate) model: Model<'static>,
    pub(crate) end: u64,
}

impl Outline {
    /// As [`Model::version`].
    pub fn version(&self) -> u32 {
        self.model.version()
    }

    /// As [`Model::spec`].
    pub fn spec(&self) -> &str {
        self.model.spec()
    }

    /// As [`Model::revision`].
    pub fn revision(&self) -> u32 {
        self.model.revision()
    }

    /// As [`Model::variables`].
    pub fn variables(&self) -> &[Variable<'static>] {
        self.model.variables()
    }

    /// As [`Model::aliases`].
    pub fn aliases(&self) -> impl ExactSizeIterator<Item = Alias<'_>> + Clone {
        self.model.aliases()
    }

    /// As [`Model::get`].
    pub fn get(&self, name: &str) -> Option<&Variable<'static>> {
        self.model.get(name)
    }

    /// As [`Model::quantization`].
    ///
    /// # Errors
    ///
    /// Likewise.
    pub fn quantization(&self, name: &str, awq: Option<Awq>) -> Result<Option<Quantization<'_>>> {
        self.model.quantization(name, awq)
    }

    /// Where the model ends. The file may go on.
    pub fn end(&self) -> u64 {
        self.end
    }
}
