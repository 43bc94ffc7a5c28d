//! The files that pickles and their storages are packed into.

use std::io::Write;

use zipview::{EntryOptions, Writer};

use super::Generator;
use super::opcodes::*;
use super::torch::FLOAT;

const LEGACY_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
const SCRIPT: &[u8] = b"class Model(Module):\n  __parameters__ = [\"weight\", ]\n  __buffers__ = []\n";

impl Generator<'_> {
    pub(super) fn file(&mut self) -> Vec<u8> {
        match self.below(8) {
            0 => self.distributed(),
            1 => [self.aside(Self::save), self.aside(Self::save)].concat(),
            2 => {
                let members = ["a.pt", "b.pt"].map(|name| (name.to_owned(), self.aside(Self::save)));
                self.zip(&members)
            }
            _ => self.save(),
        }
    }

    /// Makes a file of its own, which shares neither the memo nor storages with the current one.
    pub(super) fn aside(&mut self, make: impl FnOnce(&mut Self) -> Vec<u8>) -> Vec<u8> {
        let outer = (std::mem::take(&mut self.memo_len), std::mem::take(&mut self.storages));
        let file = make(self);
        (self.memo_len, self.storages) = outer;
        file
    }

    fn save(&mut self) -> Vec<u8> {
        let container = self.below(8);
        let root = if self.one_in(2) { self.mapping() } else { self.value() };
        match container {
            0..=3 => self.zip_checkpoint(&root),
            4..=6 => self.legacy_checkpoint(&root),
            _ => pickle(&root),
        }
    }

    fn zip(&mut self, entries: &[(String, Vec<u8>)]) -> Vec<u8> {
        let options = if self.one_in(16) { EntryOptions::deflated() } else { EntryOptions::stored() };
        let mut writer = Writer::new(Vec::new());
        for (name, data) in entries {
            writer.start(name, options).unwrap();
            writer.write_all(data).unwrap();
        }
        writer.finish().unwrap()
    }

    fn zip_checkpoint(&mut self, root: &[u8]) -> Vec<u8> {
        let mut entries = vec![
            ("a/data.pkl".to_owned(), pickle(root)),
            ("a/byteorder".to_owned(), self.pick(&["little", "big"]).into()),
            ("a/code/__torch__.py".to_owned(), SCRIPT.into()),
        ];
        let storages = std::mem::take(&mut self.storages).into_iter().enumerate();
        entries.extend(storages.map(|(key, (_, data))| (format!("a/data/{key}"), data)));
        self.zip(&entries)
    }

    pub(super) fn legacy_checkpoint(&mut self, root: &[u8]) -> Vec<u8> {
        let keys: Vec<_> = (0..self.storages.len()).map(|key| text(&key.to_string())).collect();
        let mut file = [LEGACY_MAGIC, &int(1001), &dict(&[]), root, &list(&keys)].map(pickle).concat();
        for (count, data) in self.storages.drain(..) {
            file.extend((count as u64).to_le_bytes().into_iter().chain(data));
        }
        file
    }

    /// One tensor in a grid of chunks, and one other value.
    fn distributed(&mut self) -> Vec<u8> {
        let shape = self.shape();
        let mut boxes = vec![(Vec::new(), Vec::new())];
        for &len in &shape {
            let cut = self.below(len + 1);
            let split = |(corner, lens): &(Vec<usize>, Vec<usize>)| {
                [(0, cut), (cut, len - cut)]
                    .map(|(start, len)| ([corner, &[start][..]].concat(), [lens, &[len][..]].concat()))
            };
            boxes = boxes.iter().flat_map(split).collect();
        }

        let mut data = self.aside(Self::save);
        let mut places = vec![self.place("extra", none(), 0, data.len())];
        let mut chunks = Vec::new();
        for (corner, lens) in boxes {
            let chunk = self.aside(|this| {
                let tensor = this.strided(FLOAT, &lens);
                this.zip_checkpoint(&tensor)
            });
            let corner = self.numbers(&corner);
            places.push(self.place("model.w", corner.clone(), data.len(), chunk.len()));
            chunks.push(instance("dcp.Chunk", &[("offsets", corner), ("sizes", self.numbers(&lens))]));
            data.extend(chunk);
        }
        let properties = instance("dcp.Properties", &[("dtype", global("torch.float32"))]);
        let tensor = [("properties", properties), ("size", self.numbers(&shape)), ("chunks", list(&chunks))];
        let values = [("model.w", instance("dcp.Tensor", &tensor)), ("extra", instance("dcp.Bytes", &[]))];
        let attributes = [
            ("state_dict_metadata", dict(&values)),
            ("planner_data", dict(&[("model.w", tuple(&self.disturbed(vec![text("model"), text("w")])))])),
            ("storage_data", [b"(", &*places.concat(), b"d"].concat()),
        ];
        let metadata = pickle(&instance("dcp.Metadata", &attributes));
        self.zip(&[(".metadata".to_owned(), metadata), ("0.distcp".to_owned(), data)])
    }

    /// A key and a value of `storage_data`.
    fn place(&mut self, name: &str, corner: Code, offset: usize, len: usize) -> Code {
        let place = [
            ("relative_path", text("0.distcp")),
            ("offset", self.number(offset)),
            ("length", self.number(len)),
        ];
        [instance("dcp.Index", &[("fqn", text(name)), ("offset", corner)]), instance("dcp.Place", &place)]
            .concat()
    }
}
