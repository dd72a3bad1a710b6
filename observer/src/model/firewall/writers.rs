//! Remembers who wrote to the firewall, and finds the writer behind a difference between two reads.

use std::collections::{HashSet, VecDeque};

use jiff::Timestamp;

use super::subject::{BackEnd, Subject};
use crate::model::attribution::actor::{Actor, Cause};
use crate::model::network::name::Name;
use crate::model::owners::firewall_program;
use crate::model::pair::Pair;

/// How many writes are remembered. A change behind an older one has no actor.
const MAX_WRITES: usize = 2048;

/// What the kernel's hooks tell of one write. It may have failed, or changed nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Write {
    pub back_end: BackEnd,
    pub began: Timestamp,
    /// The generation of nftables that the write made, if that is known.
    pub generation: Option<u32>,
}

/// The time between two reads of one back end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    /// When the earlier read began, and when the later one ended.
    pub times: Pair<Timestamp>,
    /// The generations of nftables that the two reads saw.
    pub generations: Option<Pair<u32>>,
}

impl Window {
    fn commits(self) -> u32 {
        self.generations.map_or(0, |seen| seen.new.wrapping_sub(seen.old))
    }
}

/// What one commit of nftables touched, each as its table and its own name.
pub type Touched = HashSet<String>;

pub fn touched_name(table: impl std::fmt::Display, name: &str) -> String {
    format!("{table} {name}")
}

#[derive(Default)]
pub struct Writers {
    /// The writes, each with its writer and the time at which it ended.
    writes: VecDeque<(Write, Cause)>,
    touched: VecDeque<(u32, Touched)>,
    /// When events were last lost.
    lost: Option<Timestamp>,
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T) {
    if queue.len() >= MAX_WRITES {
        queue.pop_front();
    }
    queue.push_back(item);
}

impl Writers {
    pub fn note_write(&mut self, write: Write, cause: Cause) {
        push_bounded(&mut self.writes, (write, cause));
    }

    pub fn note_touched(&mut self, generation: u32, touched: Touched) {
        push_bounded(&mut self.touched, (generation, touched));
    }

    pub fn note_loss(&mut self, time: Timestamp) {
        self.lost = Some(time);
    }

    /// Forgets what the commits before this one have touched. Call it while no change waits for its actor.
    pub fn forget_touched_until(&mut self, generation: u32) {
        self.touched.retain(|(made, _)| made.wrapping_sub(generation).cast_signed() >= 0);
    }

    /// The writes that can have taken effect in this window, in their order.
    fn inside(&self, subject: &Subject, window: Window) -> impl Iterator<Item = &(Write, Cause)> {
        let (Window { times, generations }, back_end) = (window, subject.back_end());
        self.writes.iter().filter(move |(write, cause)| {
            let had_begun = match write.generation.zip(generations) {
                Some((made, seen)) => seen.new.wrapping_sub(made) <= window.commits(),
                None => write.began <= times.new,
            };
            write.back_end == back_end && had_begun && cause.time >= times.old
        })
    }

    /// Whether the writer behind `cause` went on writing in this later window, and somebody else wrote
    /// after that. A reload may then have put the thing back unseen, and the other have changed it again.
    pub fn is_contested(&self, cause: &Cause, subject: &Subject, window: Window) -> bool {
        let is_other = |later: &Cause| last_of_one_origin(&[cause, later]).is_none();
        let causes = self.inside(subject, window).map(|(_, later)| later);
        causes.skip_while(|later| later.time <= cause.time || is_other(later)).any(is_other)
    }

    /// Returns who changed the thing in this window, if only one writer can have.
    pub fn behind(&self, subject: &Subject, window: Window) -> Option<&Cause> {
        let writes: Vec<&(Write, Cause)> = self.inside(subject, window).collect();
        if writes.len() < window.commits() as usize
            || self.lost.is_some_and(|lost| lost >= window.times.old)
        {
            return None;
        }
        let name = match subject {
            Subject::InTable(table, _) => touched_name(table, subject.short_name()),
            Subject::Ipset(_) => String::new(),
        };
        let may_have_touched = |(write, _): &&(Write, Cause)| {
            let known = self.touched.iter().find(|(made, _)| Some(*made) == write.generation);
            known.is_none_or(|(_, touched)| touched.contains(&name))
        };
        let causes: Vec<&Cause> =
            writes.into_iter().filter(may_have_touched).map(|(_, cause)| cause).collect();
        // Any of them may have changed nothing, so they have to be parts of one job.
        let job = |actor: &Actor| firewall_program(actor).map(Name::from).or(actor.parent.clone());
        let last = last_of_one_origin(&causes)?;
        causes.iter().all(|cause| job(&cause.actor) == job(&last.actor)).then_some(last)
    }
}

/// The last of the causes, if they all come from the same login, service and program.
pub fn last_of_one_origin<'a>(causes: &[&'a Cause]) -> Option<&'a Cause> {
    let origin = |actor: &'a Actor| {
        (actor.login_uid, &actor.unit, &actor.container, firewall_program(actor))
    };
    let last = *causes.last()?;
    causes.iter().all(|cause| origin(&cause.actor) == origin(&last.actor)).then_some(last)
}
