//! Whole figures, read back with other decoders.

use std::io::Cursor;

use crate::scene::{Rectangle, Shape};
use crate::*;

fn figure(chart: Chart) -> Figure {
    Figure { charts: vec![chart], ..Figure::default() }
}

fn map(values: Vec<f64>, columns: usize) -> Chart {
    let axis = Axis::new("v", "").over(Some([0.0, 1.0]));
    let field =
        Field { values, columns, x: [0.0, 2.0], y: [0.0, 2.0], axis, gradient: Gradient::Magma, contours: Some(0.1) };
    Chart { field: Some(field), true_to_scale: true, ..Chart::default() }
}

/// The colours of a PNG at the given shares of the way across and up the first chart.
fn colours<const N: usize>(scene: &Scene, places: [Point; N]) -> [[u8; 3]; N] {
    let area = scene.shapes.iter().find_map(|shape| match shape {
        Shape::Clipped { window, .. } => Some(*window),
        _ => None,
    });
    let area: Rectangle = area.unwrap();
    let mut reader = png::Decoder::new(Cursor::new(scene.png(96))).read_info().unwrap();
    let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
    let width = reader.next_frame(&mut bytes).unwrap().width as usize;
    places.map(|[x, y]| {
        let [x, y] = [area.left + x * area.width, area.bottom() - y * area.height].map(|place| place as usize);
        bytes.as_chunks().0[y * width + x]
    })
}

#[test]
fn a_map_has_its_first_row_at_the_bottom_and_grey_for_no_value() {
    let levels: Vec<_> = Gradient::Magma.levels().collect();
    let scene = figure(map(vec![0.0, 1.0, f64::NAN, 7.0], 2)).scene();
    let (first, last) = (levels[0], levels[Gradient::LEVELS - 1]);
    assert_eq!(
        colours(&scene, [[0.1, 0.1], [0.9, 0.1], [0.1, 0.9], [0.9, 0.9]]),
        [first, last, Colour::ABSENT.rgb, last]
    );
}

#[test]
fn a_line_lies_where_its_axes_say_and_breaks_at_a_gap() {
    let points = vec![[1.0, 3.0], [10.0, 3.0], [100.0, f64::INFINITY], [1000.0, 3.0], [10_000.0, 3.0]];
    let colour = Colour::of_series(0, 1);
    let scene = figure(Chart {
        x: Axis::default().scaled(Scale::Log),
        y: Axis::default().over(Some([0.0, 10.0])),
        layers: vec![Mark::Line { points, width: 4.0 }.in_colour(colour)],
        ..Chart::default()
    })
    .scene();
    let (drawn, blank) = (colour.rgb, Colour::WHITE.rgb);
    assert_eq!(colours(&scene, [[0.2, 0.3], [0.3, 0.3], [0.8, 0.3], [0.2, 0.7]]), [drawn, blank, drawn, blank]);
}

#[test]
fn any_numbers_make_a_well_formed_picture() {
    let odd = [f64::NAN, f64::INFINITY, f64::MIN, f64::MAX, 0.0, 5e-324, -1.0, 1e17];
    for (index, (a, b)) in odd.iter().flat_map(|a| odd.map(|b| (*a, b))).enumerate() {
        let points = vec![[a, a], [b, b]];
        let marks = [
            Mark::Line { points: points.clone(), width: 1.0 },
            Mark::Dots { points: points.clone(), radius: 1.0 },
            Mark::Strokes { points: points.clone(), height: 1.0 },
            Mark::Band { lower: points.clone(), upper: points },
            Mark::Bars(vec![[a, b, b]]),
        ];
        let chart = |scale: Scale| Chart {
            x: Axis::default().scaled(scale.clone()),
            y: Axis::default().scaled(scale).over(Some([a, b]).filter(|_| index % 2 == 0)),
            layers: marks.iter().map(|mark| mark.clone().in_colour(Colour::INK)).collect(),
            ..Chart::default()
        };
        let mut charts = Vec::from([Scale::Linear, Scale::Whole, Scale::Log].map(chart));
        charts.extend([map(vec![a, b, b, a], 2), map(vec![], 0)]);
        let scene = Figure { charts, size: Some([300, 300]), ..Figure::default() }.scene();
        let svg = scene.svg();
        for node in roxmltree::Document::parse(&svg).unwrap().descendants() {
            let mut texts = node.attributes().filter(|it| it.name() != "href").map(|it| it.value()).chain(node.text());
            assert!(texts.all(|text| !text.contains("NaN") && !text.contains("inf")), "{a} {b}: {node:?}");
        }
        assert_eq!(scene.pixels(48).len(), 150 * 150);
    }
}

#[test]
fn text_stays_text() {
    let text = "</text><a b='\"'>&\u{0}";
    let layer = Mark::Line { points: vec![], width: 1.0 }.in_colour(Colour::INK).named(text);
    let axis = Axis::new(text, "").scaled(Scale::Names(vec![text.into()]));
    let chart = Chart {
        title: text.into(),
        legend: text.into(),
        x: axis.clone(),
        y: axis,
        layers: vec![layer],
        ..Chart::default()
    };
    let scene = Figure { title: text.into(), ..figure(chart) }.scene();
    let svg = scene.svg();
    let document = roxmltree::Document::parse(&svg).unwrap();
    let shown =
        document.descendants().filter(|node| node.is_text() && node.text() == Some("</text><a b='\"'>&\u{fffd}"));
    assert_eq!(shown.count(), 8);

    let mut page = Page::new(text);
    page.heading(text);
    page.paragraph(text);
    page.warning(text);
    page.facts(&[(text, text.into())]);
    page.table(&[text], &[vec![text.into()]]);
    page.listing(text, text);
    page.animation(&[], text);
    page.figure(&scene);
    let html = page.to_string();
    assert!(!html.contains("<a ") && !html.contains("'\"'") && !html.contains('\0'));
}

#[test]
fn an_animation_plays_back_its_frames() {
    let scenes = [0.0, 1.0, 1.0].map(|value| figure(map(vec![value], 1)).scene());
    let mut bytes = Vec::new();
    write_gif(scenes.iter().cloned(), Gradient::Magma, 96, 5, &mut bytes).unwrap();
    let mut decoder = gif::DecodeOptions::new().read_info(&bytes[..]).unwrap();
    let palette = decoder.global_palette().unwrap().as_chunks::<3>().0.to_vec();
    let mut screen = vec![[1, 2, 3]; usize::from(decoder.width()) * usize::from(decoder.height())];
    for scene in &scenes {
        let frame = decoder.read_next_frame().unwrap().unwrap();
        for (pixel, entry) in screen.iter_mut().zip(&*frame.buffer).filter(|(_, it)| Some(**it) != frame.transparent) {
            *pixel = palette[usize::from(*entry)];
        }
        // Only the frame's edge, blended with the map, has colours that the palette lacks.
        let is_far = |(shown, meant): &(&[u8; 3], [u8; 3])| (0..3).any(|part| shown[part].abs_diff(meant[part]) > 3);
        assert!(screen.iter().zip(scene.pixels(96)).filter(is_far).count() < screen.len() / 50);
    }
    assert!(decoder.read_next_frame().unwrap().is_none());
}
