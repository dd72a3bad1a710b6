//! A BTF file is parsed and searched.

#![no_main]

use netdrift::kernel::ebpf::btf::Btf;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(btf) = Btf::parse(bytes) {
        let (outer, inner) = (btf.offset("net.ns"), btf.offset("net.ns.inum"));
        assert!(inner.is_none() || outer.is_some(), "a member was found inside one that was not");
    }
});
