//! Holds the examples in the documents to the command.
