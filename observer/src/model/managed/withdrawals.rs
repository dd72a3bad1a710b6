//! Tells why a pool's program, such as kube-vip, has removed a Service's address.
//!
//! The program goes on running if the Service was deleted. If it has lost its lease or is being
//! stopped, it removes its addresses and exits, and they still need a holder.

use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::attribution::actor::Actor;
use crate::model::owners::learnt::{Learnt, Withdrawal};

/// A program that is giving up has exited within this time.
const TIME_TO_EXIT: Duration = Duration::from_secs(10);

impl Withdrawal {
    pub(super) fn new(actor: &Actor, time: Timestamp) -> Self {
        // A command that the program has run always exits, so its pid would prove nothing.
        let pid = actor.pid.filter(|_| actor.program.is_none());
        Self { time, pid, container: actor.container.clone() }
    }

    fn time_left(&self, now: Timestamp) -> Duration {
        TIME_TO_EXIT.saturating_sub(now.duration_since(self.time).unsigned_abs())
    }
}

impl Learnt {
    /// The withdrawals that have not been judged yet, with their addresses.
    pub fn withdrawals(&self) -> impl Iterator<Item = (IpAddr, &Withdrawal)> {
        self.floating.iter().filter_map(|known| Some((known.address, known.withdrawal.as_ref()?)))
    }

    /// How long until a read can judge the next withdrawal.
    pub fn next_judgement(&self, now: Timestamp) -> Option<Duration> {
        self.withdrawals().map(|(_, withdrawal)| withdrawal.time_left(now)).min()
    }

    /// Judges the withdrawals. `given_up` are the addresses whose program a read has found gone.
    pub fn judge_withdrawals(&mut self, given_up: &[IpAddr], now: Timestamp) {
        for known in &mut self.floating {
            let is_given_up = given_up.contains(&known.address);
            let is_clear = |open: &mut Withdrawal| is_given_up || open.time_left(now).is_zero();
            if known.withdrawal.take_if(is_clear).is_some() {
                known.is_withdrawn = !is_given_up;
            }
        }
    }
}
