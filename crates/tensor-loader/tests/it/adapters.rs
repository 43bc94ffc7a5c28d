//! Adapters of every producer.
