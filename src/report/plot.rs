//! Plots a series of values: as a sparkline in text, and as static SVG in HTML.

use maud::{Markup, html};

use super::text::{elided, printable};
use super::{Cell, Line};

const WIDTH: f64 = 640.0;
const HEIGHT: f64 = 200.0;
/// Room for the labels of the y axis.
const LEFT_MARGIN: f64 = 90.0;
/// Room on the other three sides.
const MARGIN: f64 = 36.0;
const MAX_NAME_LENGTH: usize = 40;

#[derive(Clone, Debug)]
pub struct Plot {
    pub title: String,
    pub points: Vec<Point>,
}

#[derive(Clone, Debug)]
pub struct Point {
    pub name: String,
    /// None leaves a gap.
    pub value: Option<f64>,
    /// The value as people read it.
    pub shown: Cell,
    /// The id of the section that this point links to.
    pub anchor: Option<String>,
}

impl Plot {
    /// The lowest point and the highest.
    fn extremes(&self) -> Option<[&Point; 2]> {
        let known = || self.points.iter().filter_map(|point| Some((point.value?, point)));
        let order = |a: &(f64, &Point), b: &(f64, &Point)| a.0.total_cmp(&b.0);
        Some([known().min_by(order)?.1, known().max_by(order)?.1])
    }

    /// Each point's height, from 0 for the lowest to 1 for the highest. A flat series lies in the middle.
    fn heights(&self) -> Vec<Option<f64>> {
        let [low, high] = self.extremes().map_or([0.0; 2], |extremes| extremes.map(|it| it.value.unwrap_or(0.0)));
        let height = |value: f64| if high > low { (value - low) / (high - low) } else { 0.5 };
        self.points.iter().map(|point| point.value.map(height)).collect()
    }

    /// One bar per point, then the lowest and highest values. The bars are scaled to that range, so alone they would
    /// make a tiny change look large.
    pub fn sparkline(&self) -> Line {
        const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
        let bar = |height: Option<f64>| height.map_or('·', |height| BARS[(height * 7.0).round() as usize]);
        let line = Line::new(format!("{}: {}", self.title, self.heights().into_iter().map(bar).collect::<String>()));
        match self.extremes() {
            Some([low, high]) => {
                line.text(" (lowest ").cell(low.shown.clone()).text(", highest ").cell(high.shown.clone()).text(")")
            }
            None => line,
        }
    }

    pub fn svg(&self) -> Markup {
        let (right, bottom) = (WIDTH - MARGIN, HEIGHT - MARGIN);
        let x_step = (right - LEFT_MARGIN) / self.points.len().saturating_sub(1).max(1) as f64;
        let x = |index: usize| (LEFT_MARGIN + x_step * index as f64).round();
        let y = |height: f64| (bottom - height * (bottom - MARGIN)).round();
        let heights = self.heights();
        let gridlines = match self.extremes() {
            None => Vec::new(),
            Some([low, high]) if low.value == high.value => vec![(low, 0.5)],
            Some([low, high]) => vec![(low, 0.0), (high, 1.0)],
        };
        let name =
            |point: Option<&Point>| elided(&printable(point.map_or("", |it| &it.name)), MAX_NAME_LENGTH).into_owned();
        let mark = |index: usize, point: &Point, height: f64| {
            let (start, end) = ((x(index) - x_step / 2.0).max(0.0), (x(index) + x_step / 2.0).min(WIDTH));
            html! {
                g {
                    title { (printable(&point.name)) ": " (point.shown.display()) }
                    // An invisible rectangle gives a click to the nearest point.
                    rect x=(start) y=(MARGIN - 10.0) width=(end - start) height=(bottom - MARGIN + 20.0) fill="transparent" {}
                    circle cx=(x(index)) cy=(y(height)) r="4" fill="var(--link)" pointer-events="none" {}
                }
            }
        };
        html! {
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } width=(WIDTH) style="max-width:100%" aria-label=(self.title) font-size="12" fill="var(--faint)" {
                text x=(LEFT_MARGIN) y="16" font-size="14" font-weight="600" fill="var(--text)" { (self.title) }
                @for (point, height) in gridlines {
                    line x1=(LEFT_MARGIN) y1=(y(height)) x2=(right) y2=(y(height)) stroke="var(--rule)" {}
                    text x=(LEFT_MARGIN - 10.0) y=(y(height) + 4.0) text-anchor="end" { (point.shown.display()) }
                }
                text x=(LEFT_MARGIN) y=(bottom + 22.0) { (name(self.points.first())) }
                text x=(right) y=(bottom + 22.0) text-anchor="end" { (name(self.points.last())) }
                @for (index, pair) in heights.windows(2).enumerate() {
                    @if let &[Some(from), Some(to)] = pair {
                        line x1=(x(index)) y1=(y(from)) x2=(x(index + 1)) y2=(y(to)) stroke="var(--link)" stroke-width="2" {}
                    }
                }
                @for (index, point) in self.points.iter().enumerate() {
                    @match (heights[index], &point.anchor) {
                        (Some(height), Some(anchor)) => a href={ "#" (anchor) } { (mark(index, point, height)) },
                        (Some(height), None) => (mark(index, point, height)),
                        (None, _) => {},
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sparkline(values: &[Option<f64>]) -> String {
        let point =
            |&value: &Option<f64>| Point { name: String::new(), value, shown: Cell::Points(value), anchor: None };
        Plot { title: "T".into(), points: values.iter().map(point).collect() }.sparkline().plain()
    }

    #[test]
    fn bars_span_the_range_and_leave_gaps() {
        assert_eq!(sparkline(&[Some(0.0), Some(-7.0), Some(-5.0), None]), "T: █▁▃· (lowest -7.0 pt, highest 0.0 pt)");
        assert_eq!(sparkline(&[Some(0.0); 2]), "T: ▅▅ (lowest 0.0 pt, highest 0.0 pt)");
    }
}
