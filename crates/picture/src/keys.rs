//! What stands to the right of a chart: its legend or its colour bar.

use crate::axis::Ruler;
use crate::font::{self, NORMAL, SMALL};
use crate::scene::{Anchor, Rectangle, Shape};
use crate::{Chart, Colour, Field, Layer, Mark};

const GAP: f64 = 12.0;
const SAMPLE: f64 = 18.0;
const BAR: f64 = 13.0;
const LINE: f64 = 16.0;
const LONGEST_NAME: f64 = 150.0;

/// The shapes, and how far they reach beyond the area.
pub(crate) type Key = (Vec<Shape>, f64);

pub(crate) fn are_alike(one: &Chart, other: &Chart) -> bool {
    fn entries(chart: &Chart) -> impl Iterator<Item = (&str, Colour)> {
        chart.layers.iter().filter(|layer| !layer.name.is_empty()).map(|layer| (layer.name.as_str(), layer.colour))
    }
    match (&one.field, &other.field) {
        (Some(one), Some(other)) => {
            one.axis.range.is_some() && one.axis == other.axis && one.gradient == other.gradient
        }
        (None, None) => one.legend == other.legend && entries(one).eq(entries(other)),
        _ => false,
    }
}

pub(crate) fn legend(chart: &Chart, area: Rectangle) -> Key {
    let named: Vec<&Layer> = chart.layers.iter().filter(|layer| !layer.name.is_empty()).collect();
    if named.is_empty() {
        return Key::default();
    }
    let (mut shapes, mut reach) = (Vec::new(), 0f64);
    let mut write = |text: &str, indent: f64, y: f64, shapes: &mut Vec<Shape>| {
        let text = font::fitted(text, SMALL, LONGEST_NAME);
        reach = reach.max(indent + font::width(&text, SMALL));
        shapes.push(Shape::text(&text, [area.right() + indent, y + 4.0], SMALL, Anchor::Start));
    };
    let mut top = area.top;
    if !chart.legend.is_empty() {
        write(&chart.legend, GAP, top + LINE / 2.0, &mut shapes);
        top += LINE;
    }
    let rows = (((area.bottom() - top) / LINE) as usize).max(1);
    let column_width = GAP
        + SAMPLE
        + 6.0
        + named.iter().map(|layer| font::width(&layer.name, SMALL)).fold(0.0, f64::max).min(LONGEST_NAME);
    for (index, layer) in named.iter().enumerate() {
        let (indent, y) = (GAP + column_width * (index / rows) as f64, top + LINE * ((index % rows) as f64 + 0.5));
        shapes.push(sample(layer, area.right() + indent, y));
        write(&layer.name, indent + SAMPLE + 6.0, y, &mut shapes);
    }
    (shapes, reach)
}

fn sample(Layer { mark, colour, .. }: &Layer, left: f64, y: f64) -> Shape {
    let colour = *colour;
    match mark {
        Mark::Line { width, .. } => {
            Shape::Lines { lines: vec![vec![[left, y], [left + SAMPLE, y]]], colour, width: width.max(1.5) }
        }
        Mark::Dots { .. } | Mark::Strokes { .. } => {
            Shape::Lines { lines: vec![vec![[left + SAMPLE / 2.0, y]]], colour, width: 6.0 }
        }
        Mark::Band { .. } | Mark::Bars(_) => Shape::Areas {
            outlines: vec![Rectangle { left, top: y - 5.0, width: SAMPLE, height: 10.0 }.corners()],
            colour,
        },
    }
}

pub(crate) fn colour_bar(field: &Field, ruler: &Ruler, area: Rectangle) -> Key {
    let bar = Rectangle { left: area.right() + GAP, width: BAR, ..area };
    let ticks = ruler.ticks(area.height / 30.0, area.height / LINE);
    let mut shapes = vec![Shape::Image { place: bar, columns: 1, pixels: field.gradient.levels().rev().collect() }];
    let mut lines = vec![[bar.corners(), vec![[bar.left, bar.top]]].concat()];
    let mut widest = 0f64;
    for (share, text) in &ticks.marks {
        let y = bar.bottom() - share * bar.height;
        lines.push(vec![[bar.right(), y], [bar.right() + 3.0, y]]);
        shapes.push(Shape::text(text, [bar.right() + 6.0, y + 4.0], SMALL, Anchor::Start));
        widest = widest.max(font::width(text, SMALL));
    }
    shapes.push(Shape::Lines { lines, colour: Colour::INK, width: 0.8 });
    let (x, label) = (bar.right() + widest + 24.0, font::fitted(&ticks.label, NORMAL, area.height + 40.0));
    shapes.push(Shape::upright_text(&label, [x, bar.top + bar.height / 2.0], NORMAL, Anchor::Middle));
    (shapes, x + 3.0 - area.right())
}
