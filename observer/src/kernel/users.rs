//! The names of users, from the machine's name service. A look-up can take any time.

use std::io;

use nix::unistd::{Uid, User};

use crate::model::network::name::Name;

pub(crate) fn user_name(uid: u32) -> io::Result<Option<Name>> {
    Ok(User::from_uid(Uid::from_raw(uid))?.map(|user| user.name.as_str().into()))
}
