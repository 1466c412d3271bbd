//! The findings that compare something, as horizontal bars. Each group has its own scale.

use super::report::Report;
use crate::table::number;

const WIDTH: usize = 760;
const MARGIN: usize = 20;
const BARS_X: usize = 180;
const LONGEST_BAR: f64 = 470.0;
const ROW: usize = 24;
const OURS: &str = "#0b6bcb";
const OTHERS: &str = "#9aa4af";

pub fn svg(report: &Report) -> String {
    let mut shapes = Vec::new();
    let mut y = 6;
    for finding in report.findings.iter().filter(|f| f.bars.len() > 1) {
        y += ROW + 4;
        let (title, unit) = (escaped(&finding.title), finding.unit);
        let heading = format!(r#"<tspan font-weight="600">{title}</tspan> ({unit})"#);
        shapes.push(text(MARGIN, y, &heading));
        let most = finding.bars.iter().map(|bar| bar.value).fold(0.0, f64::max);
        for (index, bar) in finding.bars.iter().enumerate() {
            y += ROW;
            let length = (LONGEST_BAR * bar.value / most).max(1.0) as usize;
            let (top, fill) = (y - 14, if index == 0 { OURS } else { OTHERS });
            shapes.extend([
                text(MARGIN, y, &escaped(&bar.label)),
                format!(
                    r#"<rect x="{BARS_X}" y="{top}" width="{length}" height="18" fill="{fill}"/>"#
                ),
                text(BARS_X + length + 8, y, &number(bar.value)),
            ]);
        }
        y += 10;
    }
    let caption = format!(
        r#"<tspan font-size="11">{}</tspan>"#,
        escaped(&report.caption())
    );
    shapes.push(text(MARGIN, y + ROW, &caption));
    let (height, shapes) = (y + ROW + MARGIN, shapes.join("\n"));
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>Watcher beside its baselines</title>
<rect width="100%" height="100%" fill="#fff"/>
{shapes}
</svg>
"##
    )
}

fn text(x: usize, y: usize, markup: &str) -> String {
    format!(r#"<text x="{x}" y="{y}">{markup}</text>"#)
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
