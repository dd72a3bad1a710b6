//! The two sides of a comparison.

/// Two values of one type that are compared with each other. In a comparison with the baseline,
/// `old` comes from the baseline and `new` from the present network.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pair<T> {
    pub old: T,
    pub new: T,
}

impl<T> Pair<T> {
    pub fn new(old: T, new: T) -> Self {
        Self { old, new }
    }

    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Pair<U> {
        Pair { old: convert(self.old), new: convert(self.new) }
    }

    pub fn side(&self, is_old: bool) -> &T {
        if is_old { &self.old } else { &self.new }
    }

    pub fn as_ref(&self) -> Pair<&T> {
        Pair { old: &self.old, new: &self.new }
    }

    pub fn as_mut(&mut self) -> Pair<&mut T> {
        Pair { old: &mut self.old, new: &mut self.new }
    }
}

impl<T> IntoIterator for Pair<T> {
    type Item = T;
    type IntoIter = std::array::IntoIter<T, 2>;

    fn into_iter(self) -> Self::IntoIter {
        [self.old, self.new].into_iter()
    }
}
