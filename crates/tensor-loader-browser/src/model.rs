//! One model, and the work that is under way on it.

use serde_json::{Value, json};
use tensor_loader::{Inbox, Need, Next, ReadOptions, Stream, Task, Tensor, Weights};

pub(crate) type Failure = Box<dyn std::error::Error>;

/// Half of the default, since a page's memory never shrinks.
const BUFFER_BYTES: usize = 32 << 20;

/// Gives the weights, and their listing.
type Open = Box<dyn FnMut() -> tensor_loader::Result<(Weights, Value)>>;

#[derive(Default)]
enum Work {
    #[default]
    None,
    Opening(Task<Open>),
    Streaming(Box<Stream>),
}

#[derive(Default)]
pub(crate) struct Model {
    inbox: Option<Inbox>,
    weights: Option<Weights>,
    work: Work,
    needs: Vec<Need>,
}

impl Model {
    pub(crate) fn start_opening(
        &mut self,
        (path, files): (String, Vec<(String, u64)>),
    ) -> Result<Value, Failure> {
        let inbox = self.inbox.insert(Inbox::new(files));
        let store = inbox.store();
        // Listing is a part of the task, since the schemes of a quantized folder are read from its files.
        self.work = Work::Opening(inbox.task(Box::new(move || {
            let weights = Weights::options().open_store(store.clone(), &path)?;
            let listed = listing(&weights);
            Ok((weights, listed))
        })));
        self.advance()
    }

    pub(crate) fn start_streaming(&mut self, names: &[String]) -> Result<Value, Failure> {
        let (inbox, weights) = self.inbox.as_ref().zip(self.weights.as_ref()).ok_or("no model is open")?;
        let tensors = names.iter().map(|name| weights.tensor(name)).collect::<Result<Vec<_>, _>>()?;
        self.work =
            Work::Streaming(Box::new(inbox.stream(&ReadOptions::new().buffer_bytes(BUFFER_BYTES), tensors)?));
        self.advance()
    }

    pub(crate) fn advance(&mut self) -> Result<Value, Failure> {
        self.needs = match &mut self.work {
            Work::None => return Err("nothing was begun".into()),
            Work::Opening(task) => match task.advance()? {
                Next::Needs(needs) => needs,
                Next::Ready((weights, listed)) => {
                    self.weights = Some(weights);
                    return Ok(listed);
                }
            },
            Work::Streaming(stream) => match stream.advance()? {
                Next::Needs(needs) => needs,
                Next::Ready(None) => return Ok(json!({})),
                Next::Ready(Some(chunk)) => {
                    let (name, offset, bytes) = (chunk.tensor().name(), chunk.offset_u64(), chunk.bytes());
                    let (address, length) = (bytes.as_ptr().expose_provenance(), bytes.len());
                    return Ok(
                        json!({ "chunk": { "name": name, "offset": offset, "address": address, "length": length } }),
                    );
                }
            },
        };
        let needs = self.needs.iter().map(|need| json!([need.path(), need.range().start, need.range().end]));
        Ok(json!({ "needs": Vec::from_iter(needs) }))
    }

    pub(crate) fn supply(&mut self, number: usize, bytes: Vec<u8>) -> Result<Value, Failure> {
        self.needs.get(number).ok_or("there is no such need")?.supply(bytes)?;
        Ok(json!({}))
    }
}

fn listing(weights: &Weights) -> Value {
    let describe = |tensor: Tensor| {
        json!({
            "name": tensor.name(),
            "dtype": tensor.dtype().name(),
            "shape": tensor.shape(),
            "valueShape": tensor.value_shape(),
            "scheme": tensor.scheme(),
            "bytes": tensor.has_data().then(|| tensor.byte_len_u64()),
        })
    };
    let skipped =
        weights.skipped().iter().map(|skipped| json!({ "name": skipped.name(), "reason": skipped.reason() }));
    json!({ "tensors": Vec::from_iter(weights.tensors().map(describe)), "skipped": Vec::from_iter(skipped) })
}
