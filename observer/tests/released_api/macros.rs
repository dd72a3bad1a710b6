//! Turns each line of the lists into code that compiles only while the item is as it was released.
//!
//! Types may gain fields and variants, so nothing here lists all of either.

/// `module!(crate_name::path)`
macro_rules! module {
    ($($segment:ident)::+) => {
        #[allow(unused_imports, reason = "the import is the check")]
        use $($segment)::+::{self as _};
    };
}

/// `Alias = Type;`
macro_rules! aliases {
    ($($alias:ty = $type:ty;)+) => {$(
        const _: fn(*const $alias) -> *const $type = |same| same;
    )+};
}

/// `Type: Trait, Trait;`
macro_rules! traits {
    ($($type:ty: $($trait:path),+;)+) => {$(
        const _: () = {
            const fn implements<T: $($trait +)+>() {}
            implements::<$type>();
        };
    )+};
}

/// `Struct { field: Type }`
macro_rules! fields {
    ($($owner:ty { $field:tt: $type:ty })+) => {$(
        const _: () = {
            type Owner = $owner;
            // A pattern and a raw pointer, since `.` and `&` would both see through `Deref`.
            let _: fn(&Owner) -> *const $type = |Owner { $field: value, .. }| value;
        };
    )+};
}

/// `Struct;`, for one that `..Default::default()` completes. A private field would end that.
macro_rules! struct_updates {
    ($($owner:ident;)+) => {$(
        const _: fn() -> $owner = || $owner { ..Default::default() };
    )+};
}

/// `Enum::Unit;`, `Enum::Tuple(Type);` or `Enum::Struct { field: Type };`
macro_rules! variants {
    ($($owner:ident $(<$parameter:ty>)? :: $variant:ident
        $(($($tuple:tt)+))? $({$($named:tt)+})?;)+) => {$(
        const _: () = {
            type Owner = $owner $(<$parameter>)?;
            variant!(Owner::$variant $(($($tuple)+))? $({$($named)+})?);
        };
    )+};
}

macro_rules! variant {
    ($owner:ident::$variant:ident) => {
        let _: fn() -> $owner = || $owner::$variant;
        let _: fn(&$owner) -> bool = |value| matches!(value, $owner::$variant);
    };
    ($owner:ident::$variant:ident($($type:ty),+)) => {
        let _: fn($($type),+) -> $owner = $owner::$variant;
        let _: fn(&$owner) -> bool = |value| matches!(value, $owner::$variant(..));
    };
    ($owner:ident::$variant:ident { $($field:ident: $type:ty),+ }) => {
        let _: fn(&$owner) = |value| {
            if let $owner::$variant { $($field,)+ .. } = value {
                $(let _: *const $type = $field;)+
            }
        };
    };
}

/// `CONSTANT: Type;`
macro_rules! constants {
    ($($constant:path: $type:ty;)+) => {$(
        const _: $type = $constant;
    )+};
}

/// `function: fn(Type) -> Type;`
macro_rules! functions {
    ($($function:path: $pointer:ty;)+) => {$(
        #[allow(clippy::type_complexity, reason = "a whole signature is one type here")]
        const _: $pointer = $function;
    )+};
}

/// `function[generics](name: Type) -> Type;`, for one that no function pointer describes.
macro_rules! calls {
    ($($($segment:ident)::+ $([$($generics:tt)+])?
        ($($name:ident: $type:ty),*) $(-> $output:ty)?;)+) => {$(
        const _: () = {
            fn _call $(<$($generics)+>)? ($($name: $type),*) $(-> $output)? {
                $($segment)::+($($name),*)
            }
        };
    )+};
}

/// As `calls!`, for a `const fn`.
macro_rules! const_calls {
    ($($($segment:ident)::+ ($($name:ident: $type:ty),*) -> $output:ty;)+) => {$(
        const _: () = {
            const fn _call($($name: $type),*) -> $output {
                $($segment)::+($($name),*)
            }
        };
    )+};
}

/// As `calls!`, for an `async fn`.
macro_rules! async_calls {
    ($($($segment:ident)::+ ($($name:ident: $type:ty),*) $(-> $output:ty)?;)+) => {$(
        const _: () = {
            async fn _call($($name: $type),*) $(-> $output)? {
                $($segment)::+($($name),*).await
            }
        };
    )+};
}
