//! Rulesets are decoded, written as text and undone.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| netdrift::fuzz::firewall(bytes));
