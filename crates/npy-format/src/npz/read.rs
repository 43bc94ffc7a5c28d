//! Reads the members of an npz, each only when asked.

use std::borrow::Cow;
use std::io::Read;

use zipview::{Data, Entry, Zip};

use super::npz_keys;
use crate::{Array, Element, Error, ErrorKind, Header, MAGIC, Result, values};

/// A view of an npz file in memory.
#[derive(Debug)]
pub struct Npz<'a> {
    zip: Zip<'a>,
    keys: Vec<(String, usize)>,
    /// Positions in `keys`, sorted by key.
    sorted: Vec<usize>,
    header_limit: usize,
}

impl<'a> Npz<'a> {
    /// Reads the directory of the npz in `bytes`, and none of its members.
    ///
    /// # Errors
    ///
    /// If `bytes` is no valid zip.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let zip = Zip::parse(bytes)?;
        let keys = npz_keys(&zip);
        let mut sorted: Vec<usize> = (0..keys.len()).collect();
        sorted.sort_unstable_by_key(|&place| &keys[place].0);
        Ok(Self { zip, keys, sorted, header_limit: Header::DEFAULT_LIMIT })
    }

    /// Sets the longest header, in bytes, that a member may have.
    #[must_use]
    pub fn header_limit(self, header_limit: usize) -> Self {
        Self { header_limit, ..self }
    }

    /// The number of members.
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// The members, named and ordered as by [`npz_keys`].
    pub fn members(&self) -> impl ExactSizeIterator<Item = Member<'_, 'a>> {
        (0..self.len()).map(|place| self.member_at(place))
    }

    /// The member with the given key.
    ///
    /// # Errors
    ///
    /// With [`ErrorKind::MissingMember`] if there is none.
    pub fn member(&self, key: &str) -> Result<Member<'_, 'a>> {
        match self.sorted.binary_search_by_key(&key, |&place| &self.keys[place].0) {
            Ok(found) => Ok(self.member_at(self.sorted[found])),
            Err(_) => Err(Error::new(ErrorKind::MissingMember, format!("the npz has no member {key:?}"))),
        }
    }

    /// [`Member::bytes`] for each of `keys`, ready for [`Array::parse`].
    ///
    /// With the `parallel` feature, large compressed members are inflated on the caller's rayon pool.
    ///
    /// # Errors
    ///
    /// As [`Npz::member`] and [`Member::bytes`].
    pub fn read_many(&self, keys: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<Cow<'a, [u8]>>> {
        let members = keys.into_iter().map(|key| self.member(key.as_ref())).collect::<Result<Vec<_>>>()?;
        #[cfg(feature = "parallel")]
        if is_worth_threads(&members) {
            use rayon::prelude::*;
            return members.par_iter().with_max_len(1).map(Member::bytes).collect();
        }
        members.iter().map(Member::bytes).collect()
    }

    fn member_at(&self, place: usize) -> Member<'_, 'a> {
        let (key, index) = &self.keys[place];
        let entry = self.zip.get(*index).expect("keys hold indices of this zip");
        Member { key, entry, header_limit: self.header_limit }
    }
}

#[cfg(feature = "parallel")]
fn is_worth_threads(members: &[Member<'_, '_>]) -> bool {
    let sizes = members.iter().filter(|member| member.is_compressed()).map(|member| member.entry.size());
    members.len() > 1 && sizes.fold(0, u64::saturating_add) >= 1 << 20
}

/// A handle to one member of an [`Npz`].
///
/// A compressed member's checksum is verified whenever it is read whole, a stored one's only by
/// [`Member::verify`].
#[derive(Clone, Copy, Debug)]
pub struct Member<'n, 'a> {
    key: &'n str,
    entry: Entry<'n, 'a>,
    header_limit: usize,
}

impl<'n, 'a> Member<'n, 'a> {
    /// The name under which NumPy lists the member.
    pub fn key(&self) -> &'n str {
        self.key
    }

    /// Whether the member is compressed, so that reading it makes a copy.
    pub fn is_compressed(&self) -> bool {
        self.entry.is_compressed()
    }

    /// Whether the member is an npy. An npz may hold other files too.
    ///
    /// # Errors
    ///
    /// If the zip entry is corrupt or unsupported.
    pub fn is_array(&self) -> Result<bool> {
        let mut start = Vec::new();
        self.entry.reader()?.take(MAGIC.len() as u64).read_to_end(&mut start)?;
        Ok(start == MAGIC)
    }

    /// The member's header. No more than that is inflated.
    ///
    /// # Errors
    ///
    /// As [`Header::read`], if the zip entry is corrupt, or if it is too short for the array.
    pub fn header(&self) -> Result<Header> {
        self.with_array(|header, _| Ok(header))
    }

    /// The elements in row-major order: borrowed where [`Array::values`] can, else inflated straight
    /// into the vector.
    ///
    /// # Errors
    ///
    /// As [`Member::header`] and [`Array::values`].
    pub fn values<T: Element>(&self) -> Result<Cow<'a, [T]>> {
        self.with_array(|header, data| match data.stored() {
            Some(file) => Array::within(header, file)?.values(),
            None => values::from_source(&header, |out| Ok(data.read_into(header.data_offset() as u64, out)?))
                .map(Cow::Owned),
        })
    }

    /// The member's whole file, borrowed if it is stored. [`Array::parse`] reads any type from it.
    ///
    /// # Errors
    ///
    /// If the zip entry is corrupt or unsupported, or if there is no memory for it.
    pub fn bytes(&self) -> Result<Cow<'a, [u8]>> {
        Ok(self.entry.bytes()?)
    }

    /// Checks the member against its CRC-32.
    ///
    /// # Errors
    ///
    /// If the zip entry is corrupt or unsupported.
    pub fn verify(&self) -> Result<()> {
        Ok(self.entry.verify()?)
    }

    fn with_array<T>(&self, job: impl FnOnce(Header, Data<'a>) -> Result<T>) -> Result<T> {
        let data = self.entry.open()?;
        Header::read_with_limit(data.reader(), self.header_limit)
            .and_then(|header| {
                header.check_fits(data.size())?;
                job(header, data)
            })
            .map_err(|error| error.in_member(self.entry.raw_name()))
    }
}
