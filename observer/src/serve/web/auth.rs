//! Basic authentication, with a bound on the CPU that wrong passwords can use.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Instant;
use std::{io, thread};

use anyhow::{Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::HeaderValue;
use ring::hmac;
use ring::rand::SystemRandom;
use tokio::sync::{Mutex, OnceCell, Semaphore, mpsc, oneshot};

/// The highest bcrypt cost that is allowed. One check at this cost takes seconds, which is most of
/// a scrape's timeout.
const MAX_COST: u32 = 16;
/// The lowest cost that bcrypt defines.
const MIN_COST: u32 = 4;
const MAX_WAITING_PER_PEER: usize = 8;

/// The users of the web config's `basic_auth_users` section.
pub struct Users {
    by_name: BTreeMap<String, User>,
    /// The key under which verified passwords are remembered as HMACs. It is random, so the
    /// passwords are neither stored nor open to precomputation.
    key: hmac::Key,
}

struct User {
    hash: String,
    /// The HMAC of the password that passed bcrypt, so that a scraper pays for bcrypt only once.
    verified_password: OnceLock<hmac::Tag>,
}

impl Users {
    pub fn new(hashes: BTreeMap<String, String>) -> Result<Self> {
        let mut by_name = BTreeMap::new();
        for (name, hash) in hashes {
            ensure!(!name.contains(':'), "basic_auth_users: the name {name:?} cannot hold a colon");
            let hash = hash.trim().to_owned();
            let parts: bcrypt::HashParts = hash.parse().map_err(|_| {
                anyhow!(
                    "basic_auth_users: the password of {name:?} is not a bcrypt hash; \
                     make one with `htpasswd -nBC 10 {name}`"
                )
            })?;
            ensure!(
                (MIN_COST..=MAX_COST).contains(&parts.get_cost()),
                "basic_auth_users: the bcrypt cost for {name:?} must be from {MIN_COST} to {MAX_COST}"
            );
            let verified_password = OnceLock::new();
            by_name.insert(name, User { hash, verified_password });
        }
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new())
            .map_err(|_| anyhow!("the kernel gave no random numbers"))?;
        Ok(Self { by_name, key })
    }

    fn remembers(&self, login: &Login) -> bool {
        let user = self.by_name.get(&login.name);
        user.and_then(|user| user.verified_password.get())
            .is_some_and(|tag| hmac::verify(&self.key, &login.password, tag.as_ref()).is_ok())
    }

    /// Checks a login with bcrypt, which is slow, and remembers a correct password. An unknown name
    /// is checked against another user's hash, so that timing does not reveal which names exist.
    fn verify(&self, login: &Login) -> bool {
        let user = self.by_name.get(&login.name);
        let matches = user
            .or(self.by_name.values().next())
            .is_some_and(|user| bcrypt::verify(&login.password, &user.hash).unwrap_or(false));
        user.filter(|_| matches)
            .map(|user| {
                user.verified_password.get_or_init(|| hmac::sign(&self.key, &login.password))
            })
            .is_some()
    }
}

struct Login {
    name: String,
    password: Vec<u8>,
}

impl Login {
    fn parse(header: &HeaderValue) -> Option<Self> {
        let (scheme, encoded) = header.to_str().ok()?.split_once(' ')?;
        let decoded = STANDARD.decode(encoded.trim()).ok()?;
        let colon = decoded.iter().position(|&byte| byte == b':')?;
        scheme.eq_ignore_ascii_case("basic").then_some(Self {
            name: String::from_utf8(decoded[..colon].to_vec()).ok()?,
            password: decoded[colon + 1..].to_vec(),
        })
    }
}

/// The password checks that one client address is waiting for. Only the first of them competes with
/// other addresses' checks, so one address cannot starve the rest.
pub struct Queue {
    permits: Semaphore,
    front: Mutex<()>,
}

impl Default for Queue {
    fn default() -> Self {
        Self { permits: Semaphore::new(MAX_WAITING_PER_PEER), front: Mutex::new(()) }
    }
}

pub enum Access {
    Allowed,
    Refused,
    TooManyAttempts,
}

/// A login that waits for bcrypt.
struct Check {
    users: Arc<Users>,
    login: Login,
    answer: oneshot::Sender<bool>,
}

/// Runs one bcrypt check at a time, on a thread of its own so that the server keeps answering. The thread
/// starts with the first login, and ends when this is dropped.
#[derive(Default)]
pub struct PasswordChecker(OnceCell<mpsc::Sender<Check>>);

impl PasswordChecker {
    pub async fn check(
        &self,
        users: Arc<Users>,
        authorization: Option<&HeaderValue>,
        queue: &Queue,
    ) -> Access {
        let Some(login) = authorization.and_then(Login::parse) else {
            return Access::Refused;
        };
        if users.remembers(&login) {
            return Access::Allowed;
        }
        let (Ok(_permit), Ok(checks)) =
            (queue.permits.try_acquire(), self.0.get_or_try_init(start_thread).await)
        else {
            return Access::TooManyAttempts;
        };
        let _front = queue.front.lock().await;
        let (answer, verified) = oneshot::channel();
        let _ = checks.send(Check { users, login, answer }).await;
        match verified.await {
            Ok(true) => Access::Allowed,
            _ => Access::Refused,
        }
    }
}

async fn start_thread() -> io::Result<mpsc::Sender<Check>> {
    let (checks, mut waiting) = mpsc::channel::<Check>(1);
    thread::Builder::new().name("passwords".into()).spawn(move || {
        while let Some(Check { users, login, answer }) = waiting.blocking_recv() {
            let started = Instant::now();
            let correct = users.remembers(&login) || users.verify(&login);
            let _ = answer.send(correct);
            if !correct {
                // Resting as long as the check took limits password guessing to half a core.
                thread::sleep(started.elapsed());
            }
        }
    })?;
    Ok(checks)
}
