//! Damaged files, and files that change while they are open.
