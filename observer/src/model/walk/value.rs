//! Values that are known only in part, and matches that are true, false or undecided.

use std::ops::{BitAnd, BitOr, Not};

/// The result of a match. `&` takes the less true of two results, and `|` the more true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Truth {
    No,
    Maybe,
    Yes,
}

impl Truth {
    pub(super) fn negated_if(self, is_negated: bool) -> Self {
        if is_negated { !self } else { self }
    }

    /// The result for something that is any one of several alternatives.
    pub(super) fn agreed(results: impl IntoIterator<Item = Self>) -> Self {
        let agree = |one: Self, other: Self| if one == other { one } else { Self::Maybe };
        results.into_iter().reduce(agree).unwrap_or(Self::Maybe)
    }
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

impl Not for Truth {
    type Output = Self;

    fn not(self) -> Self {
        [Self::Yes, Self::Maybe, Self::No][self as usize]
    }
}

impl BitAnd for Truth {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.min(other)
    }
}

impl BitOr for Truth {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.max(other)
    }
}

/// A field of up to 16 bytes. Read as a big-endian number, it lies between `low` and `high`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Field {
    pub(super) low: u128,
    pub(super) high: u128,
    pub(super) bytes: usize,
}

fn number(bytes: &[u8]) -> u128 {
    bytes.iter().fold(0, |number, byte| number << 8 | u128::from(*byte))
}

fn all_ones(bytes: usize) -> u128 {
    !u128::MAX.unbounded_shl(8 * bytes as u32)
}

impl Field {
    pub(super) fn exact(bytes: &[u8]) -> Self {
        Self::between(number(bytes), number(bytes), bytes.len())
    }

    pub(super) fn between(low: impl Into<u128>, high: impl Into<u128>, bytes: usize) -> Self {
        Self { low: low.into(), high: high.into(), bytes }
    }

    pub(super) fn any(bytes: usize) -> Self {
        Self { low: 0, high: all_ones(bytes), bytes }
    }

    pub(super) fn is_between(self, first: impl Into<u128>, last: impl Into<u128>) -> Truth {
        let (first, last) = (first.into(), last.into());
        match (first <= self.low && self.high <= last, first <= self.high && self.low <= last) {
            (true, _) => Truth::Yes,
            (false, true) if first <= last => Truth::Maybe,
            _ => Truth::No,
        }
    }

    fn part(self, start: usize, bytes: usize) -> Self {
        let shift = 8 * (self.bytes - start - bytes) as u32;
        let [low, high] = [self.low, self.high].map(|bound| bound.unbounded_shr(shift));
        let mask = all_ones(bytes);
        // The bounds hold for a part only if the bytes before it are known.
        if low & !mask == high & !mask {
            Self::between(low & mask, high & mask, bytes)
        } else {
            Self::any(bytes)
        }
    }
}

/// What an operand yields.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    /// The packet has no such thing, so the rule does not match, whatever the test is.
    Absent,
    Unknown,
    Fields(Vec<Field>),
}

impl From<Field> for Value {
    fn from(field: Field) -> Self {
        Self::Fields(vec![field])
    }
}

impl Value {
    pub(super) fn exact(bytes: &[u8]) -> Self {
        Self::Fields(bytes.chunks(size_of::<u128>()).map(Field::exact).collect())
    }

    /// A number in the machine's own byte order, in which the kernel keeps marks and states.
    pub(super) fn native(number: u32) -> Self {
        Self::exact(&number.to_ne_bytes())
    }

    /// The bytes, if all of them are known.
    pub(super) fn bytes(&self) -> Option<Vec<u8>> {
        let Self::Fields(fields) = self else {
            return None;
        };
        let bytes = |field: &Field| field.low.to_be_bytes().into_iter().skip(16 - field.bytes);
        fields
            .iter()
            .all(|field| field.low == field.high)
            .then(|| fields.iter().flat_map(bytes).collect())
    }

    /// Takes `length` bytes from `offset` on. What lies past the known fields is unknown.
    pub(super) fn slice(fields: &[Field], offset: usize, length: usize) -> Self {
        let (mut parts, mut at): (Vec<Field>, usize) = Default::default();
        for field in fields {
            let (start, end) =
                (offset.max(at), offset.saturating_add(length).min(at + field.bytes));
            parts.extend((start < end).then(|| field.part(start - at, end - start)));
            at += field.bytes;
        }
        if offset.saturating_add(length) <= at { Self::Fields(parts) } else { Self::Unknown }
    }

    /// Joins the fields into one, which is how the kernel compares them with a range.
    pub(super) fn joined(&self) -> Option<Field> {
        let Self::Fields(fields) = self else {
            return None;
        };
        let join = |all: Field, next: &Field| {
            let append =
                |bound: u128, rest: u128| bound.unbounded_shl(8 * next.bytes as u32) | rest;
            Field::between(
                append(all.low, next.low),
                append(all.high, next.high),
                all.bytes + next.bytes,
            )
        };
        Some(fields.iter().fold(Field::any(0), join)).filter(|all| all.bytes <= size_of::<u128>())
    }

    /// Works out `(self & mask) ^ xor`.
    pub(super) fn masked(self, mask: &[u8], xor: &[u8]) -> Self {
        let Self::Fields(fields) = self else {
            return self;
        };
        let (Self::Fields(fields), true) =
            (Self::slice(&fields, 0, mask.len()), mask.len() == xor.len())
        else {
            return Self::Unknown;
        };
        let mut at: usize = 0;
        let apply = |field: Field| {
            let [mask, xor] = [mask, xor].map(|bytes| number(&bytes[at..at + field.bytes]));
            at += field.bytes;
            // The bits above the highest one in which the bounds differ are known.
            let varying = u128::MAX.unbounded_shr((field.low ^ field.high).leading_zeros()) & mask;
            let known = (field.low & mask ^ xor) & !varying;
            match (mask == all_ones(field.bytes), xor) {
                (true, 0) => field,
                _ => Field::between(known, known | varying, field.bytes),
            }
        };
        Self::Fields(fields.into_iter().map(apply).collect())
    }

    /// Whether each field is between its own bytes of `first` and of `last`. Further bytes of the value
    /// are not looked at.
    pub(super) fn has_fields_between(&self, first: &[u8], last: &[u8]) -> Truth {
        let (Self::Fields(fields), true) = (self, first.len() == last.len()) else {
            return Truth::Maybe;
        };
        let (mut truth, mut at) = (Truth::Yes, 0);
        for field in fields {
            let end = first.len().min(at + field.bytes);
            truth = truth
                & field
                    .part(0, end - at)
                    .is_between(number(&first[at..end]), number(&last[at..end]));
            at = end;
        }
        if at < first.len() { truth & Truth::Maybe } else { truth }
    }

    /// Whether the value, as one number, is in this range.
    pub(super) fn is_between(&self, first: &[u8], last: &[u8]) -> Truth {
        match self.joined() {
            Some(field) if first != last => Self::from(field).has_fields_between(first, last),
            None if first != last => Truth::Maybe,
            _ => self.has_fields_between(first, last),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Truth::{Maybe, No, Yes};
    use super::*;

    fn ports() -> Value {
        Value::Fields(vec![Field::between(32_768_u16, 60_999_u16, 2), Field::exact(&[0, 80])])
    }

    #[test]
    fn a_range_of_source_ports_decides_every_test_that_does_not_cut_it() {
        let Value::Fields(fields) = ports() else { panic!() };
        let source = Value::slice(&fields, 0, 2);
        let between =
            |first: u16, last: u16| source.is_between(&first.to_be_bytes(), &last.to_be_bytes());
        assert_eq!(
            [between(1024, 65_535), between(53, 53), between(40_000, 40_000)],
            [Yes, No, Maybe]
        );
        assert_eq!(Value::slice(&fields, 3, 1).bytes(), Some(vec![80]));
        assert_eq!(Value::slice(&fields, 3, 2), Value::Unknown);
    }

    #[test]
    fn a_known_field_decides_a_comparison_that_spans_an_unknown_one() {
        let is = |bytes: [u8; 4]| ports().is_between(&bytes, &bytes);
        assert_eq!([is([160, 0, 0, 22]), is([160, 0, 0, 80])], [No, Maybe]);
    }

    #[test]
    fn a_mask_keeps_the_bits_that_are_known() {
        assert_eq!(
            ports().masked(&[0x80, 0, 0, 0xf0], &[0, 0, 0, 1]).bytes(),
            Some(vec![0x80, 0, 0, 81])
        );
        assert_eq!(ports().masked(&[0, 1], &[0, 0]).is_between(&[0, 1], &[0, 1]), Maybe);
    }
}
