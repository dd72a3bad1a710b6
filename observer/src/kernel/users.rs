//! Looks user names up in the machine's name service, which can block for any length of time.

use std::io;

use nix::unistd::{Uid, User};

use crate::model::network::name::Name;

pub(crate) fn user_name(uid: u32) -> io::Result<Option<Name>> {
    Ok(User::from_uid(Uid::from_raw(uid))?.map(|user| user.name.as_str().into()))
}

pub(crate) fn user_id(name: &str) -> io::Result<Option<u32>> {
    Ok(User::from_name(name)?.map(|user| user.uid.as_raw()))
}
