//! Every test talks to servers of its own on loopback, and reads no credentials of the machine.

mod credentials;
mod faults;
mod formats;
mod hub;
mod requests;
mod secrets;
mod server;
mod sign_in;
mod support;
mod uploads;
mod web;
