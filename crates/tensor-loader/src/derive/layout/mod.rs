//! Takes a model from one layout to another, by the tables of `model-layouts`.
