//! Finds the names of other people's eBPF programs by their ids.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use aya::Ebpf;
use aya::programs::{Iter, loaded_programs};
use netdrift_ebpf::ProgramRecord;

use super::attach::program;
use crate::model::network::name::Name;

/// The daemon's iterator over all programs. A command has none, and asks the kernel, which answers only root.
#[derive(Default)]
pub struct ProgramList(pub(super) Option<Arc<Mutex<Ebpf>>>);

impl ProgramList {
    /// Each program's name, or its tag if it has no name.
    pub fn names(&self) -> Result<HashMap<u32, Name>> {
        let named = |id: u32, name: &[u8], tag: [u8; 8]| {
            let name = Name::from_c_bytes(name);
            (id, if name.is_empty() { Name::from_escaped(hex::encode(tag)) } else { name })
        };
        let Some(ebpf) = &self.0 else {
            let programs = loaded_programs().map_while(Result::ok);
            return Ok(programs
                .map(|info| named(info.id(), info.name(), info.tag().to_be_bytes()))
                .collect());
        };
        let mut ebpf = ebpf.lock().unwrap_or_else(PoisonError::into_inner);
        let (iterator, mut bytes): (&mut Iter, Vec<u8>) =
            (program(&mut ebpf, "program_list")?, Vec::new());
        let link = iterator.attach()?;
        iterator.take_link(link)?.into_file()?.read_to_end(&mut bytes)?;
        let records =
            bytes.chunks_exact(size_of::<ProgramRecord>()).map(bytemuck::pod_read_unaligned);
        Ok(records.map(|ProgramRecord { id, tag, name }| named(id, &name, tag)).collect())
    }
}
