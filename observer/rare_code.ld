/* Puts the code that a running daemon seldom needs side by side. The kernel maps a program 64 KiB at
   a time, so such code would otherwise be resident for the sake of its neighbours. Each pattern is a
   part of a mangled name, and the first that matches counts. A wrong one costs only memory. */
SECTIONS {
  /* Equal functions are merged under any one of their names, and the daemon's loop is inlined into
     `cli::main`. So these names say nothing about how often their code runs. */
  .text.common : {
    *(.text.*drop_in_place* .text.*rustls_pki_types* .text.*3cli4main* .text.*from_config*)
  }
  .text.rare : {
    /* Parsing the arguments, the config, stored files and YAML, and loading eBPF */
    *(.text.*clap* .text.*toml* .text.*annotate_snippets* .text.*netdrift6config*)
    *(.text.*[dD]eserialize* .text.*serde*2de* .text.*serde*..de..* .text.*saphyr* .text.*granit_parser*)
    *(.text.*aya_obj* .text.*3btf* .text.*3aya3bpf* .text.*3aya8programs* .text.*4ebpf6attach*)
    /* The other commands, and what only a person asks for */
    *(.text.*netdrift3cli* .text.*netdrift..cli..* .text.*4undo* .text.*..undo..* .text.*5serve4page*)
    /* The schedulers, TLS and passwords */
    *(.text.*schedulers* .text.*hyper6client* .text.*rustls* .text.*webpki* .text.*bcrypt*)
    *(.text.*4ring2ec* .text.*4ring3rsa* .text.*4ring4aead* .text.*4ring10arithmetic*)
  }
} INSERT AFTER .text;
