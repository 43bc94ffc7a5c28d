use std::fmt;

use crate::arena::{Arena, Record, Span};
use crate::{Dict, Id, Items, Value};

/// A name that Python would import. Prints as `module.name`, without escaping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Global<'p> {
    module: &'p str,
    name: &'p str,
}

impl<'p> Global<'p> {
    #[inline]
    pub(crate) fn new(arena: &'p Arena<'p>, module: Id, name: Id) -> Self {
        let text = |id| Value::new(arena, id).as_str().unwrap_or_default();
        Self { module: text(module), name: text(name) }
    }

    /// The module as the pickle spells it. Up to protocol 2 that is Python 2's name, such as `__builtin__`.
    pub fn module(self) -> &'p str {
        self.module
    }

    /// The name within the module. From protocol 4 on it may have dots.
    pub fn name(self) -> &'p str {
        self.name
    }
}

impl fmt::Display for Global<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.module, self.name)
    }
}

/// The record of a call (`REDUCE`, `NEWOBJ`, `NEWOBJ_EX`, `INST` or `OBJ`) and of all that was done to
/// its result.
#[derive(Clone, Copy)]
pub struct Object<'p> {
    value: Value<'p>,
    callable: Id,
    arguments: Id,
    record: Option<&'p Record<'p>>,
}

impl<'p> Object<'p> {
    pub(super) fn of_call(value: Value<'p>, callable: Id, arguments: Id) -> Self {
        Self { value, callable, arguments, record: None }
    }

    pub(super) fn of_record(value: Value<'p>, record: &'p Record<'p>) -> Self {
        Self { value, callable: record.callable, arguments: record.arguments, record: Some(record) }
    }

    fn linked(self, part: fn(&Record<'p>) -> Span) -> &'p [Id] {
        self.record.map_or(&[], |record| self.value.arena.linked(part(record)))
    }

    /// This object as a value.
    pub fn value(self) -> Value<'p> {
        self.value
    }

    /// The class or function. Usually a global, but it can be any value, such as the result of a call.
    pub fn callable(self) -> Value<'p> {
        Value::new(self.value.arena, self.callable)
    }

    /// The positional arguments.
    #[inline]
    pub fn arguments(self) -> Items<'p> {
        let arena = self.value.arena;
        Value::new(arena, self.arguments).as_sequence().unwrap_or(Items::new(arena, &[]))
    }

    /// The keyword arguments of `NEWOBJ_EX`.
    pub fn keywords(self) -> Option<Dict<'p>> {
        Value::new(self.value.arena, self.record?.keywords?).as_dict()
    }

    /// What the last `BUILD` gave it: a dict of attributes, a pair of that and a dict of slots, or
    /// whatever the class's `__getstate__` returned.
    pub fn state(self) -> Option<Value<'p>> {
        self.states().next_back()
    }

    /// What every `BUILD` gave it. Python's own pickler writes at most one.
    pub fn states(self) -> Items<'p> {
        Items::new(self.value.arena, self.linked(|record| record.states))
    }

    /// What was appended or added to it, as to a subclass of `list`.
    pub fn items(self) -> Items<'p> {
        Items::new(self.value.arena, self.linked(|record| record.items))
    }

    /// What was assigned to its keys, as to an `OrderedDict`.
    pub fn entries(self) -> Dict<'p> {
        Dict::new(self.value.arena, self.linked(|record| record.entries))
    }

    /// The bytes that [`Options::inline_data`](crate::Options::inline_data) claimed for it.
    pub fn inline_data(self) -> Option<&'p [u8]> {
        self.record?.inline_data
    }
}

impl fmt::Debug for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.value, f)
    }
}
