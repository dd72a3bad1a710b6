//! Loads the config once at a time, however many reloads are asked for.

use super::effect::Effect;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Reload {
    #[default]
    Idle,
    Loading,
    /// The file may have changed after the load in progress read it.
    LoadingAndAskedAgain,
}

impl Reload {
    pub(super) fn ask(&mut self) -> Option<Effect> {
        let was_idle = *self == Self::Idle;
        *self = if was_idle { Self::Loading } else { Self::LoadingAndAskedAgain };
        was_idle.then_some(Effect::LoadConfig)
    }

    pub(super) fn end(&mut self) -> Option<Effect> {
        if std::mem::take(self) == Self::LoadingAndAskedAgain { self.ask() } else { None }
    }
}
