//! The functions, called as C would call them. `.ci/c-examples` builds and runs the programs in C and C++.

mod calls;
mod header;
