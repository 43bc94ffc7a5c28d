//! Statistics and differences.
