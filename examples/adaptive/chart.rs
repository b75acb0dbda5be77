//! The limit, the latency and the useful work over time, for both runs.

use std::path::Path;
use std::time::Duration;

use bulkhead_examples::Error;
use plotters::prelude::*;

use crate::{DEGRADED, LENGTH, Sample, Summary, summarise};

const STEP: Duration = Duration::from_millis(500);
const INK: RGBColor = RGBColor(36, 41, 47);
/// Told apart with any common colour blindness.
const COLOURS: [RGBColor; 2] = [RGBColor(213, 94, 0), RGBColor(0, 90, 160)];

/// A title, the top of its axis, and what it shows.
type Panel = (&'static str, f64, fn(&Summary) -> f64);

const PANELS: [Panel; 3] = [
    ("Limit", 80.0, |summary| summary.limit),
    ("Median latency, ms", 600.0, |summary| summary.latency),
    ("Replies a second", 800.0, |summary| summary.useful),
];

pub fn draw(path: &Path, runs: &[(&str, Vec<Sample>)]) -> Result<(), Error> {
    let root = SVGBackend::new(path, (960, 320)).into_drawing_area();
    root.fill(&WHITE)?;
    let text = |size| ("sans-serif", size).into_font().color(&INK);
    let areas = root.split_evenly((1, PANELS.len()));

    for (index, (area, (title, top, measure))) in areas.iter().zip(PANELS).enumerate() {
        let mut chart = ChartBuilder::on(area)
            .caption(title, text(21))
            .margin(12)
            .x_label_area_size(40)
            .y_label_area_size(34)
            .build_cartesian_2d(0.0..LENGTH.as_secs_f64(), 0.0..top)?;
        let corners = [(DEGRADED.start, 0.0), (DEGRADED.end, top)];
        let corners = corners.map(|(time, y)| (time.as_secs_f64(), y));
        chart.draw_series([Rectangle::new(corners, INK.mix(0.07).filled())])?;
        let whole = |value: &f64| format!("{value:.0}");
        (chart.configure_mesh().disable_x_mesh().max_light_lines(0))
            .bold_line_style(INK.mix(0.12))
            .x_labels(7)
            .y_labels(5)
            .x_label_formatter(&whole)
            .y_label_formatter(&whole)
            .label_style(text(15))
            .x_desc("seconds (shaded: 8 workers, not 32)")
            .draw()?;

        for ((name, samples), colour) in runs.iter().zip(COLOURS) {
            let starts = (0..).map(|step| STEP * step);
            let points = starts.take_while(|&start| start < LENGTH).map(|start| {
                let summary = summarise(samples, &(start..start + STEP));
                ((start + STEP / 2).as_secs_f64(), measure(&summary))
            });
            let style = colour.stroke_width(2);
            (chart
                .draw_series(LineSeries::new(points, style))?
                .label(*name))
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        if index == 0 {
            (chart.configure_series_labels().label_font(text(15)))
                .position(SeriesLabelPosition::UpperMiddle)
                .background_style(WHITE)
                .draw()?;
        }
    }
    Ok(root.present()?)
}
