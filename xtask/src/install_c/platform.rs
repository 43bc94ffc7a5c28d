//! What each system calls its libraries.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Platform {
    Elf,
    Apple,
    Msvc,
    MinGw,
}

impl Platform {
    pub(super) fn host() -> Self {
        match (cfg!(target_vendor = "apple"), cfg!(windows), cfg!(target_env = "msvc")) {
            (true, _, _) => Self::Apple,
            (_, true, true) => Self::Msvc,
            (_, true, false) => Self::MinGw,
            _ => Self::Elf,
        }
    }

    /// The shared library as it is linked, and as a linker looks for it.
    pub(super) fn linked_name(self) -> &'static str {
        match self {
            Self::Elf => "libtensor_loader.so",
            Self::Apple => "libtensor_loader.dylib",
            Self::Msvc | Self::MinGw => "tensor_loader.dll",
        }
    }

    pub(super) fn shared_library(self, version: &str) -> String {
        match self {
            Self::Elf => format!("libtensor_loader.so.{version}"),
            Self::Apple => format!("libtensor_loader.{version}.dylib"),
            Self::Msvc | Self::MinGw => self.linked_name().to_owned(),
        }
    }

    /// What a program records, to find the shared library when it starts.
    pub(super) fn soname(self, abi: &str) -> String {
        [if self == Self::Apple { "@rpath/" } else { "" }, &self.shared_library(abi)].concat()
    }

    pub(super) fn static_library(self) -> &'static str {
        if self == Self::Msvc { "tensor_loader.lib" } else { "libtensor_loader.a" }
    }

    pub(super) fn import_library(self) -> Option<&'static str> {
        match self {
            Self::Elf | Self::Apple => None,
            Self::Msvc => Some("tensor_loader.dll.lib"),
            Self::MinGw => Some("libtensor_loader.dll.a"),
        }
    }
}
