//! Tiny eBPF programs for `ip` and `tc` to load, as other people's tools would.

/// An ELF object with one program that only returns `verdict`. `section` is `xdp` or `tc`.
pub fn object(section: &str, name: &str, verdict: u8) -> Vec<u8> {
    const HEADER_BYTES: usize = 64;
    let strings = format!("\0.strtab\0.symtab\0license\0{section}\0{name}\0");
    let offset_of = |word: &str| strings.find(&format!("\0{word}\0")).unwrap() as u32 + 1;
    // The instructions are `r0 = verdict` and `exit`.
    let code = [0xb7, 0, 0, 0, verdict, 0, 0, 0, 0x95, 0, 0, 0, 0, 0, 0, 0];
    // After the empty symbol comes a global function that fills the fourth section.
    let function =
        [&offset_of(name).to_le_bytes()[..], &[0x12, 0, 4, 0], &[0; 8], &16_u64.to_le_bytes()];
    let symbols = [&[0; 24][..], &function.concat()].concat();
    // Each section has a name, a type, flags, a link, the size of its entries, and its content.
    let sections = [
        (".strtab", 3_u32, 0_u64, 0_u32, 0_u64, strings.as_bytes()),
        (".symtab", 2, 0, 1, 24, &symbols),
        ("license", 1, 3, 0, 0, b"GPL\0"),
        (section, 1, 6, 0, 0, &code),
    ];
    let (mut body, mut table): (Vec<u8>, Vec<u8>) = (Vec::new(), vec![0; 64]);
    for (name, kind, flags, link, entry_bytes, content) in sections {
        table.extend([offset_of(name), kind].map(u32::to_le_bytes).concat());
        table.extend(
            [flags, 0, (HEADER_BYTES + body.len()) as u64, content.len() as u64]
                .map(u64::to_le_bytes)
                .concat(),
        );
        table.extend([link, link].map(u32::to_le_bytes).concat());
        table.extend([8, entry_bytes].map(u64::to_le_bytes).concat());
        body.extend(content);
        body.resize(body.len().next_multiple_of(8), 0);
    }
    // This is the header of a relocatable, little-endian file for the machine EM_BPF.
    let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x01\0\xf7\0\x01\0\0\0".to_vec();
    file.extend([0, 0, (HEADER_BYTES + body.len()) as u64].map(u64::to_le_bytes).concat());
    file.extend([0, 0, HEADER_BYTES as u16, 0, 0, 64, 5, 1].map(u16::to_le_bytes).concat());
    [file, body, table].concat()
}
