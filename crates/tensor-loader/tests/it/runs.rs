//! The folders that trainers write, and ranks that disagree.
