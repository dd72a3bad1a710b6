//! Reads the daemon's settings, and reads kernel structs at the offsets that those give.

use core::ffi::c_void;
use core::ptr::{from_mut, read_volatile};

use aya_ebpf::helpers::{bpf_probe_read_kernel, generated};
use netdrift_ebpf::{ABSENT, Field, Settings};

/// The daemon overwrites these zeros when it loads the programs.
#[unsafe(no_mangle)]
static SETTINGS: Settings = Settings {
    callbacks: [0; 2],
    inet6_callback: 0,
    net_namespace: 0,
    pid_namespace: 0,
    offsets: [0; Field::ALL.len()],
    padding: [0; Field::ALL.len() % 2],
};

/// Reads one setting. The loader fills them in, so the compiler must not assume their value.
#[inline(always)]
pub fn setting<T: Copy + 'static>(pick: impl Fn(&'static Settings) -> &'static T) -> T {
    // SAFETY: it is a reference, so valid and aligned.
    unsafe { read_volatile(pick(&SETTINGS)) }
}

#[inline(always)]
fn offset(field: Field) -> u64 {
    setting(|settings| &settings.offsets[field as usize]).into()
}

/// Whether this kernel has the field.
#[inline(always)]
pub fn kernel_has(field: Field) -> bool {
    offset(field) != u64::from(ABSENT)
}

/// The address of a kernel struct. Reading through a bad one gives zeros.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Pointer(pub u64);

impl Pointer {
    pub const NULL: Self = Self(0);

    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    /// Reads the value at this address. It does not test for failure, because an older verifier
    /// would check all the code that follows once more for each such branch.
    #[inline(always)]
    pub fn load<T: Default>(self) -> T {
        let mut value = T::default();
        self.copy_to(&mut value);
        value
    }

    /// Reads the value at this address, where zero would be a wrong answer for a failed read.
    #[inline(always)]
    pub fn load_or<T>(self, otherwise: T) -> T {
        // SAFETY: the helper checks the address, and callers read only integers.
        unsafe { bpf_probe_read_kernel(self.0 as *const T) }.unwrap_or(otherwise)
    }

    /// The address of a member of this struct.
    #[inline(always)]
    pub fn member(self, field: Field) -> Self {
        Self(self.0.wrapping_add(offset(field)))
    }

    /// Reads a member of this struct.
    #[inline(always)]
    pub fn read<T: Default>(self, field: Field) -> T {
        self.member(field).load()
    }

    /// Reads a member that points to another struct.
    #[inline(always)]
    pub fn follow(self, field: Field) -> Self {
        self.read(field)
    }

    /// The struct that holds this one as its member `field`, like the kernel's `container_of`.
    #[inline(always)]
    pub fn container(self, field: Field) -> Self {
        Self(self.0.wrapping_sub(offset(field)))
    }

    #[inline(always)]
    pub fn copy_to<T>(self, target: &mut T) {
        // SAFETY: the helper fills `target`, with zeros if the address is bad, and callers read
        // only integers.
        unsafe {
            generated::bpf_probe_read_kernel(
                from_mut(target).cast(),
                size_of::<T>() as u32,
                self.0 as *const c_void,
            )
        };
    }

    #[inline(always)]
    pub fn copy_string_to<const N: usize>(self, bytes: &mut [u8; N]) {
        // SAFETY: the helper writes at most N bytes, the terminator included.
        unsafe {
            generated::bpf_probe_read_kernel_str(
                bytes.as_mut_ptr().cast(),
                N as u32,
                self.0 as *const c_void,
            )
        };
    }
}
