//! Tables for people, and JSON for programs.

use std::io::{Write, stdout};

use anyhow::Result;
use serde::Serialize;

/// Prints rows with their columns aligned. Control characters, which could forge a row or drive the
/// terminal, become spaces.
pub fn print_table<const N: usize>(
    heading: Option<[&str; N]>,
    rows: Vec<[String; N]>,
) -> Result<()> {
    let heading = heading.map(|names| names.map(str::to_owned));
    let rows: Vec<_> = heading.into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0).min(60));
    let mut out = stdout().lock();
    for row in &rows {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "));
        let line = cells.collect::<String>().replace(char::is_control, " ");
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print_line(&serde_json::to_string_pretty(value)?)
}

/// Unlike `println!`, this does not panic when the reader, such as `head`, has gone.
pub fn print_line(line: &str) -> Result<()> {
    Ok(writeln!(stdout(), "{line}")?)
}
