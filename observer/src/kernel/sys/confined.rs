//! The child process that keeps `CAP_NET_ADMIN`, and can only ask for the firewall's rules with it.
//!
//! The kernel wants that capability for every request about the firewall, and it also allows every
//! write. So the daemon drops it, and this child sends the requests. The child parses nothing that
//! the kernel answers.
//!
//! seccomp cannot read a buffer, but it can pin its address. Each request's header lies in a page
//! that the child cannot write or remap. It has a type that only reads, and a length that covers the
//! whole datagram, so the body from the daemon cannot start a second message. This has to be a
//! process, since another thread could remap the page.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::{fs, ptr};

use bytemuck::{Pod, Zeroable};
use rustix::io::Errno;
use rustix::net::{
    AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use rustix::process::Pid;
use rustix::thread::{CapabilitySet, CapabilitySets};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::model::network::name::until_nul;

/// What the child keeps. Only root may list the tables of iptables-legacy, so any other user needs
/// the second capability for that one file.
pub const CAPABILITIES: CapabilitySet =
    CapabilitySet::NET_ADMIN.union(CapabilitySet::DAC_READ_SEARCH);

/// Room for a family, the names of a table and of a chain, and an attribute that pads the rest.
pub const BODY_BYTES: usize = 4 + 2 * (4 + 256) + 4;
/// The most bytes that follow one `Reply`.
pub const PIECE_BYTES: usize = 64 << 10;
/// The largest table of iptables-legacy that is read. It holds about 150,000 of kube-proxy's rules,
/// and fits under the chart's memory limit.
pub const MAX_LEGACY_BYTES: usize = 96 << 20;
const HUGE_PAGE_BYTES: usize = 2 << 20;
/// The size of a legacy table's name, with which both of its requests start.
pub const LEGACY_NAME_BYTES: usize = 32;
pub const LEGACY_INFO_BYTES: usize = 84;
/// Where the entries start in the answer about a legacy table.
const LEGACY_ENTRIES_OFFSET: usize = 40;
const SO_GET_INFO: i32 = 64;
const SO_GET_ENTRIES: i32 = 65;
const HEADER_BYTES: usize = 16;
const NFNLGRP_NFTABLES: u32 = 7;

/// The requests of nfnetlink that the child can send. All of them only read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Query {
    Generation,
    Tables,
    Chains,
    Chain,
    Rules,
    Sets,
    Set,
    Elements,
    Objects,
    Flowtables,
    Ipsets,
    IpsetMembers,
}

/// The message type of each `Query`, whether it asks for a dump, and the length of its body. ipset
/// allows no padding, so its bodies have just the room for their attributes.
const QUERIES: [(u16, bool, usize); 12] = [
    (0xa10, false, BODY_BYTES),
    (0xa01, true, BODY_BYTES),
    (0xa04, true, BODY_BYTES),
    (0xa04, false, BODY_BYTES),
    (0xa07, true, BODY_BYTES),
    (0xa0a, true, BODY_BYTES),
    (0xa0a, false, BODY_BYTES),
    (0xa0d, true, BODY_BYTES),
    (0xa13, true, BODY_BYTES),
    (0xa17, true, BODY_BYTES),
    (0x607, true, 4 + 8 + 8),
    (0x607, true, 4 + 8 + 36),
];

impl Query {
    pub fn message_type(self) -> u16 {
        QUERIES[self as usize].0
    }

    pub fn is_dump(self) -> bool {
        QUERIES[self as usize].1
    }
}

/// What the daemon can have the child do.
#[derive(Clone, Copy)]
pub enum Operation {
    /// Opens a new socket for the queries, and hands it to the daemon, which reads the answers.
    Open,
    /// Sends the query whose number is the argument.
    Ask,
    /// Hands the daemon a socket that receives the events of nftables.
    Subscribe,
    /// Lists the tables of iptables-legacy. For this and the next two, the argument is 1 for IPv6.
    LegacyNames,
    LegacyInfo,
    LegacyEntries,
}

const OPERATIONS: [Operation; 6] = [
    Operation::Open,
    Operation::Ask,
    Operation::Subscribe,
    Operation::LegacyNames,
    Operation::LegacyInfo,
    Operation::LegacyEntries,
];

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Request {
    /// The replies repeat this, so that a late one is not taken for the next.
    pub serial: u32,
    pub operation: u16,
    pub argument: u16,
    pub body: [u8; BODY_BYTES],
}

/// The start of each message from the child. Data can follow it.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Reply {
    pub serial: u32,
    pub errno: i32,
}

/// All that the child's system calls may point to. It fills whole pages on every architecture.
#[repr(C, align(65536))]
struct Sealed {
    headers: [[u8; HEADER_BYTES]; QUERIES.len()],
    vectors: [[libc::iovec; 2]; QUERIES.len()],
    group: libc::sockaddr_nl,
    /// The files that list the legacy tables of IPv4 and of IPv6.
    lists: [[u8; 32]; 2],
}

struct Child {
    channel: RawFd,
    sealed: Box<Sealed>,
    request: Box<Request>,
    /// Memory for a legacy table. It is given back after each use.
    table: *mut u8,
    legacy_sockets: [RawFd; 2],
    query_socket: Option<OwnedFd>,
}

/// Starts the child, and returns the channel to it. The child ends when that is closed.
pub fn spawn() -> io::Result<(OwnedFd, Pid)> {
    let (ours, theirs) = rustix::net::socketpair(
        AddressFamily::UNIX,
        SocketType::SEQPACKET,
        SocketFlags::CLOEXEC,
        None,
    )?;
    let pid = fork_confined(theirs.as_raw_fd(), Child::serve)?;
    Ok((ours, pid))
}

/// Runs `work` in a confined child. All memory is allocated before the fork, since another thread
/// may hold the allocator's lock at that moment.
fn fork_confined(channel: RawFd, work: fn(&mut Child)) -> io::Result<Pid> {
    let names = fs::read_dir("/proc/self/fd")?.flatten();
    let open: Vec<RawFd> =
        names.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    let (protection, flags) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE,
    );
    // SAFETY: this makes a new mapping, which nothing else refers to.
    let table =
        checked(unsafe { libc::mmap(ptr::null_mut(), MAX_LEGACY_BYTES, protection, flags, -1, 0) }
            as isize)? as *mut u8;
    // Most of the time that a large table takes would go to page faults. A small one ends before this.
    // SAFETY: the range lies inside the mapping, and the advice changes no content.
    unsafe {
        let rest = table.add(HUGE_PAGE_BYTES).cast();
        libc::madvise(rest, MAX_LEGACY_BYTES - HUGE_PAGE_BYTES, libc::MADV_HUGEPAGE);
    }
    let mut child = Child::new(channel, table);
    let pid = child.filter().map_err(io::Error::other).and_then(|filter| {
        // SAFETY: the child makes only system calls, on memory that it owns, and never returns.
        match checked(unsafe { libc::fork() } as isize)? {
            0 => {
                if child.confine(&open, &filter).is_ok() {
                    work(&mut child);
                }
                // SAFETY: this ends the process without running the parent's destructors.
                unsafe { libc::_exit(0) }
            }
            pid => Pid::from_raw(pid as i32).ok_or(Errno::CHILD.into()),
        }
    });
    // SAFETY: only the child uses the mapping, and it has its own copy.
    unsafe { libc::munmap(table.cast(), MAX_LEGACY_BYTES) };
    pid
}

/// Turns the result of a libc call into a `Result`.
fn checked(result: isize) -> Result<usize, Errno> {
    usize::try_from(result)
        .map_err(|_| Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO))
}

impl Child {
    fn new(channel: RawFd, table: *mut u8) -> Self {
        // SAFETY: zeros are valid for every field, which are numbers and raw pointers.
        let mut sealed: Box<Sealed> = unsafe { Box::new_zeroed().assume_init() };
        let mut request = Box::new(Request::zeroed());
        for (index, (kind, is_dump, body_bytes)) in QUERIES.into_iter().enumerate() {
            let flags = (libc::NLM_F_REQUEST | if is_dump { libc::NLM_F_DUMP } else { 0 }) as u16;
            let header = &mut sealed.headers[index];
            header[..4].copy_from_slice(&((HEADER_BYTES + body_bytes) as u32).to_ne_bytes());
            header[4..6].copy_from_slice(&kind.to_ne_bytes());
            header[6..8].copy_from_slice(&flags.to_ne_bytes());
            sealed.vectors[index] = [
                libc::iovec { iov_base: header.as_mut_ptr().cast(), iov_len: HEADER_BYTES },
                libc::iovec { iov_base: request.body.as_mut_ptr().cast(), iov_len: body_bytes },
            ];
        }
        sealed.group.nl_family = libc::AF_NETLINK as u16;
        sealed.group.nl_groups = 1 << (NFNLGRP_NFTABLES - 1);
        for (room, path) in
            sealed.lists.iter_mut().zip(["/proc/net/ip_tables_names", "/proc/net/ip6_tables_names"])
        {
            room[..path.len()].copy_from_slice(path.as_bytes());
        }
        Self { channel, sealed, request, table, legacy_sockets: [-1; 2], query_socket: None }
    }

    /// The system calls that the child may make. Any other kills it.
    fn filter(&self) -> Result<BpfProgram, seccompiler::BackendError> {
        let int = |argument: u8, value: i32| {
            SeccompCondition::new(
                argument,
                SeccompCmpArgLen::Dword,
                SeccompCmpOp::Eq,
                value as u32 as u64,
            )
        };
        let address = |argument: u8, value: usize| {
            SeccompCondition::new(argument, SeccompCmpArgLen::Qword, SeccompCmpOp::Eq, value as u64)
        };
        let not_channel = SeccompCondition::new(
            0,
            SeccompCmpArgLen::Dword,
            SeccompCmpOp::Ne,
            self.channel as u64,
        );
        let Sealed { vectors, group, lists, .. } = &*self.sealed;
        let mut allowed = vec![
            (libc::SYS_sendmsg, vec![int(0, self.channel)]),
            (libc::SYS_socket, vec![int(0, libc::AF_NETLINK), int(2, libc::NETLINK_NETFILTER)]),
            (libc::SYS_bind, vec![address(1, ptr::from_ref(group).addr())]),
            // If the channel could be closed, a netlink socket could take its number.
            (libc::SYS_close, vec![not_channel]),
            (
                libc::SYS_madvise,
                vec![
                    address(0, self.table.addr()),
                    address(1, MAX_LEGACY_BYTES),
                    int(2, libc::MADV_DONTNEED),
                ],
            ),
        ];
        allowed.extend(
            vectors
                .iter()
                .map(|pair| (libc::SYS_writev, vec![address(1, pair.as_ptr().addr()), int(2, 2)])),
        );
        allowed.extend(lists.iter().map(|path| {
            (libc::SYS_openat, vec![address(1, path.as_ptr().addr()), int(2, libc::O_RDONLY)])
        }));
        for level in [libc::SOL_IP, libc::SOL_IPV6] {
            allowed.extend(
                [SO_GET_INFO, SO_GET_ENTRIES]
                    .map(|option| (libc::SYS_getsockopt, vec![int(1, level), int(2, option)])),
            );
        }
        let mut rules: BTreeMap<i64, Vec<SeccompRule>> =
            [libc::SYS_read, libc::SYS_exit_group].map(|call| (call, Vec::new())).into();
        for (call, conditions) in allowed {
            rules
                .entry(call)
                .or_default()
                .push(SeccompRule::new(conditions.into_iter().collect::<Result<_, _>>()?)?);
        }
        SeccompFilter::new(
            rules,
            SeccompAction::KillProcess,
            SeccompAction::Allow,
            std::env::consts::ARCH.try_into()?,
        )?
        .try_into()
    }

    fn confine(&mut self, open: &[RawFd], filter: &BpfProgram) -> Result<(), Errno> {
        let program = libc::sock_fprog {
            len: filter.len() as u16,
            filter: filter.as_ptr().cast_mut().cast(),
        };
        let mut all_signals: MaybeUninit<libc::sigset_t> = MaybeUninit::uninit();
        // SAFETY: the child never uses the descriptors that it closes, and each pointer is to memory
        // of the size that its call expects.
        unsafe {
            open.iter().filter(|fd| **fd != self.channel).for_each(|fd| _ = libc::close(*fd));
            // The signal that stops the daemon reaches its whole group, and it still has a last read.
            libc::sigfillset(all_signals.as_mut_ptr());
            libc::sigprocmask(libc::SIG_SETMASK, all_signals.as_ptr(), ptr::null_mut());
            self.legacy_sockets = [libc::AF_INET, libc::AF_INET6]
                .map(|family| libc::socket(family, libc::SOCK_DGRAM, 0));
            checked(libc::mprotect(
                ptr::from_mut(&mut *self.sealed).cast(),
                size_of::<Sealed>(),
                libc::PROT_READ,
            ) as isize)?;
        }
        let wanted = if rustix::process::geteuid().is_root() {
            CapabilitySet::NET_ADMIN
        } else {
            CAPABILITIES
        };
        let kept = rustix::thread::capabilities(None)?.permitted & wanted;
        rustix::thread::set_capabilities(
            None,
            CapabilitySets {
                effective: kept,
                permitted: kept,
                inheritable: CapabilitySet::empty(),
            },
        )?;
        rustix::thread::set_name(c"netdrift-rules")?;
        rustix::thread::set_no_new_privs(true)?;
        // SAFETY: the kernel only reads the program. systemd's filter allows this call, and not `seccomp`.
        checked(unsafe {
            libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program)
        } as isize)
        .map(drop)
    }

    fn channel(&self) -> BorrowedFd<'static> {
        // SAFETY: the channel stays open until the process ends.
        unsafe { BorrowedFd::borrow_raw(self.channel) }
    }

    fn serve(&mut self) {
        while let Ok(1..) =
            rustix::io::read(self.channel(), bytemuck::bytes_of_mut(&mut *self.request))
        {
            if let Err(error) = self.carry_out() {
                let _ = self.reply(error.raw_os_error(), &[], None);
            }
        }
    }

    fn reply(&self, errno: i32, data: &[u8], socket: Option<BorrowedFd>) -> Result<(), Errno> {
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut room);
        if socket.is_some() {
            control.push(SendAncillaryMessage::ScmRights(socket.as_slice()));
        }
        let reply = Reply { serial: self.request.serial, errno };
        let parts = [IoSlice::new(bytemuck::bytes_of(&reply)), IoSlice::new(data)];
        rustix::net::sendmsg(self.channel(), &parts, &mut control, SendFlags::NOSIGNAL).map(drop)
    }

    fn carry_out(&mut self) -> Result<(), Errno> {
        let argument = usize::from(self.request.argument);
        match OPERATIONS.get(usize::from(self.request.operation)).ok_or(Errno::INVAL)? {
            Operation::Open => {
                self.query_socket.take().into_iter().for_each(close);
                self.query_socket = Some(netfilter_socket()?);
                self.reply(0, &[], self.query_socket.as_ref().map(AsFd::as_fd))
            }
            Operation::Ask => {
                let (socket, vectors) = self
                    .query_socket
                    .as_ref()
                    .zip(self.sealed.vectors.get(argument))
                    .ok_or(Errno::INVAL)?;
                // SAFETY: both vectors point to memory of this struct, with its length.
                checked(unsafe { libc::writev(socket.as_raw_fd(), vectors.as_ptr(), 2) })?;
                self.reply(0, &[], None)
            }
            Operation::Subscribe => {
                let (socket, group) = (netfilter_socket()?, &self.sealed.group);
                // SAFETY: the address has the length that is given.
                let bound = checked(unsafe {
                    libc::bind(
                        socket.as_raw_fd(),
                        ptr::from_ref(group).cast(),
                        size_of_val(group) as u32,
                    )
                } as isize);
                let sent = bound.and_then(|_| self.reply(0, &[], Some(socket.as_fd())));
                close(socket);
                sent
            }
            Operation::LegacyNames => {
                self.reply(0, self.legacy_names(argument, &mut [0; 512])?, None)
            }
            Operation::LegacyInfo => self.send_legacy(argument, SO_GET_INFO, 0..LEGACY_INFO_BYTES),
            Operation::LegacyEntries => {
                let size: u32 =
                    bytemuck::pod_read_unaligned(&self.request.body[LEGACY_NAME_BYTES..][..4]);
                self.send_legacy(
                    argument,
                    SO_GET_ENTRIES,
                    LEGACY_ENTRIES_OFFSET..LEGACY_ENTRIES_OFFSET + size as usize,
                )
            }
        }
    }

    fn legacy_names<'a>(&self, family: usize, room: &'a mut [u8]) -> Result<&'a [u8], Errno> {
        let path = CStr::from_bytes_until_nul(self.sealed.lists.get(family).ok_or(Errno::INVAL)?)
            .map_err(|_| Errno::INVAL)?;
        // SAFETY: the path is a C string, and the new descriptor belongs to nothing else.
        let file = unsafe {
            OwnedFd::from_raw_fd(checked(
                libc::openat(libc::AT_FDCWD, path.as_ptr(), libc::O_RDONLY) as isize,
            )? as RawFd)
        };
        let length = rustix::io::read(&file, &mut *room);
        close(file);
        Ok(&room[..length?])
    }

    /// Asks about the legacy table that the request names, and sends this part of the answer in pieces.
    fn send_legacy(
        &self,
        family: usize,
        option: i32,
        part: std::ops::Range<usize>,
    ) -> Result<(), Errno> {
        // The kernel makes a table that it is asked about, and loads its module.
        let name = until_nul(&self.request.body[..LEGACY_NAME_BYTES]);
        if name.is_empty()
            || !self
                .legacy_names(family, &mut [0; 512])?
                .split(|byte| *byte == b'\n')
                .any(|known| known == name)
        {
            return Err(Errno::NOENT);
        }
        // SAFETY: the mapping has this size, and nothing else refers to it.
        let table = unsafe { std::slice::from_raw_parts_mut(self.table, MAX_LEGACY_BYTES) };
        table[..LEGACY_ENTRIES_OFFSET].copy_from_slice(&self.request.body[..LEGACY_ENTRIES_OFFSET]);
        let answer = table.get_mut(..part.end).ok_or(Errno::FBIG)?;
        let (level, mut length) =
            ([libc::SOL_IP, libc::SOL_IPV6][family], answer.len() as libc::socklen_t);
        // SAFETY: the kernel writes at most `length` bytes.
        let asked = checked(unsafe {
            libc::getsockopt(
                self.legacy_sockets[family],
                level,
                option,
                answer.as_mut_ptr().cast(),
                &raw mut length,
            )
        } as isize);
        let sent = asked.and_then(|_| {
            answer[part].chunks(PIECE_BYTES).try_for_each(|piece| self.reply(0, piece, None))
        });
        // SAFETY: the content is no longer needed.
        unsafe { libc::madvise(self.table.cast(), MAX_LEGACY_BYTES, libc::MADV_DONTNEED) };
        sent
    }
}

fn netfilter_socket() -> Result<OwnedFd, Errno> {
    rustix::net::socket(
        AddressFamily::NETLINK,
        SocketType::RAW,
        Some(rustix::net::netlink::NETFILTER),
    )
}

/// Closes a descriptor with only that call. In a debug build, a drop first checks it with another.
fn close(file: OwnedFd) {
    // SAFETY: the descriptor is owned, and so is not used again.
    unsafe { libc::close(std::os::fd::IntoRawFd::into_raw_fd(file)) };
}

#[cfg(test)]
mod tests {
    use rustix::process::{WaitOptions, waitpid};

    use super::*;

    /// Runs `work` as if it had taken the child over, and returns the signal that ended it.
    fn signal_after(work: fn(&mut Child)) -> Option<i32> {
        let channel = std::os::unix::net::UnixDatagram::unbound().unwrap();
        let pid = fork_confined(channel.as_raw_fd(), work).unwrap();
        waitpid(Some(pid), WaitOptions::empty()).unwrap().unwrap().1.terminating_signal()
    }

    #[test]
    fn a_child_that_was_taken_over_can_do_nothing_else() {
        assert_eq!(signal_after(|_| {}), None);
        // Each call has a descriptor or a length that would make it fail if it were let through.
        let forbidden: [fn(&mut Child); 10] = [
            |_| _ = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None),
            |_| _ = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None),
            |_| {
                _ = rustix::fs::open(
                    c"/dev/null",
                    rustix::fs::OFlags::RDONLY,
                    rustix::fs::Mode::empty(),
                )
            },
            // SAFETY: these are raw system calls in a process that ends at once.
            |child| _ = unsafe { libc::writev(-1, { child.sealed.vectors[0] }.as_ptr(), 2) },
            // SAFETY: as above.
            |child| _ = unsafe { libc::writev(-1, child.sealed.vectors[0].as_ptr(), 4) },
            // SAFETY: as above.
            |child| _ = unsafe { libc::write(child.channel, ptr::null(), 0) },
            // SAFETY: as above.
            |_| _ = unsafe { libc::sendmsg(-1, ptr::null(), 0) },
            // SAFETY: as above.
            |_| _ = unsafe { libc::setsockopt(-1, libc::SOL_IP, SO_GET_INFO, ptr::null(), 0) },
            |child| {
                // SAFETY: as above.
                _ = unsafe {
                    libc::mprotect(ptr::from_mut(&mut *child.sealed).cast(), 1, libc::PROT_WRITE)
                }
            },
            // SAFETY: as above.
            |child| _ = unsafe { libc::close(child.channel) },
        ];
        for (index, work) in forbidden.into_iter().enumerate() {
            assert_eq!(signal_after(work), Some(libc::SIGSYS), "call {index}");
        }
        // SAFETY: as above. The write faults, which is what is tested.
        let rewrite = |child: &mut Child| unsafe {
            ptr::write_volatile(&raw mut child.sealed.headers[0][4], 0)
        };
        assert_eq!(signal_after(rewrite), Some(libc::SIGSEGV));
    }
}
