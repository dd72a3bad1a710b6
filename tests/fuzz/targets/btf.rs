//! A BTF file is parsed and searched.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| netdrift::fuzz::btf(bytes));
