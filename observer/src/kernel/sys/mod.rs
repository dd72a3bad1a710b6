//! The few system and libc calls that no safe wrapper offers, and the `confined` child process.

#![expect(unsafe_code, reason = "this is the one place for it")]

pub mod confined;

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixDatagram;

use procfs::process::{MMPermissions, MMapPath, MemoryMap, Process};
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Asks the kernel whether it supports bridges. The question loads the module, if there is one.
pub fn bridge_driver_answers() -> bool {
    const SIOCGIFBR: libc::Ioctl = 0x8940;
    let Ok(socket) = UnixDatagram::unbound() else {
        return false;
    };
    // The first word is the command, BRCTL_GET_VERSION.
    let mut arguments: [libc::c_ulong; 3] = [0; 3];
    // SAFETY: the kernel reads three words from the pointer and, for this command, writes none.
    unsafe { libc::ioctl(socket.as_raw_fd(), SIOCGIFBR, arguments.as_mut_ptr()) >= 0 }
}

/// How many messages the kernel has dropped because the socket's queue was full.
pub fn socket_drops(socket: impl AsFd) -> io::Result<u32> {
    const SK_MEMINFO_DROPS: usize = 8;
    let mut counters = [0_u32; SK_MEMINFO_DROPS + 1];
    read_option(socket, libc::SO_MEMINFO, &mut counters).map(|_| counters[SK_MEMINFO_DROPS])
}

/// The supplementary groups that a Unix socket's peer had when it connected.
pub fn peer_groups(socket: impl AsFd) -> io::Result<Vec<libc::gid_t>> {
    const NGROUPS_MAX: usize = 65_536;
    let mut groups: Vec<libc::gid_t> = vec![0; NGROUPS_MAX];
    let count = read_option(socket, libc::SO_PEERGROUPS, &mut groups)?;
    groups.truncate(count);
    Ok(groups)
}

/// Reads a socket option into `words`, and returns how many words the kernel wrote.
fn read_option(socket: impl AsFd, option: libc::c_int, words: &mut [u32]) -> io::Result<usize> {
    let mut length = size_of_val(words) as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes, which is the size of `words`.
    let result = unsafe {
        libc::getsockopt(
            socket.as_fd().as_raw_fd(),
            libc::SOL_SOCKET,
            option,
            words.as_mut_ptr().cast(),
            &raw mut length,
        )
    };
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(length as usize / size_of::<u32>())
    }
}

/// Replaces the socket's classic BPF program.
pub fn set_socket_filter(socket: impl AsFd, instructions: &[libc::sock_filter]) -> io::Result<()> {
    let program = libc::sock_fprog {
        len: instructions.len() as u16,
        filter: instructions.as_ptr().cast_mut(),
    };
    write_option(socket, libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, &program)
}

/// Makes a loaded eBPF program the socket's filter.
pub fn attach_program(socket: impl AsFd, program: impl AsFd) -> io::Result<()> {
    write_option(socket, libc::SOL_SOCKET, libc::SO_ATTACH_BPF, &program.as_fd().as_raw_fd())
}

/// Runs `filter` on every ARP packet that the node receives, for as long as the process lives.
///
/// A packet socket can send, even with no capability. So its descriptor is closed, and only a mapping of its
/// receive ring keeps it alive.
pub fn listen_to_arp(filter: impl AsFd) -> io::Result<()> {
    let socket =
        net::socket_with(AddressFamily::PACKET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    attach_program(&socket, filter)?;
    let page = procfs::page_size() as u32;
    let ring = libc::tpacket_req {
        tp_block_size: page,
        tp_block_nr: 1,
        tp_frame_size: page,
        tp_frame_nr: 1,
    };
    write_option(&socket, libc::SOL_PACKET, libc::PACKET_RX_RING, &ring)?;
    // SAFETY: zeros are a valid address, and stand for every link.
    let mut address: libc::sockaddr_ll = unsafe { std::mem::zeroed() };
    (address.sll_family, address.sll_protocol) =
        (libc::AF_PACKET as u16, (libc::ETH_P_ARP as u16).to_be());
    // SAFETY: the kernel reads only the address, whose size it is given.
    if unsafe {
        libc::bind(socket.as_raw_fd(), (&raw const address).cast(), size_of_val(&address) as u32)
    } < 0
    {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the kernel chooses a free place for the mapping, and nothing ever reads it.
    unsafe {
        mmap(std::ptr::null_mut(), page as usize, ProtFlags::READ, MapFlags::SHARED, &socket, 0)
    }?;
    Ok(())
}

/// A number that tells this network namespace from every other of the same boot. Linux 5.14 added it.
pub fn namespace_cookie() -> Option<[u32; 2]> {
    const SO_NETNS_COOKIE: libc::c_int = 71;
    let mut cookie = [0; 2];
    read_option(UnixDatagram::unbound().ok()?, SO_NETNS_COOKIE, &mut cookie).ok().map(|_| cookie)
}

fn write_option<T>(
    socket: impl AsFd,
    level: libc::c_int,
    option: libc::c_int,
    value: &T,
) -> io::Result<()> {
    // SAFETY: the kernel only reads `value`, and checks any pointer that it finds there.
    let result = unsafe {
        libc::setsockopt(
            socket.as_fd().as_raw_fd(),
            level,
            option,
            std::ptr::from_ref(value).cast(),
            size_of::<T>() as libc::socklen_t,
        )
    };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Lets the runtime wait until there is something to read from `source`.
pub fn readiness(source: impl AsFd) -> io::Result<AsyncFd<OwnedFd>> {
    let duplicate = source.as_fd().try_clone_to_owned()?;
    // SAFETY: an `OwnedFd` stays the same open file for as long as it lives.
    Ok(unsafe { AsyncFd::register_with_interest(duplicate, Interest::READABLE) }?)
}

/// Keeps glibc to one heap, and stops it from hoarding more after each large allocation.
pub fn keep_heap_small() {
    #[cfg(target_env = "gnu")]
    // SAFETY: these calls only set allocator parameters.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 * 1024);
    }
}

/// Returns freed memory to the kernel, which glibc by itself does only at the end of its heap.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Releases most of the second mapping of an eBPF ring buffer.
///
/// A ring is mapped twice in a row, so that a record can run past its end. Both mappings count as
/// resident memory, though only the first `longest_record` bytes of the second are ever read.
pub fn release_ring_repeat(ring_bytes: u64, longest_record: u64) {
    let page = procfs::page_size();
    let maps = Process::myself().and_then(|process| process.maps()).into_iter().flatten();
    for MemoryMap { address: (start, end), pathname, .. } in maps {
        let is_map =
            matches!(pathname, MMapPath::Path(path) if path.ends_with("anon_inode:bpf-map"));
        if is_map && end - start == page + 2 * ring_bytes {
            // SAFETY: every record starts in the first mapping, so nothing reads this far.
            unsafe { drop_pages(end - ring_bytes + longest_record.next_multiple_of(page), end) };
        }
    }
}

/// # Safety
///
/// The pages must come back unchanged when they are next read, or never be read.
unsafe fn drop_pages(start: u64, end: u64) {
    // SAFETY: the caller vouches for the content, and the range stays mapped.
    unsafe {
        libc::madvise(start as *mut libc::c_void, (end - start) as usize, libc::MADV_DONTNEED)
    };
}

/// Drops the code and constants of the program and its libraries from resident memory, because much
/// of them is needed only at start. A page that is used again comes back from the page cache.
pub fn release_unused_code() {
    let maps: Vec<MemoryMap> =
        Process::myself().and_then(|process| process.maps()).into_iter().flatten().collect();
    let files = maps.chunk_by(|a, b| a.pathname == b.pathname);
    for mappings in files.filter(|mappings| matches!(mappings[0].pathname, MMapPath::Path(_))) {
        // After the code come the parts that the loader has written to.
        let unwritten = mappings.iter().take_while(|map| !map.perms.contains(MMPermissions::WRITE));
        let unwritten: Vec<&MemoryMap> = unwritten.collect();
        let code = unwritten.iter().rposition(|map| map.perms.contains(MMPermissions::EXECUTE));
        for MemoryMap { address: (start, end), .. } in &unwritten[..code.map_or(0, |last| last + 1)]
        {
            // SAFETY: these pages equal the file's, so dropping them loses nothing.
            unsafe { drop_pages(*start, *end) };
        }
    }
}
