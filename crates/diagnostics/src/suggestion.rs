//! Finding the name that was meant.

use std::cell::Cell;

/// Comparing two names takes the product of their lengths, and nobody types one that is longer than this.
const LONGEST_NAME: usize = 200;

/// The known names that one reading may look at. It is enough for the first few slips in the largest model.
const CANDIDATES: u64 = 250_000;

thread_local! {
    static LEFT: Cell<Option<u64>> = const { Cell::new(None) };
}

/// While it lives, this thread stops searching for near names after a fixed amount of work. Otherwise a file with n
/// names, all misspelt, would take n² steps to refuse.
#[must_use]
pub struct SuggestionBudget {
    is_outermost: bool,
}

impl SuggestionBudget {
    pub fn begin() -> Self {
        let is_outermost = LEFT.get().is_none();
        LEFT.set(LEFT.get().or(Some(CANDIDATES)));
        Self { is_outermost }
    }
}

impl Drop for SuggestionBudget {
    fn drop(&mut self) {
        LEFT.set(LEFT.get().filter(|_| !self.is_outermost));
    }
}

/// The names in which to search for a suggestion: all, or none once the budget is spent.
pub fn candidates<S>(known: impl IntoIterator<Item = S>) -> impl Iterator<Item = S> {
    let spend = |_: &S| LEFT.set(LEFT.get().map(|left| left.saturating_sub(1)));
    known.into_iter().take(if LEFT.get() == Some(0) { 0 } else { usize::MAX }).inspect(spend)
}

/// The known name that takes the fewest edits to reach, unless that would rewrite over a third of it. Of several, the
/// first in the alphabet.
pub fn nearest<S: AsRef<str>>(misspelt: &str, known: impl IntoIterator<Item = S>) -> Option<S> {
    let wanted = Some(misspelt).filter(|name| name.len() <= LONGEST_NAME)?.to_lowercase();
    let allowed = wanted.chars().count().div_ceil(3);
    candidates(known)
        .filter(|name| name.as_ref().len().abs_diff(wanted.len()) <= 4 * allowed)
        .map(|name| (strsim::osa_distance(&wanted, &name.as_ref().to_lowercase()), name))
        .filter(|(edits, _)| *edits <= allowed)
        .min_by(|a, b| (a.0, a.1.as_ref()).cmp(&(b.0, b.1.as_ref())))
        .map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_a_near_name() {
        assert_eq!(nearest("lenght", ["step", "length"]), Some("length"));
        assert_eq!(nearest("membrane.v", ["membrane.C", "membrane.V"]), Some("membrane.V"));
        assert_eq!(nearest("colour", ["step", "length"]), None);
        assert_eq!(nearest(&"a".repeat(1 << 20), ["a".repeat(1 << 20)]), None);
    }

    #[test]
    fn searching_stops_when_the_budget_is_spent_and_resumes_after_it() {
        let budget = SuggestionBudget::begin();
        assert_eq!(candidates(0..CANDIDATES + 1).count() as u64, CANDIDATES + 1);
        drop(SuggestionBudget::begin());
        assert_eq!(nearest("stp", ["step"]), None);
        drop(budget);
        assert_eq!(nearest("stp", ["step"]), Some("step"));
    }
}
