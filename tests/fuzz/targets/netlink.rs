//! A datagram is decoded, and the model follows whatever came of it.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| netdrift::fuzz::netlink(bytes));
