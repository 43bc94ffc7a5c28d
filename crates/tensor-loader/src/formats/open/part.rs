//! Finds out whether a file that was opened alone belongs to a folder of ranks.

use super::row::{Formats, LoneFile};
use crate::Result;
use crate::catalog::{Catalog, Part};
use crate::source::Address;

impl Formats {
    /// `catalog` was read from `address`, or from bytes. A folder of ranks is no part itself.
    pub(crate) fn part(self, catalog: &Catalog, address: Option<&Address>) -> Result<Option<Part>> {
        if self.rows.iter().any(|row| row.format == catalog.format && row.is_part.is_ok()) {
            return Ok(None);
        }
        let (name, folder) =
            (address.map(Address::file_name).unwrap_or_default(), address.map(Address::parent));
        let file = LoneFile { catalog, name, folder: folder.as_ref() };
        for row in self.rows {
            if row.is_part.map_or(Ok(false), |is_part| is_part(&file))? {
                return Ok(Some(Part { format: row.format, folder: folder.as_ref().map(Address::label) }));
            }
        }
        Ok(None)
    }
}
