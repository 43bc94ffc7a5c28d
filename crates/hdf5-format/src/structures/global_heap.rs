//! Where text of variable length lies.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::Result;
use crate::cursor::Cursor;
use crate::reader::Reader;
use crate::rounds::until;

const WHAT: &str = "the global heap";

/// Objects by their index.
type Collection = HashMap<u64, Vec<u8>>;

pub(crate) struct GlobalHeap<'r> {
    pub(crate) reader: &'r Reader<'r>,
    /// By address. `None` while the first parser that needed it is reading it.
    collections: RefCell<HashMap<u64, Option<Collection>>>,
}

impl<'r> GlobalHeap<'r> {
    pub(crate) fn new(reader: &'r Reader<'r>) -> Self {
        Self { reader, collections: RefCell::default() }
    }

    /// The text that an element points to.
    pub(crate) async fn get(&self, mut element: Cursor<'_>) -> Result<Vec<u8>> {
        let (len, address, index) = (element.number(4)?, element.address()?, element.number(4)?);
        let Some(address) = address.filter(|_| len > 0) else { return Ok(Vec::new()) };
        if !self.collections.borrow().contains_key(&address) {
            self.collections.borrow_mut().insert(address, None);
            let collection = self.collection(address).await?;
            self.collections.borrow_mut().insert(address, Some(collection));
        }
        until(|_| Ok(self.collections.borrow()[&address].is_some())).await?;
        self.reader.budget.charge(len)?;
        let collections = self.collections.borrow();
        let text =
            collections[&address].as_ref().and_then(|objects| objects.get(&index)?.get(..len as usize));
        text.map(<[u8]>::to_vec)
            .ok_or_else(|| element.malformed("points to text that its heap does not hold"))
    }

    async fn collection(&self, address: u64) -> Result<Collection> {
        // The collection and each object start with 8 bytes and a length.
        let header_len = 8 + self.reader.sizes.length;
        let len =
            self.reader.block(WHAT, address, header_len).await?.signed(b"GCOL\x01")?.skip(3)?.length()?;
        let (block, mut objects) = (self.reader.block(WHAT, address, len).await?, Collection::new());
        let mut rest = block.cursor();
        rest.padded(header_len, 8)?;
        while rest.left() >= header_len {
            let mut header = rest.padded(header_len, 8)?;
            // Object 0 is the free space.
            let index @ 1.. = header.number(2)? else { break };
            objects.insert(index, rest.padded(header.skip(6)?.length()?, 8)?.rest().to_vec());
        }
        Ok(objects)
    }
}
