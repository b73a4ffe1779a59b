//! Arranges a figure's charts in rows and columns.

use crate::font::{self, LARGE};
use crate::panel::{Margins, Panel};
use crate::scene::{Anchor, Rectangle, Shape};
use crate::{Figure, Scene, keys};

const BORDER: f64 = 10.0;
const BETWEEN: [f64; 2] = [18.0, 8.0];
const TITLE: f64 = 24.0;
const LEAST_SIDE: f64 = 20.0;

struct Arrangement<'a> {
    panels: Vec<Panel<'a>>,
    columns: usize,
    rows: usize,
}

/// The room that each column and each row needs around its areas.
struct Gutters {
    columns: Vec<Margins>,
    rows: Vec<Margins>,
}

impl Figure {
    pub fn scene(&self) -> Scene {
        let arrangement = Arrangement::of(self);
        let heading = if self.title.is_empty() { 0.0 } else { TITLE };
        let counts = [arrangement.columns, arrangement.rows].map(|count| count as f64);
        let around = |gutters: &Gutters| {
            let sides: f64 = gutters.columns.iter().map(|margins| margins.left + margins.right).sum();
            let ends: f64 = gutters.rows.iter().map(|margins| margins.top + margins.bottom).sum();
            [0, 1].map(|axis| [sides, ends + heading][axis] + 2.0 * BORDER + BETWEEN[axis] * (counts[axis] - 1.0))
        };
        let mut room = arrangement.natural_room();
        if let Some(size) = self.size {
            // The ticks depend on the room, and the room on the ticks.
            for _ in 0..2 {
                let around = around(&arrangement.gutters(room));
                room =
                    [0, 1].map(|axis| ((f64::from(size[axis]) - around[axis]) / counts[axis]).floor().max(LEAST_SIDE));
            }
        }
        let room = arrangement.used(room);
        let gutters = arrangement.gutters(room);
        let needed = [0, 1].map(|axis| (around(&gutters)[axis] + counts[axis] * room[axis]).ceil());
        let size = self.size.map_or(needed, |size| size.map(f64::from));
        let [left, top] = [0, 1].map(|axis| BORDER + ((size[axis] - needed[axis]) / 2.0).floor().max(0.0));

        let mut shapes = arrangement.shapes([left, top + heading], room, &gutters);
        let title = font::fitted(&self.title, LARGE, size[0] - 2.0 * BORDER);
        shapes.push(Shape::text(&title, [size[0] / 2.0, top + LARGE], LARGE, Anchor::Middle));
        shapes.retain(|shape| !matches!(shape, Shape::Text(text) if text.text.is_empty()));
        Scene { size, description: self.description(), shapes }
    }

    fn description(&self) -> String {
        let charts = self.charts.iter().map(|chart| match &chart.field {
            Some(field) => format!("{} over {} and {}", field.axis.label, chart.x.label, chart.y.label),
            None => format!("{} against {}", chart.y.label, chart.x.label),
        });
        font::fitted(&charts.collect::<Vec<_>>().join("; "), 1.0, 200.0)
    }
}

impl<'a> Arrangement<'a> {
    fn of(figure: &'a Figure) -> Self {
        let charts = &figure.charts;
        let share_x = charts.iter().all(|chart| chart.x == charts[0].x && chart.field.is_none());
        let columns = match charts.len() {
            0 | 1 => 1,
            2..=4 if share_x && charts[0].x.range.is_some() => 1,
            2..=8 => 2,
            _ => 3,
        };
        let mut panels: Vec<_> = charts.iter().map(Panel::new).collect();
        if share_x && charts.first().is_some_and(|chart| chart.x.range.is_some()) {
            panels.iter_mut().rev().skip(columns).for_each(|panel| panel.labels_x = false);
        }
        if charts.iter().all(|chart| keys::are_alike(chart, &charts[0])) {
            for (index, panel) in panels.iter_mut().enumerate() {
                let ends_row = (index + 1) % columns == 0;
                panel.has_key = ends_row && (index < columns || panel.chart.field.is_some());
            }
        }
        Self { panels, columns, rows: charts.len().div_ceil(columns).max(1) }
    }

    fn natural_room(&self) -> [f64; 2] {
        let has_maps = self.panels.iter().any(|panel| panel.chart.true_to_scale);
        match (self.columns, self.rows) {
            (1, 1) if has_maps => [440.0, 300.0],
            (1, 1) => [420.0, 260.0],
            (1, _) => [460.0, 160.0],
            _ if has_maps => [280.0, 240.0],
            (_, 1) => [290.0, 220.0],
            _ => [290.0, 180.0],
        }
    }

    /// Maps keep their proportions, unless they would be too thin to read.
    fn size_within(panel: &Panel, [width, height]: [f64; 2]) -> [f64; 2] {
        let tallness = panel.y.span() / panel.x.span();
        if panel.chart.true_to_scale && (0.1..=10.0).contains(&tallness) {
            [width.min(height / tallness).round(), height.min(width * tallness).round()]
        } else {
            [width, height]
        }
    }

    fn used(&self, room: [f64; 2]) -> [f64; 2] {
        let sizes = self.panels.iter().map(|panel| Self::size_within(panel, room));
        sizes.reduce(|most, size| [most[0].max(size[0]), most[1].max(size[1])]).unwrap_or(room)
    }

    fn gutters(&self, room: [f64; 2]) -> Gutters {
        let mut gutters =
            Gutters { columns: vec![Margins::default(); self.columns], rows: vec![Margins::default(); self.rows] };
        for (index, panel) in self.panels.iter().enumerate() {
            let [width, height] = Self::size_within(panel, room);
            let (_, own) = panel.surroundings(Rectangle { left: 0.0, top: 0.0, width, height }, 0.0);
            let (column, row) = (&mut gutters.columns[index % self.columns], &mut gutters.rows[index / self.columns]);
            (column.left, column.right) = (column.left.max(own.left.ceil()), column.right.max(own.right.ceil()));
            (row.top, row.bottom) = (row.top.max(own.top.ceil()), row.bottom.max(own.bottom.ceil()));
        }
        gutters
    }

    fn shapes(&self, [start, mut top]: [f64; 2], room: [f64; 2], gutters: &Gutters) -> Vec<Shape> {
        let mut shapes = Vec::new();
        for (panels, row) in self.panels.chunks(self.columns).zip(&gutters.rows) {
            let mut left = start;
            for (panel, column) in panels.iter().zip(&gutters.columns) {
                let [width, height] = Self::size_within(panel, room);
                let area = Rectangle { left: left + column.left, top: top + row.top, width, height };
                shapes.extend(panel.content(area));
                shapes.extend(panel.surroundings(area, column.left).0);
                left += column.left + room[0] + column.right + BETWEEN[0];
            }
            top += row.top + room[1] + row.bottom + BETWEEN[1];
        }
        shapes
    }
}
