//! Draws the steps as a graph, from the packages at the top to the result at the bottom.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use super::page::class_of;
use super::{Kind, Report, Verdict};

/// Sizes in pixels. Labels are set in a fixed-width font, so that a box can be made to fit.
const CHARACTER: usize = 8;
const PADDING: usize = 10;
const HEIGHT: usize = 44;
const GAP: usize = 14;
const ROW: usize = 84;
const LONGEST_LABEL: usize = 36;

/// One step, all the packages that have one verdict, or a gap that an edge passes through.
struct Shape {
    /// Empty for a gap.
    label: String,
    verdict: Verdict,
    /// The step to link to, by its place in the report.
    step: Option<usize>,
    is_build: bool,
    needs: BTreeSet<usize>,
    row: usize,
    left: usize,
}

impl Shape {
    fn new(label: String, verdict: Verdict) -> Self {
        Self {
            label,
            verdict,
            step: None,
            is_build: false,
            needs: BTreeSet::new(),
            row: 0,
            left: 0,
        }
    }

    /// A long name loses its middle, since two may differ only at their ends. Names are ASCII.
    fn shown(&self) -> String {
        let (length, kept) = (self.label.len(), LONGEST_LABEL / 2);
        if length <= LONGEST_LABEL {
            return self.label.clone();
        }
        format!("{}…{}", &self.label[..kept], &self.label[length - kept..])
    }

    fn width(&self) -> usize {
        match self.shown().chars().count() {
            0 => 0,
            count => count.max(self.verdict.to_string().len()) * CHARACTER + 2 * PADDING,
        }
    }

    fn middle(&self) -> usize {
        self.left + self.width() / 2
    }

    fn top(&self) -> usize {
        self.row * ROW + GAP
    }
}

pub(super) fn draw(report: &Report) -> Markup {
    let mut shapes = shapes(report);
    drop_implied_edges(&mut shapes);
    put_in_rows(&mut shapes);
    let width = arrange(&mut shapes);
    let height = shapes.iter().map(Shape::top).max().unwrap_or_default() + HEIGHT + GAP;
    html! {
        svg.dag role="img" aria-label="The steps, coloured by verdict"
            viewBox={"0 0 " (width) " " (height)} width=(width) {
            @for to in &shapes {
                @for from in to.needs.iter().map(|it| &shapes[*it]) {
                    path.edge.bad[from.verdict.is_difference()] d=(curve(from, to)) {}
                }
            }
            @for shape in shapes.iter().filter(|it| !it.label.is_empty()) {
                @match shape.step {
                    Some(step) => a href={"#step-" (step)} { (boxed(shape)) },
                    None => (boxed(shape)),
                }
            }
        }
    }
}

fn boxed(shape: &Shape) -> Markup {
    let (middle, top) = (shape.middle(), shape.top());
    html! {
        g.(class_of(shape.verdict)).build[shape.is_build] {
            title { (shape.label) ": " (shape.verdict) }
            rect x=(shape.left) y=(top) width=(shape.width()) height=(HEIGHT) rx="7" {}
            text.name x=(middle) y=(top + 19) { (shape.shown()) }
            text.verdict x=(middle) y=(top + 35) { (shape.verdict) }
        }
    }
}

fn curve(from: &Shape, to: &Shape) -> String {
    let (start, end) = (from.top() + HEIGHT, to.top());
    let (x, to_x, bend) = (from.middle(), to.middle(), start.midpoint(end));
    let through = if to.label.is_empty() { HEIGHT } else { 0 };
    format!("M{x} {start}C{x} {bend} {to_x} {bend} {to_x} {end}v{through}")
}

/// Each comes after its needs.
fn shapes(report: &Report) -> Vec<Shape> {
    let (mut shapes, mut places) = (Vec::new(), BTreeMap::new());
    let mut packages = BTreeMap::<_, Vec<_>>::new();
    for step in report.steps.iter().filter(|it| it.kind == Kind::Unpack) {
        packages.entry(step.verdict).or_default().push(&step.id);
    }
    for (verdict, ids) in packages {
        let label = match ids[..] {
            [only] => only.to_string(),
            _ => format!("{} packages", ids.len()),
        };
        places.extend(ids.into_iter().map(|id| (id, shapes.len())));
        shapes.push(Shape::new(label, verdict));
    }
    let listed: BTreeSet<_> = report.notable().map(|it| &it.id).collect();
    for (number, step) in report.steps.iter().enumerate() {
        if step.kind != Kind::Unpack {
            places.insert(&step.id, shapes.len());
            shapes.push(Shape {
                step: listed.contains(&step.id).then_some(number),
                is_build: step.kind == Kind::Build,
                needs: step.needs.iter().map(|it| places[it]).collect(),
                ..Shape::new(step.name.clone(), step.verdict)
            });
        }
    }
    shapes
}

/// Leaves an edge out if a longer way leads to the same place.
fn drop_implied_edges(shapes: &mut [Shape]) {
    let mut above: Vec<BTreeSet<usize>> = Vec::new();
    for shape in shapes {
        let further = shape.needs.iter().flat_map(|it| &above[*it]);
        let further: BTreeSet<_> = further.copied().collect();
        above.push(&further | &shape.needs);
        shape.needs = &shape.needs - &further;
    }
}

/// Puts each shape into the row below its lowest need. An edge that crosses a row gets a gap in
/// it, or it would seem to come from whatever box it passed behind.
fn put_in_rows(shapes: &mut Vec<Shape>) {
    for index in 0..shapes.len() {
        let needs = std::mem::take(&mut shapes[index].needs);
        let below = needs.iter().map(|it| shapes[*it].row + 1);
        shapes[index].row = below.max().unwrap_or_default();
        for mut need in needs {
            for row in shapes[need].row + 1..shapes[index].row {
                shapes.push(Shape {
                    row,
                    needs: [need].into(),
                    ..Shape::new(String::new(), shapes[need].verdict)
                });
                need = shapes.len() - 1;
            }
            shapes[index].needs.insert(need);
        }
    }
}

/// Orders each row so that shapes are near their needs. Returns the width.
fn arrange(shapes: &mut [Shape]) -> usize {
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for (index, shape) in shapes.iter().enumerate() {
        rows.entry(shape.row).or_default().push(index);
    }
    let span = |shapes: &[Shape], row: &[usize]| -> usize {
        row.iter().map(|it| shapes[*it].width() + GAP).sum()
    };
    let width = rows
        .values()
        .map(|row| span(shapes, row))
        .max()
        .unwrap_or_default();
    for row in rows.values_mut() {
        row.sort_by_key(|index| {
            let needs = &shapes[*index].needs;
            let middles: usize = needs.iter().map(|it| shapes[*it].middle()).sum();
            middles.checked_div(needs.len())
        });
        let mut left = (width - span(shapes, row)) / 2 + GAP;
        for index in row {
            shapes[*index].left = left;
            left += shapes[*index].width() + GAP;
        }
    }
    width + GAP
}
