//! Success and latency over time, for both runs.

use std::path::Path;
use std::time::Duration;

use bulkhead_examples::Error;
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::samples::{Sample, Summary, summarise};
use crate::shop::DEPENDENCIES;
use crate::{LENGTH, SLOW};

const STEP: Duration = Duration::from_millis(750);
const INK: RGBColor = RGBColor(36, 41, 47);
/// Told apart with any common colour blindness. The widths show lines that coincide.
const LINES: [(RGBColor, u32); 3] = [
    (RGBColor(213, 94, 0), 3),
    (RGBColor(86, 180, 233), 6),
    (RGBColor(0, 60, 110), 2),
];

struct Measure {
    label: &'static str,
    top: f64,
    of: fn(&Summary) -> f64,
}

const MEASURES: [Measure; 2] = [
    Measure {
        label: "success, %",
        top: 106.0,
        of: |summary| summary.success,
    },
    Measure {
        label: "p99 latency, ms",
        top: 1400.0,
        of: |summary| summary.p99.as_secs_f64() * 1000.0,
    },
];

pub fn draw(path: &Path, runs: &[(&str, Vec<Sample>)]) -> Result<(), Error> {
    let root = SVGBackend::new(path, (900, 540)).into_drawing_area();
    // Its own background keeps it legible on a dark page.
    root.fill(&WHITE)?;
    for ((title, samples), column) in runs
        .iter()
        .zip(root.margin(12, 4, 4, 12).split_evenly((1, 2)))
    {
        let column = column.titled(title, ("sans-serif", 24).into_font().color(&INK))?;
        for (measure, area) in MEASURES.iter().zip(column.split_evenly((2, 1))) {
            let has_legend = *title == runs[1].0 && measure.label == MEASURES[1].label;
            panel(&area, samples, measure, has_legend)?;
        }
    }
    Ok(root.present()?)
}

fn panel(
    area: &DrawingArea<SVGBackend<'_>, Shift>,
    samples: &[Sample],
    measure: &Measure,
    has_legend: bool,
) -> Result<(), Error> {
    let font = ("sans-serif", 16).into_font().color(&INK);
    let mut chart = ChartBuilder::on(area)
        .margin(10)
        .x_label_area_size(38)
        .y_label_area_size(58)
        .build_cartesian_2d(0.0..LENGTH.as_secs_f64(), 0.0..measure.top)?;
    let slow = [
        (SLOW.start.as_secs_f64(), 0.0),
        (SLOW.end.as_secs_f64(), measure.top),
    ];
    chart.draw_series([Rectangle::new(slow, RGBColor(253, 238, 222).filled())])?;
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .bold_line_style(INK.mix(0.12))
        .y_labels(6)
        .x_label_formatter(&|x| format!("{x:.0}"))
        .y_label_formatter(&|y| format!("{y:.0}"))
        .label_style(font.clone())
        .x_desc("seconds (shaded: payments is slow)")
        .y_desc(measure.label)
        .draw()?;

    for (dependency, (colour, width)) in LINES.into_iter().enumerate() {
        let starts = (0..)
            .map(|step| STEP * step)
            .take_while(|&start| start < LENGTH);
        let points = starts.map(|start| {
            let summary = summarise(samples, dependency, &(start..start + STEP));
            ((start + STEP / 2).as_secs_f64(), (measure.of)(&summary))
        });
        let style = colour.stroke_width(width);
        chart
            .draw_series(LineSeries::new(points, style))?
            .label(DEPENDENCIES[dependency])
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    if has_legend {
        let mut legend = chart.configure_series_labels();
        legend
            .position(SeriesLabelPosition::UpperRight)
            .label_font(font)
            .background_style(WHITE)
            .border_style(INK.mix(0.3))
            .draw()?;
    }
    Ok(())
}
