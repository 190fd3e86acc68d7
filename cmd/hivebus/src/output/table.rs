//! Aligned columns.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use super::one_line;

/// A table whose empty columns are left out.
pub(crate) struct Table<const N: usize> {
    headings: [&'static str; N],
    rows: Vec<[String; N]>,
}

impl<const N: usize> Table<N> {
    pub(crate) fn new(
        headings: [&'static str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        Self {
            headings,
            rows: rows.into_iter().map(|row| row.map(|cell| one_line(&cell))).collect(),
        }
    }

    /// The table, or `hint` if it has no rows.
    pub(crate) fn or(&self, hint: &str) -> String {
        if self.rows.is_empty() { hint.into() } else { self.to_string() }
    }
}

impl<const N: usize> fmt::Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widest =
            |column: usize| self.rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
        let used = (0..N).map(|column| (column, widest(column))).filter(|(_, width)| *width > 0);
        let columns: Vec<_> =
            used.map(|(column, width)| (column, width.max(self.headings[column].len()))).collect();
        for row in std::iter::once(&self.headings.map(String::from)).chain(&self.rows) {
            let padded = |&(column, width): &(usize, usize)| {
                let cell: &String = &row[column];
                format!("{cell}{}", " ".repeat(width - cell.width() + 2))
            };
            writeln!(f, "{}", columns.iter().map(padded).collect::<String>().trim_end())?;
        }
        Ok(())
    }
}
