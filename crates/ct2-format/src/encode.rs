//! Writing the container, in the layout of any version. The `parse` module shows the layouts.

use std::io::{BufWriter, Write};

use crate::model::{FIRST_WITH_ALIASES, FIRST_WITH_SPEC, FIRST_WITH_TYPE_IDS};
use crate::variable::byte_len;
use crate::{DType, Error, ErrorKind, Model, Result};

const BUFFER_LEN: usize = 256 * 1024;
const MAX_NAME_LEN: usize = u16::MAX as usize - 1;

pub(crate) fn check_name(name: &str) -> Result<()> {
    if name.len() > MAX_NAME_LEN || name.contains('\0') {
        let message = format!("a name must have at most {MAX_NAME_LEN} bytes, and no NUL");
        return Err(Error::new(ErrorKind::Unsupported, message).in_variable(name));
    }
    Ok(())
}

/// Checks that a variable's header fits the format's fields, and gives the length of its data.
pub(crate) fn check_variable(name: &str, dtype: DType, shape: &[usize]) -> Result<usize> {
    check_name(name)?;
    let unsupported = |message| Error::new(ErrorKind::Unsupported, message).in_variable(name);
    if u8::try_from(shape.len()).is_err() {
        return Err(unsupported(format!("rank {} is above the format's limit of 255", shape.len())));
    }
    let fits = |number: &usize| u32::try_from(*number).is_ok();
    byte_len(dtype, shape).filter(|len| fits(len) && shape.iter().all(fits)).ok_or_else(|| {
        unsupported(format!("{dtype} of shape {shape:?} is too large: a variable must stay under 4 GiB"))
    })
}

/// Emits the parts of a file, in the caller's order.
pub(crate) struct Encoder<W: Write> {
    out: BufWriter<W>,
    version: u32,
}

impl<W: Write> Encoder<W> {
    /// Starts a file with the spec and revision of `model`.
    pub(crate) fn start(out: W, version: u32, model: &Model<'_>, variable_count: usize) -> Result<Self> {
        let mut encoder = Self { out: BufWriter::with_capacity(BUFFER_LEN, out), version };
        encoder.bytes(&version.to_le_bytes())?;
        if version >= FIRST_WITH_SPEC {
            encoder.string(model.spec())?;
            encoder.bytes(&model.revision().to_le_bytes())?;
        }
        encoder.u32(variable_count)?;
        Ok(encoder)
    }

    /// Writes a variable up to its data, which must follow through [`bytes`](Self::bytes).
    pub(crate) fn header(&mut self, name: &str, dtype: DType, shape: &[usize]) -> Result<()> {
        let len = check_variable(name, dtype, shape)?;
        self.string(name)?;
        self.bytes(&[shape.len() as u8])?;
        shape.iter().try_for_each(|&dimension| self.u32(dimension))?;
        let (code, count) = match self.version {
            FIRST_WITH_TYPE_IDS.. => (dtype.id(), len),
            _ => (dtype.size() as u8, len / dtype.size()),
        };
        self.bytes(&[code])?;
        self.u32(count)
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.out.write_all(bytes).map_err(Error::writing)
    }

    /// Ends the file with its aliases, each a name and a target.
    pub(crate) fn finish(mut self, aliases: &[(&str, &str)]) -> Result<()> {
        if self.version >= FIRST_WITH_ALIASES {
            self.u32(aliases.len())?;
            for (name, target) in aliases {
                self.string(name)?;
                self.string(target)?;
            }
        }
        self.out.flush().map_err(Error::writing)
    }

    fn string(&mut self, text: &str) -> Result<()> {
        check_name(text)?;
        self.bytes(&(text.len() as u16 + 1).to_le_bytes())?;
        self.bytes(text.as_bytes())?;
        self.bytes(&[0])
    }

    fn u32(&mut self, number: usize) -> Result<()> {
        let too_large =
            |_| Error::new(ErrorKind::Unsupported, format!("a count of {number} exceeds 32 bits"));
        self.bytes(&u32::try_from(number).map_err(too_large)?.to_le_bytes())
    }
}
