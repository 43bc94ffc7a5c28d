//! Reads what consists of several files. Here names do count, since they are the folder's format.

use super::numbered::{sort_versions, version_under_way};
use super::row::{Formats, Row};
use crate::catalog::Builder;
use crate::container::Folder;
use crate::hub::weights;
use crate::{Format, Result};

/// A folder whose files are together of one format.
struct MarkedFolder {
    subfolder: String,
    row: usize,
    marker: String,
}

/// The ways to cut a name into a folder and a marker, which can lie one level down.
fn cuts(name: &str) -> impl Iterator<Item = (&str, &str)> {
    name.rmatch_indices('/').map(|(slash, _)| slash + 1).chain([0]).take(2).map(|at| name.split_at(at))
}

impl Formats {
    /// Reads the folder as the format that `marker` marks, with `file` in its place. Says whether there is one.
    pub(super) fn read_marked(
        self,
        builder: &mut Builder,
        folder: &mut Folder<'_>,
        marker: &str,
        file: &str,
    ) -> Result<bool> {
        for row in 0..self.rows.len() {
            if (self.rows[row].is_marker)(marker) && self.is_confirmed(row, folder, marker)? {
                return self.read_folder(row, builder, folder, file).map(|()| true);
            }
        }
        Ok(false)
    }

    /// Reads the marked folders in a folder, and says whether there was any.
    ///
    /// People zip a model together with its folder, so they are looked for at any depth.
    pub(crate) fn read_marked_folders(self, builder: &mut Builder, folder: &mut Folder<'_>) -> Result<bool> {
        self.read_marked_folders_of(builder, folder, |_| true)
    }

    /// As [`read_marked_folders`](Self::read_marked_folders), for some of the rows.
    pub(super) fn read_marked_folders_of(
        self,
        builder: &mut Builder,
        folder: &mut Folder<'_>,
        is_wanted: fn(&Row) -> bool,
    ) -> Result<bool> {
        let found = self.marked_folders(folder, is_wanted)?;
        if found.len() > 1 {
            builder.set_format(Format::Archive);
        }
        for MarkedFolder { subfolder, row, marker } in &found {
            // Each looks through all names once more.
            builder.charge(folder.len() / 16, 0)?;
            let name = if found.len() > 1 { subfolder.trim_end_matches('/') } else { "" };
            builder.under_name(name, |builder| {
                folder.within(subfolder, |folder| self.read_folder(*row, builder, folder, marker))
            })?;
        }
        Ok(!found.is_empty())
    }

    /// Whether the folder holds a checkpoint that is split by rank. This leaves its listing as it is.
    pub(super) fn has_ranks(self, folder: &Folder<'_>) -> Result<bool> {
        self.is_marked(folder, |row| row.is_part.is_ok())
    }

    /// Whether the folder is one of these rows. This leaves its listing as it is.
    pub(super) fn is_marked(self, folder: &Folder<'_>, is_wanted: fn(&Row) -> bool) -> Result<bool> {
        Ok(!self.marked_folders(&mut folder.around(""), is_wanted)?.is_empty())
    }

    fn marked_folders(
        self,
        folder: &mut Folder<'_>,
        is_wanted: fn(&Row) -> bool,
    ) -> Result<Vec<MarkedFolder>> {
        // Nearly all names are those of storages, which are bare numbers.
        let is_number = |name: &str| name.trim_end_matches(|last: char| last.is_ascii_digit()).ends_with('/');
        let names = folder.names().filter(|(_, name)| !is_number(name));
        let mut marked = Vec::new();
        for (_, name) in names {
            for (row, format) in self.rows.iter().enumerate().filter(|(_, format)| is_wanted(format)) {
                if let Some((subfolder, marker)) = cuts(name).find(|(_, marker)| (format.is_marker)(marker)) {
                    marked.push(MarkedFolder {
                        subfolder: subfolder.to_owned(),
                        row,
                        marker: marker.to_owned(),
                    });
                }
            }
        }
        let yields = |each: &MarkedFolder| self.rows[each.row].yields;
        let is_usual =
            |(_, name): (_, &str)| weights::single_files().any(|usual| cuts(name).any(|cut| cut.1 == usual));
        if marked.iter().any(yields) && folder.names().any(is_usual) {
            marked.retain(|each| !yields(each));
        }
        let mut found = Vec::new();
        for each in marked {
            if folder.within(&each.subfolder, |folder| self.is_confirmed(each.row, folder, &each.marker))? {
                found.push(each);
            }
        }
        // Whatever lies deeper belongs to the outermost, and within one folder the first row wins.
        let depth = |each: &MarkedFolder| (yields(each), each.subfolder.matches('/').count());
        let outermost = found.iter().map(depth).min();
        found.retain(|each| Some(depth(each)) == outermost);
        found.sort_by(|a, b| (&a.subfolder, a.row, &a.marker).cmp(&(&b.subfolder, b.row, &b.marker)));
        found.dedup_by(|a, b| a.subfolder == b.subfolder);
        let is_under_way =
            |each: &MarkedFolder| version_under_way(each.subfolder.trim_end_matches('/')).is_some();
        if !found.iter().all(is_under_way) {
            found.retain(|each| !is_under_way(each));
        }
        if found.iter().all(|each| self.rows[each.row].is_versioned)
            && sort_versions(&mut found, |each| each.subfolder.trim_end_matches('/'))
        {
            let last = if found.len() > 1 { self.first_finished(folder, &found)? } else { None };
            found.drain(..last.unwrap_or(0));
            found.truncate(1);
        }
        Ok(found)
    }

    /// Whether the folder is a version that its producer would load.
    pub(super) fn is_finished_version(self, folder: &mut Folder<'_>) -> Result<bool> {
        let found = self.marked_folders(folder, |row| row.is_versioned)?;
        Ok(self.first_finished(folder, &found)?.is_some())
    }

    fn first_finished(self, folder: &mut Folder<'_>, found: &[MarkedFolder]) -> Result<Option<usize>> {
        for (position, MarkedFolder { subfolder, row, marker }) in found.iter().enumerate() {
            let Ok(is_finished) = self.rows[*row].is_finished else { return Ok(Some(position)) };
            if folder.within(subfolder, |folder| is_finished(folder, marker))? {
                return Ok(Some(position));
            }
        }
        Ok(None)
    }

    fn is_confirmed(self, row: usize, folder: &mut Folder<'_>, marker: &str) -> Result<bool> {
        let row = &self.rows[row];
        Ok(row.companions.iter().all(|choices| choices.iter().any(|name| folder.has(name)))
            && (row.confirm)(folder, marker)?)
    }

    fn read_folder(
        self,
        row: usize,
        builder: &mut Builder,
        folder: &mut Folder<'_>,
        marker: &str,
    ) -> Result<()> {
        let row = &self.rows[row];
        builder.set_format(row.format);
        row.available(row.read_folder)?(builder, folder, marker, self)
    }
}
