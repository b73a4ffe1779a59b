//! The couplings between the cells of a tissue whose diffusion tensor varies or is not diagonal.
//!
//! They come from an energy: each cell adds gᵀDg, averaged over the one-sided gradients g of its corners. Along an
//! axis, D is the harmonic mean across that face, and an off-diagonal element keeps its ratio to the geometric mean of
//! its two diagonal ones. So every term is a square, at a border or a scar too: the scheme conserves charge, and no
//! pattern grows. In a uniform tissue it is the usual central difference.

use blastema_model::Grid;

/// The pairs of axes.
const PLANES: [(usize, usize); 3] = [(0, 1), (0, 2), (1, 2)];

/// By cell, over the square of the spacing. All 0 outside the mask.
pub(crate) struct Tensors {
    pub diagonal: [Vec<f64>; 3],
    /// For each of [`PLANES`]; empty without fibres.
    pub mixed: Vec<Vec<f64>>,
}

/// For each cell, one of its diagonal neighbours (itself, where there is none) and the coupling to that.
pub(crate) struct Diagonal {
    pub cells: Vec<u32>,
    pub weights: Vec<f64>,
}

pub(crate) struct Stencil {
    /// For each axis, the coupling to the next cell.
    pub forward: [Vec<f64>; 3],
    pub diagonals: Vec<Diagonal>,
}

impl Tensors {
    /// `fibres` need not have length 1. Where one is 0, diffusion is `across` in every direction.
    pub fn of_fibres(along: &[f64], across: &[f64], fibres: &[[f64; 3]]) -> Self {
        let element = |a: usize, b: usize| -> Vec<f64> {
            let of_cell = |(cell, fibre): (usize, &[f64; 3])| {
                let square: f64 = fibre.iter().map(|part| part * part).sum();
                let share = if square > 0.0 { fibre[a] * fibre[b] / square } else { 0.0 };
                share * along[cell] + (f64::from(a == b) - share) * across[cell]
            };
            fibres.iter().enumerate().map(of_cell).collect()
        };
        Self { diagonal: [0, 1, 2].map(|a| element(a, a)), mixed: PLANES.map(|(a, b)| element(a, b)).into() }
    }
}

fn neighbour(grid: Grid, cell: usize, axis: usize, forward: bool) -> Option<usize> {
    let (stride, size) = (grid.stride(axis) as usize, grid.shape[axis] as usize);
    match cell / stride % size {
        position if forward => (position + 1 < size).then_some(cell + stride),
        position => (position > 0).then(|| cell - stride),
    }
}

impl Stencil {
    pub fn new(grid: Grid, Tensors { diagonal, mixed }: &Tensors) -> Self {
        let count = diagonal[0].len();
        let harmonic = |a: f64, b: f64| if a == b { a } else { 2.0 * a * b / (a + b) };
        let faces: [Vec<f64>; 3] = std::array::from_fn(|axis| {
            let own = &diagonal[axis];
            let face = |cell| neighbour(grid, cell, axis, true).map_or(0.0, |next| harmonic(own[cell], own[next]));
            (0..count).map(face).collect()
        });
        let mut stencil = Self { forward: faces.clone(), diagonals: Vec::new() };
        for (&(a, b), mixed) in PLANES.iter().zip(mixed) {
            let unlinked = || Diagonal { cells: (0..count as u32).collect(), weights: vec![0.0; count] };
            // Indexed by whether the neighbour lies forward along a, and along b.
            let mut diagonals = [[unlinked(), unlinked()], [unlinked(), unlinked()]];
            for cell in (0..count).filter(|&cell| mixed[cell] != 0.0 && diagonal[a][cell] * diagonal[b][cell] > 0.0) {
                for (along_a, along_b) in [(false, false), (false, true), (true, false), (true, true)] {
                    let sides = neighbour(grid, cell, a, along_a).zip(neighbour(grid, cell, b, along_b));
                    let Some((p, q)) = sides else { continue };
                    let (face_a, face_b) = (cell.min(p), cell.min(q));
                    let ratio = faces[a][face_a] / diagonal[a][cell] * (faces[b][face_b] / diagonal[b][cell]);
                    // 2(p − c)(q − c) = (p − c)² + (q − c)² − (p − q)²
                    let weight = mixed[cell] * ratio.sqrt() / if along_a == along_b { 4.0 } else { -4.0 };
                    stencil.forward[a][face_a] += weight;
                    stencil.forward[b][face_b] += weight;
                    for (from, to, side_a, side_b) in [(p, q, !along_a, along_b), (q, p, along_a, !along_b)] {
                        let link = &mut diagonals[usize::from(side_a)][usize::from(side_b)];
                        (link.cells[from], link.weights[from]) = (to as u32, link.weights[from] - weight);
                    }
                }
            }
            let used = diagonals.into_iter().flatten().filter(|link| link.weights.iter().any(|weight| *weight != 0.0));
            stencil.diagonals.extend(used);
        }
        stencil
    }

    /// No pattern decays faster than this, by Gershgorin's theorem.
    pub fn fastest_rate(&self, grid: Grid) -> f64 {
        let bound = |cell: usize| {
            let faces = (0..3).flat_map(|axis| {
                let behind = neighbour(grid, cell, axis, false);
                [Some(cell), behind].into_iter().flatten().map(move |face| self.forward[axis][face])
            });
            faces.chain(self.diagonals.iter().map(|link| link.weights[cell])).map(|w| w + w.abs()).sum::<f64>()
        };
        (0..self.forward[0].len()).map(bound).fold(0.0, f64::max)
    }
}
