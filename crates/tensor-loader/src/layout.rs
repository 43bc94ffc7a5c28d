//! The layouts that one model can have.
