//! A parsed model, and finding its variables by name.

use std::fmt;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::{Error, ErrorKind, Result, Variable};

pub(crate) const LATEST_VERSION: u32 = 6;
pub(crate) const FIRST_WITH_SPEC: u32 = 2;
pub(crate) const FIRST_WITH_ALIASES: u32 = 3;
pub(crate) const FIRST_WITH_TYPE_IDS: u32 = 4;

/// The contents of a `model.bin`, with the tensor data borrowed from its bytes.
#[derive(Clone)]
pub struct Model<'a> {
    version: u32,
    spec: Box<str>,
    revision: u32,
    pub(crate) variables: Vec<Variable<'a>>,
    aliases: Vec<AliasEntry>,
    /// The first holder of each name: an index into `variables`, counting on into `aliases`. Its hash
    /// is kept beside it, so that neither growing nor probing has to fetch other names from memory.
    names: HashTable<(u64, usize)>,
    hasher: RandomState,
    pub(crate) trailing_bytes: &'a [u8],
}

#[derive(Clone)]
struct AliasEntry {
    name: Box<str>,
    target: Box<str>,
    variable: usize,
    /// Indexed by [`Companion`], and settled once so that no lookup walks a chain.
    companions: [Option<usize>; 2],
}

/// A variable that belongs to a quantized weight, and is named after it.
#[derive(Clone, Copy)]
pub(crate) enum Companion {
    Scale,
    Zero,
}

impl Companion {
    pub(crate) fn name_for(self, weight: &str) -> String {
        let suffix = match self {
            Self::Scale => "_scale",
            Self::Zero => "_zero",
        };
        [weight, suffix].concat()
    }
}

/// A second name for a variable. The converter stores equal tensors, such as tied embeddings, only once.
#[derive(Clone, Copy, Debug)]
pub struct Alias<'m> {
    name: &'m str,
    target: &'m str,
    variable: &'m Variable<'m>,
}

impl<'m> Alias<'m> {
    /// The alias's own name.
    pub fn name(&self) -> &'m str {
        self.name
    }

    /// The name that it refers to, as stored: a variable or an earlier alias.
    pub fn target(&self) -> &'m str {
        self.target
    }

    /// The variable that the target resolves to.
    pub fn variable(&self) -> &'m Variable<'m> {
        self.variable
    }
}

impl<'a> Model<'a> {
    /// The binary version, 1 to 6.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// The name of the architecture, such as `WhisperSpec`. Empty in version 1, which stores none.
    pub fn spec(&self) -> &str {
        &self.spec
    }

    /// The revision of the spec, which tells the engine how to read the names. 1 in version 1.
    pub fn revision(&self) -> u32 {
        self.revision
    }

    /// Every variable in file order, also those whose name repeats. Aliases are not among them.
    pub fn variables(&self) -> &[Variable<'a>] {
        &self.variables
    }

    /// Every alias in file order.
    pub fn aliases(&self) -> impl ExactSizeIterator<Item = Alias<'_>> + Clone {
        self.aliases.iter().map(|entry| Alias {
            name: &entry.name,
            target: &entry.target,
            variable: &self.variables[entry.variable],
        })
    }

    /// The variable with this name or alias, in constant time. Of two equal names the first counts, as it does
    /// in the engine.
    pub fn get(&self, name: &str) -> Option<&Variable<'a>> {
        self.position(name).map(|position| &self.variables[position])
    }

    /// Whatever follows the end of the model. The engine ignores it, and the converter writes none.
    pub fn trailing_bytes(&self) -> &'a [u8] {
        self.trailing_bytes
    }

    pub(crate) fn new(version: u32, spec: Box<str>, revision: u32, variables: Vec<Variable<'a>>) -> Self {
        let (names, hasher) = (HashTable::with_capacity(variables.len()), RandomState::default());
        let mut model = Self {
            version,
            spec,
            revision,
            variables,
            aliases: Vec::new(),
            names,
            hasher,
            trailing_bytes: &[],
        };
        (0..model.variables.len()).for_each(|holder| model.index(holder));
        model
    }

    /// Adds the alias table. As in the engine, a target must be known already, which also rules out cycles.
    pub(crate) fn with_aliases(
        mut self,
        aliases: impl Iterator<Item = Result<(Box<str>, Box<str>)>>,
    ) -> Result<Self> {
        let mut targets = Vec::new();
        for alias in aliases {
            let (name, target) = alias?;
            let holder = self.holder(&target).ok_or_else(|| unresolved(&name, &target))?;
            targets.push(holder);
            self.aliases.push(AliasEntry {
                name,
                target,
                variable: self.resolve(holder),
                companions: [None; 2],
            });
            self.index(self.variables.len() + self.aliases.len() - 1);
        }
        // A second pass, because a scale may itself be a later alias.
        for (position, target) in targets.into_iter().enumerate() {
            let name = &self.aliases[position].name;
            self.aliases[position].companions = [Companion::Scale, Companion::Zero].map(|companion| {
                self.position(&companion.name_for(name)).or_else(|| self.companion_of(target, companion))
            });
        }
        Ok(self)
    }

    pub(crate) fn require(&self, name: &str) -> Result<&Variable<'a>> {
        self.get(name)
            .ok_or_else(|| Error::new(ErrorKind::NotFound, format!("no variable or alias is named {name:?}")))
    }

    /// An alias has its target's scale and zero points, unless the file gives it its own.
    pub(crate) fn companion(&self, name: &str, companion: Companion) -> Option<&Variable<'a>> {
        self.companion_of(self.holder(name)?, companion).map(|position| &self.variables[position])
    }

    /// The first name that an earlier variable or alias has too.
    pub(crate) fn repeated_name(&self) -> Option<&str> {
        (0..self.variables.len() + self.aliases.len()).find_map(|holder| {
            let name = self.name_of(holder);
            (self.holder(name) != Some(holder)).then_some(name)
        })
    }

    fn companion_of(&self, holder: usize, companion: Companion) -> Option<usize> {
        match holder.checked_sub(self.variables.len()) {
            Some(alias) => self.aliases[alias].companions[companion as usize],
            None => self.position(&companion.name_for(self.variables[holder].name())),
        }
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.holder(name).map(|holder| self.resolve(holder))
    }

    fn resolve(&self, holder: usize) -> usize {
        holder.checked_sub(self.variables.len()).map_or(holder, |alias| self.aliases[alias].variable)
    }

    fn holder(&self, name: &str) -> Option<usize> {
        let hash = self.hasher.hash_one(name);
        let has_name = |entry: &(u64, usize)| entry.0 == hash && self.name_of(entry.1) == name;
        self.names.find(hash, has_name).map(|entry| entry.1)
    }

    fn index(&mut self, holder: usize) {
        let name = self.name_of(holder);
        if self.holder(name).is_none() {
            let hash = self.hasher.hash_one(name);
            self.names.insert_unique(hash, (hash, holder), |entry| entry.0);
        }
    }

    fn name_of(&self, holder: usize) -> &str {
        match holder.checked_sub(self.variables.len()) {
            Some(alias) => &self.aliases[alias].name,
            None => self.variables[holder].name(),
        }
    }
}

pub(crate) fn unresolved(name: &str, target: &str) -> Error {
    let message = format!(
        "alias {name:?} is dangling or circular: its target {target:?} is neither a variable nor an earlier alias"
    );
    Error::new(ErrorKind::UnresolvedAlias, message)
}

impl fmt::Debug for Model<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("version", &self.version)
            .field("spec", &self.spec)
            .field("revision", &self.revision)
            .field("variables", &self.variables.len())
            .field("aliases", &self.aliases.len())
            .finish_non_exhaustive()
    }
}
