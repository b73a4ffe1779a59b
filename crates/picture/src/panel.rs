//! One chart with its axes and keys, around an area that the layout chooses.

use crate::axis::Ruler;
use crate::font::{self, NORMAL, SMALL};
use crate::marks::Mapping;
use crate::scene::{Anchor, Rectangle, Shape};
use crate::{Chart, Colour, Extent, Mark, Scale, keys};

const TICK: f64 = 4.0;
const LONGEST_NAME: f64 = 110.0;

pub(crate) struct Panel<'a> {
    pub chart: &'a Chart,
    pub x: Ruler<'a>,
    pub y: Ruler<'a>,
    colours: Option<Ruler<'a>>,
    /// False if the chart below shows the same.
    pub labels_x: bool,
    /// False if another chart's legend or colour bar serves this one too.
    pub has_key: bool,
    is_empty: bool,
}

/// How far a panel reaches beyond its area.
#[derive(Clone, Copy, Default)]
pub(crate) struct Margins {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

impl<'a> Panel<'a> {
    pub fn new(chart: &'a Chart) -> Self {
        let (mut x, mut y) = (Extent::default(), Extent::default());
        let shows = |scale: &Scale, value: f64| value.is_finite() && (value > 0.0 || *scale != Scale::Log);
        for layer in &chart.layers {
            layer.mark.each_point(&mut |point| {
                if shows(&chart.x.scale, point[0]) && shows(&chart.y.scale, point[1]) {
                    x.add(point[0]);
                    y.add(point[1]);
                }
            });
        }
        let has_bars = chart.layers.iter().any(|layer| matches!(layer.mark, Mark::Bars(_)));
        let mut margins = [[0.04; 2], [0.05; 2]];
        if has_bars && chart.y.scale != Scale::Log {
            margins[1][0] = 0.0;
        }
        let (mut colours, mut is_empty) = (None, y.0.is_none());
        if let Some(field) = &chart.field {
            let values = Extent::of(field.values.iter().copied());
            (x, y, margins, is_empty) =
                (Extent(Some(field.x)), Extent(Some(field.y)), [[0.0; 2]; 2], values.0.is_none());
            colours = Some(Ruler::new(&field.axis, values, [0.0; 2]));
        }
        let (x, y) = (Ruler::new(&chart.x, x, margins[0]), Ruler::new(&chart.y, y, margins[1]));
        Self { chart, x, y, colours, labels_x: true, has_key: true, is_empty }
    }

    /// The grid and the data.
    pub fn content(&self, area: Rectangle) -> Vec<Shape> {
        let mapping = Mapping { x: &self.x, y: &self.y, area };
        let mut shapes = match self.chart.field.as_ref().zip(self.colours.as_ref()) {
            Some((field, colours)) => mapping.field(field, colours),
            None => {
                let named = self.ticks_up(area).marks.into_iter().filter(|(_, text)| !text.is_empty());
                let across = |(share, _)| [area.left, area.right()].map(|x| [x, area.bottom() - area.height * share]);
                vec![Shape::Lines {
                    lines: named.map(across).map(Vec::from).collect(),
                    colour: Colour::GRID,
                    width: 1.0,
                }]
            }
        };
        let layers = self.chart.layers.iter().map(|layer| mapping.layer(layer));
        shapes.push(Shape::Clipped { window: area, shapes: layers.collect() });
        if self.is_empty {
            let middle = [area.left + area.width / 2.0, area.top + area.height / 2.0];
            shapes.push(Shape::text("no values", middle, NORMAL, Anchor::Middle));
        }
        shapes
    }

    /// All that lies around the area. The label of y starts `label_left` from it, or as near as it can.
    pub fn surroundings(&self, area: Rectangle, label_left: f64) -> (Vec<Shape>, Margins) {
        let (mut shapes, key) = match self.chart.field.as_ref().zip(self.colours.as_ref()) {
            _ if !self.has_key => keys::Key::default(),
            Some((field, colours)) => keys::colour_bar(field, colours, area),
            None => keys::legend(self.chart, area),
        };
        let corners = area.corners();
        let frame: &[usize] = if self.chart.field.is_some() { &[0, 1, 2, 3, 0] } else { &[0, 3, 2] };
        let mut lines = vec![frame.iter().map(|&corner| corners[corner]).collect()];
        let left = self.left_side(area, label_left, &mut shapes, &mut lines);
        let (bottom, overhang) = self.bottom_side(area, &mut shapes, &mut lines);
        shapes.push(Shape::Lines { lines, colour: Colour::INK, width: 0.8 });
        let mut top = 8.0;
        if !self.chart.title.is_empty() {
            let title = font::fitted(&self.chart.title, NORMAL, area.width + key);
            shapes.push(Shape::text(&title, [area.left, area.top - 8.0], NORMAL, Anchor::Start));
            top = 22.0;
        }
        (shapes, Margins { left, top, right: key.max(overhang), bottom })
    }

    fn ticks_up(&self, area: Rectangle) -> crate::axis::Ticks {
        let room = if self.chart.true_to_scale { 40.0 } else { 20.0 };
        self.y.ticks((area.height / room).min(9.0), area.height / 14.0)
    }

    fn left_side(&self, area: Rectangle, least: f64, shapes: &mut Vec<Shape>, lines: &mut Vec<Vec<[f64; 2]>>) -> f64 {
        let (ticks, mut widest) = (self.ticks_up(area), 0f64);
        for (share, text) in &ticks.marks {
            let (y, text) = (area.bottom() - area.height * share, font::fitted(text, SMALL, 1.5 * LONGEST_NAME));
            lines.push(vec![[area.left - tick_length(&text), y], [area.left, y]]);
            shapes.push(Shape::text(&text, [area.left - TICK - 3.0, y + 4.0], SMALL, Anchor::End));
            widest = widest.max(font::width(&text, SMALL));
        }
        let (margin, label) = (least.max(widest + 28.0), font::fitted(&ticks.label, NORMAL, area.height + 16.0));
        let at = [area.left - margin + 11.0, area.top + area.height / 2.0];
        shapes.push(Shape::upright_text(&label, at, NORMAL, Anchor::Middle));
        margin
    }

    /// Returns the margin below, and what the last tick needs on the right.
    fn bottom_side(&self, area: Rectangle, shapes: &mut Vec<Shape>, lines: &mut Vec<Vec<[f64; 2]>>) -> (f64, f64) {
        let widest =
            |ticks: &crate::axis::Ticks| ticks.marks.iter().map(|it| font::width(&it.1, SMALL)).fold(0.0, f64::max);
        let mut ticks = self.x.ticks(area.width / 42.0, area.width / 14.0);
        let has_names = matches!(self.chart.x.scale, Scale::Names(_));
        if !has_names {
            ticks = self.x.ticks(area.width / (widest(&ticks) + 20.0).max(42.0), 1.0);
        }
        let upright = has_names && (widest(&ticks) + 8.0) * ticks.marks.len() as f64 > area.width;
        let depth = TICK + if upright { widest(&ticks).min(LONGEST_NAME) + 4.0 } else { 14.0 };
        let mut overhang = 0f64;
        for (share, text) in &ticks.marks {
            let x = area.left + area.width * share;
            lines.push(vec![[x, area.bottom()], [x, area.bottom() + tick_length(text)]]);
            if self.labels_x && upright {
                let text = font::fitted(text, SMALL, LONGEST_NAME);
                shapes.push(Shape::upright_text(&text, [x + 4.0, area.bottom() + TICK + 3.0], SMALL, Anchor::End));
            } else if self.labels_x {
                shapes.push(Shape::text(text, [x, area.bottom() + depth - 1.0], SMALL, Anchor::Middle));
                overhang = overhang.max(x + font::width(text, SMALL) / 2.0 - area.right());
            }
        }
        if !self.labels_x {
            return (TICK, 0.0);
        }
        let at = [area.left + area.width / 2.0, area.bottom() + depth + 17.0];
        shapes.push(Shape::text(&font::fitted(&ticks.label, NORMAL, area.width + 30.0), at, NORMAL, Anchor::Middle));
        (depth + 20.0, overhang)
    }
}

fn tick_length(text: &str) -> f64 {
    if text.is_empty() { TICK / 2.0 } else { TICK }
}
