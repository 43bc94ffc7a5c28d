//! `PREFIX.index` with its data files, and the folder that holds them.

use std::collections::BTreeSet;
use std::sync::Arc;

use tensorflow_format::DataType;
use tensorflow_format::checkpoint::{self, Index, Variable};

use super::tensors::{self};
use crate::Result;
use crate::catalog::Builder;
use crate::container::Folder;
use crate::container::protobuf::{self, convert_error};
use crate::error::{bail, error};
use crate::formats::open::{Formats, Surroundings};
use crate::offsets::capped;
use crate::source::{Framing, Region, Storage, Sum};
use crate::view::{Encoding, Piece, Stored, View, dims, row_major_strides, window};

const INDEX: &str = ".index";
/// Names the current checkpoint of its folder.
const STATE: &str = "checkpoint";
/// It lists at most a few hundred paths.
const LONGEST_STATE: usize = 1 << 20;

pub(crate) fn probe(file: &Region) -> Result<bool> {
    Ok(checkpoint::is_index(&file.head(128)?))
}

pub(crate) fn is_marker(name: &str) -> bool {
    name == STATE || name.ends_with(INDEX)
}

/// Other programs use both names too.
pub(crate) fn is_marked(folder: &mut Folder<'_>, marker: &str) -> Result<bool> {
    match marker {
        STATE => Ok(current_prefix(folder)?.is_some()),
        _ => folder.get(marker)?.map_or(Ok(false), |file| Ok(checkpoint::is_index(&file.head(128)?))),
    }
}

fn current_prefix(folder: &mut Folder<'_>) -> Result<Option<String>> {
    let state = folder.get(STATE)?.map(|file| file.head(LONGEST_STATE)).transpose()?;
    Ok(state.and_then(|state| checkpoint::current_prefix(&state)))
}

pub(crate) fn read_folder(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    _marker: &str,
    _: Formats,
) -> Result<()> {
    let prefix = match current_prefix(folder)? {
        Some(path) if folder.has(&[&path, INDEX].concat()) => path,
        // It is a path of the machine that wrote it.
        Some(path) => path.rsplit(['/', '\\']).next().unwrap_or_default().to_owned(),
        None => only_prefix(folder)?,
    };
    read_prefix(builder, folder, &prefix)
}

fn only_prefix(folder: &mut Folder<'_>) -> Result<String> {
    let names =
        folder.names().map(|(_, name)| name).filter(|name| name.ends_with(INDEX) && !name.contains('/'));
    let mut found = Vec::new();
    for name in names.map(str::to_owned).collect::<Vec<_>>() {
        if found.len() < 8 && is_marked(folder, &name)? {
            found.push(name);
        }
    }
    match &*found {
        [only] => Ok(only[..only.len() - INDEX.len()].to_owned()),
        _ => bail!(
            Ambiguous,
            "the folder holds several checkpoints, and no file {STATE:?} picks one; open one: {found:?}"
        ),
    }
}

pub(super) fn read_prefix(builder: &mut Builder, folder: &mut Folder<'_>, prefix: &str) -> Result<()> {
    let file = folder.open(&[prefix, INDEX])?;
    let index = parse(&file).map_err(|error| error.at(format_args!("{:?}", [prefix, INDEX].concat())))?;
    add_variables(builder, &index, folder, prefix)
}

pub(crate) fn read(
    builder: &mut Builder,
    file: &Region,
    surroundings: &mut Surroundings<'_, '_>,
) -> Result<()> {
    let index = parse(&Storage::new(file.clone()))?;
    let prefix = file.path().and_then(|path| path.file_name()?.to_str()?.strip_suffix(INDEX));
    match (prefix, surroundings.folder()?) {
        (Some(prefix), Some(mut folder)) => add_variables(builder, &index, &mut folder, prefix),
        // A scan looks at each file alone, and data holds no code.
        _ if builder.context.is_scanned() => Ok(()),
        _ => bail!(
            Malformed,
            "the checkpoint's data files are missing; open it as PREFIX{INDEX}, by its path or URL"
        ),
    }
}

fn parse(file: &Storage) -> Result<Index> {
    file.frame().context().charge_header(file.len())?;
    Index::parse(&file.load()?).map_err(convert_error)
}

fn add_variables(builder: &mut Builder, index: &Index, folder: &mut Folder<'_>, prefix: &str) -> Result<()> {
    let pieces = index.variables.iter().flat_map(|variable| &variable.pieces);
    let numbers: BTreeSet<_> = pieces.map(|piece| piece.file).collect();
    builder.charge(0, numbers.len().saturating_mul(prefix.len()))?;
    let names: Vec<_> = numbers.iter().map(|&number| index.data_file(prefix, number)).collect();
    folder.expect_data(names.iter().map(String::as_str))?;
    let files = numbers
        .into_iter()
        .zip(&names)
        .map(|(number, name)| Ok((number, folder.open_data(name)?.as_file()?)));
    let data = Data { files: files.collect::<Result<_>>()?, is_big_endian: index.is_big_endian };
    data.expect_strings(index)?;
    index.variables.iter().try_for_each(|variable| {
        tensors::add(builder, &variable.name, !variable.is_training_state, |builder| {
            data.add(builder, variable)
        })
    })
}

struct Data {
    files: foldhash::HashMap<u32, Region>,
    is_big_endian: bool,
}

impl Data {
    fn of(&self, piece: &checkpoint::Piece) -> Result<Region> {
        let file = &self.files[&piece.file];
        protobuf::part(file, &piece.range).map_err(|error| error.at(format_args!("data file {}", piece.file)))
    }

    /// Strings become metadata, so they are read on opening.
    fn expect_strings(&self, index: &Index) -> Result<()> {
        let strings = index.variables.iter().filter(|variable| variable.data_type == DataType::STRING);
        let mut pieces: Vec<_> = strings.flat_map(|variable| &variable.pieces).collect();
        pieces.sort_by_key(|piece| piece.file);
        pieces.chunk_by(|a, b| a.file == b.file).try_for_each(|together| {
            let range = |piece: &&checkpoint::Piece| piece.range.clone();
            self.files[&together[0].file].expect(together.iter().map(range))
        })
    }

    fn add(&self, builder: &mut Builder, variable: &Variable) -> Result<()> {
        let shape = dims(&variable.shape)?;
        if variable.data_type == DataType::STRING {
            let [whole] = &*variable.pieces else {
                bail!(Unsupported, "partitioned strings are not supported")
            };
            let data = self.of(whole)?;
            builder.charge(capped(data.len() / 64), 0)?;
            let data = data.load()?;
            return builder.add_strings(shape.len(), &whole.strings(&data).map_err(convert_error)?);
        }
        let dtype = tensors::dtype(variable.data_type)?;
        let piece = |piece: &checkpoint::Piece| {
            let (own, storage) = (dims(&piece.shape)?, self.storage(builder, variable, piece)?);
            let encoding = Encoding { big_endian: self.is_big_endian, ..Encoding::default() };
            let view = View::stored(
                dtype,
                &own,
                &row_major_strides(&own),
                Stored { encoding, ..Stored::new(storage, 0) },
            )?;
            let bounds = window::at(&dims(&piece.start)?, &own)
                .ok_or_else(|| error!(Malformed, "a slice overflows"))?;
            Ok((bounds, view))
        };
        let view = match variable.pieces.iter().map(piece).collect::<Result<Vec<_>>>()? {
            mut one if one.len() == 1 && *one[0].1.shape() == *shape => one.remove(0).1,
            all => View::of_pieces(
                dtype,
                &shape,
                all.into_iter().map(|(at, view)| Piece::new(at, view)).collect(),
            )?,
        };
        builder.add_tensor(tensors::array(view, variable.data_type))
    }

    fn storage(
        &self,
        builder: &Builder,
        variable: &Variable,
        piece: &checkpoint::Piece,
    ) -> Result<Arc<Storage>> {
        let (data, name) = (self.of(piece)?, variable.name.chars().take(200).collect());
        builder.charge(1, 0)?;
        let storage = Storage::framed(data.clone(), data.len(), Checked { piece: piece.clone(), name });
        if builder.context.options.verify_checksums {
            builder.context.charge_verifying(storage.len())?;
            storage.verify()?;
        }
        Ok(storage)
    }
}

struct Checked {
    piece: checkpoint::Piece,
    name: String,
}

impl Framing for Checked {
    fn header_len(&self, _bytes: &[u8]) -> Result<usize> {
        Ok(0)
    }

    fn has_crc(&self) -> bool {
        true
    }

    fn new_sum(&self) -> Sum {
        Sum::Crc32C { crc: 0, len: 0 }
    }

    fn check_crc(&self, actual: u32) -> Result<()> {
        let damage = || error!(Malformed, "the data of {:?} does not match its checksum", self.name);
        self.piece.has_crc(actual).then_some(()).ok_or_else(damage)
    }
}
