//! Calls whose meaning we know: arrays, and the few classes that the general rules would name badly.

use pickle_vm::{Kind, Object, Value};

use super::child::Node;
use super::class::{class_name, named_call};
use super::scalars::python3;
use super::walk::{Pass, Walker};
use crate::Result;
use crate::error::error;

pub(super) type Pair<'p> = (Value<'p>, Value<'p>);

impl<'p> Walker<'_, 'p> {
    pub(super) fn visit_object(&mut self, object: Object<'p>) -> Result<()> {
        let (id, mut arguments) = (object.value().id(), object.arguments());
        let (module, name) = object.callable().as_global().map(python3).unwrap_or_default();
        if self.visit_torch(object, module, name)? || self.visit_numpy(object, module, name)? {
            return Ok(());
        }
        self.builder.charge(object.states().len().saturating_sub(1), 0)?;
        let all_arguments = Node::Items(arguments.clone());
        match (module, name, arguments.next()) {
            // How protocols 0 and 1 make an instance: class, built-in base, and the value of that base.
            ("copyreg", "_reconstructor", Some(class)) => self.visit_instance(
                object,
                class,
                arguments.get(1).filter(|base| !base.is_none()).map(Node::Value),
            ),
            ("copyreg", "__newobj__", Some(class)) => {
                self.visit_instance(object, class, Some(Node::Items(arguments)))
            }
            ("torch", "Size", Some(only))
            | ("collections", "Counter", Some(only))
            | ("torch.jit._pickle", _, Some(only)) => self.descend(Some(id), Node::Value(only)),
            // Python 2 passes the items as an argument.
            ("collections", "deque", Some(items)) if object.items().is_empty() => {
                self.descend(Some(id), Node::Value(items))
            }
            ("collections", "OrderedDict" | "defaultdict", _) => self.visit_ordered_dict(object),
            ("torch", "device", Some(kind)) => {
                let index = arguments.next().and_then(Value::as_i64).map(|index| format!(":{index}"));
                self.add_metadata(crate::Value::Str(
                    [kind.as_str(), index.as_deref()].into_iter().flatten().collect(),
                ))
            }
            // `torch.compile` pickles its wrapper by arguments, of which it keeps the first as `_orig_mod`.
            ("torch._dynamo.eval_frame", "OptimizedModule", Some(inner)) if object.state().is_none() => {
                self.builder.add_class(format!("{module}.{name}"))?;
                self.defer("__args__", Node::Items(arguments), Pass::LeftoverArrays)?;
                self.descend_named(id, vec![("_orig_mod".to_owned(), Node::Value(inner))])
            }
            ("fractions", "Fraction", Some(first)) => self.visit_fraction(first, arguments.next()),
            _ => self.visit_instance(object, object.callable(), Some(all_arguments)),
        }
    }

    #[cfg(not(feature = "pytorch"))]
    fn visit_torch(&mut self, _: Object<'p>, module: &str, name: &str) -> Result<bool> {
        let is_tensor = module.starts_with("torch.") && name.starts_with("_rebuild");
        if is_tensor { Err(crate::Error::disabled("a PyTorch tensor", "pytorch")) } else { Ok(false) }
    }

    pub(super) fn visit_persistent(&mut self, value: Value<'p>, key: Value<'p>) -> Result<()> {
        #[cfg(feature = "pytorch")]
        if self.visit_storage(value)? {
            return Ok(());
        }
        if let Some(class) = class_name(value) {
            return self.add_metadata(crate::Value::Str(class));
        }
        self.defer("__key__", Node::Value(key), Pass::Leftovers)?;
        Err(error!(Unsupported, "it is a persistent id, whose data is not part of the pickle"))
    }

    fn visit_ordered_dict(&mut self, object: Object<'p>) -> Result<()> {
        // A state dict's `_metadata` only holds the versions of its modules.
        for state in object.states() {
            self.defer("", Node::Value(state), Pass::LeftoverArrays)?;
        }
        if let Some(factory) = object.arguments().get(0).filter(|factory| factory.as_object().is_some()) {
            self.defer("__args__", Node::Value(factory), Pass::LeftoverArrays)?;
        }
        if object.arguments().is_empty() {
            return self.visit_entries(Some(object.value().id()), object.entries());
        }
        let pairs = self.entries_of(object.value())?.unwrap_or_default();
        self.enter_pairs(Some(object.value().id()), pairs.into_iter())
    }

    /// The entries of a dict or of an `OrderedDict`, to which Python 2 passes `[[key, value], …]`.
    pub(super) fn entries_of(&mut self, value: Value<'p>) -> Result<Option<Vec<Pair<'p>>>> {
        let class = named_call(value).map(|(_, class)| python3(class));
        let object = match (value.kind(), class) {
            (Kind::Dict(dict), _) => return Ok(Some(self.pairs(dict)?.collect())),
            (Kind::Object(object), Some(("collections", "OrderedDict" | "defaultdict"))) => object,
            _ => return Ok(None),
        };
        let mut pairs = match object.arguments().get(0).map(Value::kind) {
            Some(Kind::Dict(dict)) => self.pairs(dict)?.collect(),
            Some(Kind::List(items) | Kind::Tuple(items)) => {
                self.builder.charge(items.len(), 0)?;
                let pairs: Option<_> =
                    items.map(|item| item.as_sequence()?.first_chunk().map(Pair::from)).collect();
                pairs.ok_or_else(|| error!(Malformed, "an item of an OrderedDict is not a pair"))?
            }
            _ => Vec::new(),
        };
        pairs.extend(self.pairs(object.entries())?);
        Ok(Some(pairs))
    }

    fn visit_fraction(&mut self, first: Value<'p>, second: Option<Value<'p>>) -> Result<()> {
        // Up to Python 3.10 it is one string, such as "3/4" or "3".
        let parts = match (first.as_str(), second) {
            (Some(text), _) => {
                self.builder.charge(0, text.len())?;
                <[&str; 2]>::from(text.split_once('/').unwrap_or((text, "1"))).map(integer)
            }
            (None, Some(second)) => [self.scalar(&first.kind())?, self.scalar(&second.kind())?],
            (None, None) => [self.scalar(&first.kind())?, Some(crate::Value::Int(1))],
        };
        let [Some(numerator), Some(denominator)] = parts else {
            self.builder.charge(0, parts.iter().flatten().map(crate::Value::text_len).sum())?;
            return Err(error!(Unsupported, "the parts of this Fraction are not integers"));
        };
        for (name, part) in [("numerator", numerator), ("denominator", denominator)] {
            let mark = self.builder.path.mark();
            self.builder.path.push(name);
            self.add_metadata(part)?;
            self.builder.path.restore(mark);
        }
        Ok(())
    }
}

fn integer(text: &str) -> Option<crate::Value> {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let is_big = matches!(digits, [b'1'..=b'9', ..]) && digits.iter().all(u8::is_ascii_digit);
    text.parse().map(crate::Value::Int).ok().or_else(|| is_big.then(|| crate::Value::BigInt(text.to_owned())))
}
