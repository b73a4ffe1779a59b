//! Gaussian elimination of `shift·I − J` in an order that is fixed beforehand.
//!
//! Pivots stay on the diagonal, so the same straight code serves every cell of a batch. A poor pivot spoils the
//! step, which is then refused, and a shorter step makes the diagonal dominant. The order is Markowitz's: next comes
//! the unknown whose elimination can fill the fewest entries.

use std::collections::BTreeSet;
use std::ops::{Mul, Range, Sub};

use blastema_compiler::continuous::System;

/// Numbers, or the terms of a kernel that will compute them.
pub trait Entry: Copy + Mul<Output = Self> + Sub<Output = Self> {
    fn reciprocal(self) -> Self;
}

impl Entry for f64 {
    fn reciprocal(self) -> Self {
        1.0 / self
    }
}

impl Entry for blastema_kernel::Term<'_> {
    fn reciprocal(self) -> Self {
        self.like(1.0) / self
    }
}

pub struct Elimination {
    /// In the order of elimination.
    rows: Vec<Row>,
    /// For each stored entry, its unknown. A row's entries are in the order of elimination.
    columns: Vec<u32>,
    /// For each unknown, its place in `rows`.
    ranks: Vec<usize>,
    /// For each stored entry, the entry of the Jacobian that it starts as, if any.
    sources: Vec<Option<u32>>,
    /// The multiplications in one factorisation.
    pub operations: usize,
}

struct Row {
    unknown: usize,
    lower: Range<usize>,
    diagonal: usize,
    upper: Range<usize>,
}

impl Elimination {
    pub fn of(system: &System) -> Self {
        let entries: Vec<_> = system.jacobian.iter().map(|partial| (partial.row, partial.column)).collect();
        Self::new(system.unknowns(), &entries)
    }

    fn new(size: usize, entries: &[(usize, usize)]) -> Self {
        let (order, filled, operations) = markowitz(size, entries);
        let mut ranks = vec![0; size];
        order.iter().enumerate().for_each(|(rank, &unknown)| ranks[unknown] = rank);
        let (mut rows, mut columns) = (Vec::new(), Vec::new());
        for unknown in order {
            let first = columns.len();
            columns.extend(filled[unknown].iter().chain([&unknown]).map(|&column| column as u32));
            columns[first..].sort_by_key(|&column| ranks[column as usize]);
            let diagonal = first + columns[first..].partition_point(|&column| ranks[column as usize] < ranks[unknown]);
            rows.push(Row { unknown, lower: first..diagonal, diagonal, upper: diagonal + 1..columns.len() });
        }
        let place = |&(row, column): &(usize, usize)| {
            let (row, rank) = (&rows[ranks[row]], *ranks.get(column)?);
            let stored = &columns[row.lower.start..row.upper.end];
            Some(row.lower.start + stored.partition_point(|&other| ranks[other as usize] < rank))
        };
        let mut sources = vec![None; columns.len()];
        // A derivative by time has no place.
        for (place, entry) in entries.iter().zip(0..).filter_map(|(at, entry)| Some((place(at)?, entry))) {
            sources[place] = Some(entry);
        }
        Self { rows, columns, ranks, sources, operations }
    }

    pub fn stored(&self) -> usize {
        self.columns.len()
    }

    /// Leaves L and U in `factors`, with the reciprocals of the pivots. `work` has an entry for each unknown.
    /// `jacobian` is asked for each entry as its row comes up.
    pub fn factor<T: Entry>(
        &self,
        mut jacobian: impl FnMut(usize) -> T,
        shift: T,
        zero: T,
        factors: &mut [T],
        work: &mut [T],
    ) {
        // The entries are those of J − shift·I, which saves negating each. `solve` makes up for the sign.
        let column = |place: usize| self.columns[place] as usize;
        for row in &self.rows {
            let whole = row.lower.start..row.upper.end;
            for place in whole.clone() {
                work[column(place)] = self.sources[place].map_or(zero, |entry| jacobian(entry as usize));
            }
            work[row.unknown] = work[row.unknown] - shift;
            for place in row.lower.clone() {
                let pivot = &self.rows[self.ranks[column(place)]];
                let multiplier = work[pivot.unknown] * factors[pivot.diagonal];
                work[pivot.unknown] = multiplier;
                for above in pivot.upper.clone() {
                    work[column(above)] = work[column(above)] - multiplier * factors[above];
                }
            }
            work[row.unknown] = work[row.unknown].reciprocal();
            whole.for_each(|place| factors[place] = work[column(place)]);
        }
    }

    /// Replaces `b` by the `x` of `(shift·I − J)·x = b`.
    pub fn solve<T: Entry>(&self, factors: &[T], zero: T, b: &mut [T]) {
        let reduce = |from: T, places: &Range<usize>, b: &[T]| {
            let entries = factors[places.clone()].iter().zip(&self.columns[places.clone()]);
            entries.fold(from, |rest, (&entry, &column)| rest - entry * b[column as usize])
        };
        for row in &self.rows {
            b[row.unknown] = reduce(zero - b[row.unknown], &row.lower, b);
        }
        for row in self.rows.iter().rev() {
            b[row.unknown] = reduce(b[row.unknown], &row.upper, b) * factors[row.diagonal];
        }
    }
}

/// The order, each row's columns off the diagonal once it has filled, and the number of multiplications.
fn markowitz(size: usize, entries: &[(usize, usize)]) -> (Vec<usize>, Vec<Vec<usize>>, usize) {
    let (mut in_row, mut in_column) = (vec![BTreeSet::new(); size], vec![BTreeSet::new(); size]);
    for &(row, column) in entries.iter().filter(|&&(row, column)| row != column && column < size) {
        in_row[row].insert(column);
        in_column[column].insert(row);
    }
    let mut costs: Vec<usize> = (0..size).map(|k| in_row[k].len() * in_column[k].len()).collect();
    let mut waiting: BTreeSet<(usize, usize)> = costs.iter().copied().zip(0..).collect();
    let (mut order, mut filled, mut operations) = (Vec::new(), vec![Vec::new(); size], 0);
    while let Some((cost, pivot)) = waiting.pop_first() {
        let (columns, rows) = (std::mem::take(&mut in_row[pivot]), std::mem::take(&mut in_column[pivot]));
        for &row in &rows {
            in_row[row].remove(&pivot);
            filled[row].push(pivot);
            for &column in columns.iter().filter(|&&column| column != row) {
                if in_row[row].insert(column) {
                    in_column[column].insert(row);
                }
            }
        }
        columns.iter().for_each(|&column| _ = in_column[column].remove(&pivot));
        for &touched in rows.union(&columns) {
            waiting.remove(&(costs[touched], touched));
            costs[touched] = in_row[touched].len() * in_column[touched].len();
            waiting.insert((costs[touched], touched));
        }
        filled[pivot].extend(columns);
        order.push(pivot);
        operations += cost + rows.len();
    }
    (order, filled, operations)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arrow_matrix_is_eliminated_without_fill() {
        let entries: Vec<_> = (1..50).flat_map(|k| [(0, k), (k, 0)]).collect();
        assert_eq!(Elimination::new(50, &entries).stored(), 50 + entries.len());
    }

    #[test]
    fn solves_a_system_that_fills() {
        const SIZE: usize = 23;
        let entries: BTreeSet<_> = (0..SIZE).flat_map(|k| [1, 5, 7].map(|by| (k, (k * by + 3) % SIZE))).collect();
        let entries: Vec<_> = entries.into_iter().collect();
        let jacobian: Vec<f64> = (0..entries.len()).map(|k| (k % 7) as f64 / 3.0 - 1.0).collect();
        let mut b: Vec<f64> = (0..SIZE).map(|k| 4.0 * k as f64).collect();
        entries.iter().zip(&jacobian).for_each(|(&(row, column), entry)| b[row] -= entry * column as f64);

        let elimination = Elimination::new(SIZE, &entries);
        let mut factors = vec![0.0; elimination.stored()];
        assert!(factors.len() > SIZE + entries.len());
        elimination.factor(|k| jacobian[k], 4.0, 0.0, &mut factors, &mut [0.0; SIZE]);
        elimination.solve(&factors, 0.0, &mut b);
        assert!(b.iter().zip(0..).all(|(x, k)| (x - f64::from(k)).abs() < 1e-12), "{b:?}");
    }
}
