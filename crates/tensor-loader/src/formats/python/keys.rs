//! How a key becomes part of a name.

use pickle_vm::{Kind, Value};

use super::child::{Key, Node};
use super::scalars::text_of;
use super::walk::{Pass, Walker};
use crate::Result;

fn is_plain(value: Value<'_>) -> bool {
    matches!(
        value.kind(),
        Kind::None | Kind::Bool(_) | Kind::Int(_) | Kind::Float(_) | Kind::Str(_) | Kind::Python2Str(_)
    )
}

impl<'p> Walker<'_, 'p> {
    pub(super) fn push_key(&mut self, key: Key<'p>) -> Result<()> {
        let before = self.builder.path.text().len();
        match key {
            Key::None => {}
            Key::Index(index) => self.builder.path.push(index),
            Key::Name(name) => self.builder.path.push(name),
            Key::Within(name, key) => {
                self.builder.path.push(name);
                return self.push_key(*key);
            }
            Key::Value(key, position) => {
                let kind = key.kind();
                self.check_copy(&kind)?;
                match kind {
                    Kind::Str(text) => self.builder.path.push(text),
                    Kind::Python2Str(bytes) | Kind::Bytes(bytes) => self.builder.path.push(text_of(bytes)),
                    _ => {
                        let spelled = self.spell(key, position)?;
                        self.builder.path.push(spelled);
                    }
                }
            }
        }
        self.builder.charge(0, self.builder.path.text().len() - before)
    }

    /// A stable spelling for a key that is no string. One that may hold an array goes by its position.
    fn spell(&mut self, key: Value<'p>, position: usize) -> Result<String> {
        let kind = key.kind();
        let hooks = self.hooks;
        let by_hook =
            |walker: &mut Self| hooks.iter().find_map(|hook| hook.scalar(walker, key).ok().flatten());
        if let Some(scalar) = self.scalar(&kind)?.or_else(|| by_hook(self)) {
            return Ok(scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned));
        }
        let parts = match kind {
            Kind::Tuple(items) | Kind::FrozenSet(items) => Some(items),
            // Such as a member of an enum.
            Kind::Object(object)
                if object.state().is_none() && object.items().is_empty() && object.entries().is_empty() =>
            {
                object.callable().as_global().map(|_| object.arguments())
            }
            _ => None,
        };
        if parts.is_some_and(|mut parts| parts.len() <= 16 && parts.all(is_plain)) {
            return Ok(key.to_string());
        }
        self.defer(&format!("__keys__.{position}"), Node::Value(key), Pass::Leftovers)?;
        Ok(format!("<{position}>"))
    }
}
