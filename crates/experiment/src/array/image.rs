//! What VTK's two formats for images share: named arrays on the points or the cells of a grid.

use blastema_diagnostics::Problem;

pub(super) struct Wanted<'a> {
    pub name: Option<&'a str>,
    /// `[z, y, x]`.
    pub shape: &'a [u64],
    pub components: &'a [u64],
}

pub(super) struct Array<T> {
    pub name: String,
    pub on_cells: bool,
    pub components: u64,
    /// What the format needs to read it.
    pub source: T,
}

pub(super) fn damaged() -> Problem {
    Problem::new("is a damaged or incomplete VTK image")
}

pub(super) fn not_an_image(kind: &str) -> Problem {
    Problem::new(format!("holds a VTK `{kind}`, not an image"))
        .help("resample it, as ParaView's Resample To Image does")
}

impl Wanted<'_> {
    /// The array, and how many numbers it must have. `points` are the image's along x, y and z.
    pub fn choose<T>(&self, mut arrays: Vec<Array<T>>, points: [u64; 3]) -> Result<(Array<T>, usize), Problem> {
        let names: Vec<String> = arrays.iter().map(|array| array.name.clone()).collect();
        let help = || format!("name one after a colon, as in `image.vti:{}`; it has {}", names[0], names.join(", "));
        match self.name {
            _ if names.is_empty() => return Err(Problem::new("has no arrays")),
            Some(name) if names.iter().all(|own| own != name) => {
                return Err(Problem::new(format!("has no array `{name}`")).help(help()).suggest(name, &names));
            }
            Some(name) => arrays.retain(|array| array.name == name),
            None if names.len() > 1 => return Err(Problem::new("has several arrays").help(help())),
            None => {}
        }
        let sizes = |array: &Array<T>| points.map(|count| count.saturating_sub(array.on_cells.into()).max(1));
        let wanted: Vec<u64> = self.shape.iter().rev().copied().collect();
        let fits = |array: &Array<T>| sizes(array).iter().filter(|&&n| n > 1).eq(wanted.iter().filter(|&&n| n > 1));
        let array = arrays.swap_remove(arrays.iter().position(fits).unwrap_or(0));
        let Array { name, on_cells, components, .. } = &array;
        if !fits(&array) {
            let place = if *on_cells { "cells" } else { "points" };
            return Err(Problem::new(format!("has `{name}` on {:?} {place}, not {wanted:?}", sizes(&array))));
        }
        if !self.components.contains(components) {
            return Err(Problem::new(format!("has {components} components in `{name}`, not {}", self.components[0])));
        }
        let count = wanted.iter().product::<u64>() * components;
        Ok((array, count as usize))
    }
}
