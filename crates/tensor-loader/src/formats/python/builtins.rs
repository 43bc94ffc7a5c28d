//! The calls of Python's standard library that the general rules would name badly.

use pickle_vm::{Kind, Object, Value};

use super::child::{Node, Pair};
use super::class::{Call, class_name, named_call};
use super::scalars::python3;
use super::walk::{Pass, Walker};
use crate::Result;
use crate::error::error;

impl<'p> Walker<'_, 'p> {
    pub(super) fn visit_object(&mut self, object: Object<'p>) -> Result<()> {
        let call = Call::of(object);
        for hook in self.hooks {
            if hook.visit_call(self, call)? {
                return self.defer_additions(object);
            }
        }
        self.builder.charge(object.states().len().saturating_sub(1), 0)?;
        let mut arguments = object.arguments();
        let is_sequence = |value: Value<'_>| value.as_sequence().is_some();
        match (call.module, call.name, arguments.next()) {
            // How protocols 0 and 1 make an instance: class, built-in base, and the value of that base.
            ("copyreg", "_reconstructor", Some(class)) => self.visit_instance(
                object,
                class,
                arguments.get(1).filter(|base| !base.is_none()).map(Node::Value),
            ),
            ("copyreg", "__newobj__", Some(class)) => {
                self.visit_instance(object, class, Some(Node::Items(arguments)))
            }
            ("collections", "OrderedDict" | "defaultdict", _) => self.visit_ordered_dict(object),
            ("fractions", "Fraction", Some(first)) => self.visit_fraction(first, arguments.next()),
            // These only convert their argument. Python 2 passes a deque's items that way too.
            ("builtins", "tuple" | "list", Some(items)) | ("collections", "deque", Some(items))
                if is_sequence(items) && object.items().is_empty() =>
            {
                self.visit_first_argument(object).and_then(|()| self.defer_additions(object))
            }
            ("builtins", "dict", Some(entries)) | ("collections", "Counter", Some(entries))
                if entries.as_dict().is_some() =>
            {
                self.visit_first_argument(object).and_then(|()| self.defer_additions(object))
            }
            _ => self.visit_instance(object, object.callable(), Some(Node::Items(object.arguments()))),
        }
    }

    /// Lists the first argument of a call in the call's place.
    pub(crate) fn visit_first_argument(&mut self, object: Object<'p>) -> Result<()> {
        let mut arguments = object.arguments();
        let Some(first) = arguments.next() else { return Ok(()) };
        self.defer_items("__args__", arguments)?;
        self.descend(Some(object.value().id()), Node::Value(first))
    }

    /// A persistent id that no hook knows.
    pub(super) fn visit_persistent(&mut self, value: Value<'p>, key: Value<'p>) -> Result<()> {
        if let Some(class) = class_name(value) {
            return self.add_metadata(crate::Value::Str(class));
        }
        self.defer("__key__", Node::Value(key), Pass::Leftovers)?;
        Err(error!(Unsupported, "it is a persistent id, whose data is not part of the pickle"))
    }

    fn visit_ordered_dict(&mut self, object: Object<'p>) -> Result<()> {
        // Its attributes are bookkeeping, such as the versions of a state dict's modules.
        for state in object.states() {
            self.defer("", Node::Value(state), Pass::LeftoverArrays)?;
        }
        self.defer_items("__items__", object.items())?;
        if let Some(factory) = object.arguments().get(0).filter(|factory| factory.as_object().is_some()) {
            self.defer("__args__", Node::Value(factory), Pass::LeftoverArrays)?;
        }
        if object.arguments().is_empty() {
            return self.visit_entries(Some(object.value().id()), object.entries());
        }
        let pairs = self.pairs_of(object.value())?.unwrap_or_default();
        self.enter_pairs(Some(object.value().id()), pairs.into_iter())
    }

    /// The entries of a dict or of an `OrderedDict`, if they are all that it holds.
    pub(crate) fn entries_of(&self, value: Value<'p>) -> Result<Option<Vec<Pair<'p>>>> {
        let holds_more = value.as_object().is_some_and(|object| {
            let has_factory = object.arguments().get(0).is_some_and(|first| first.as_object().is_some());
            has_factory || object.state().is_some() || !object.items().is_empty()
        });
        if holds_more { Ok(None) } else { self.pairs_of(value) }
    }

    /// Python 2 passes an `OrderedDict` its entries as `[[key, value], …]`.
    pub(super) fn pairs_of(&self, value: Value<'p>) -> Result<Option<Vec<Pair<'p>>>> {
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
