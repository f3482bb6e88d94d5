//! The columns that HSP knows, and where a table's header has them.

use crate::config::reader::{self, Section};
use crate::text;

const MAX_NAMED: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Column {
    Url,
    Host,
    Port,
    Path,
    Name,
    Group,
    Enabled,
    Interval,
    Timeout,
    KeepAlive,
    Sha256,
}

/// In the order of [`Column`]. The first heading is also the key in `http_polling.columns`.
const HEADINGS: [(Column, &[&str]); 11] = [
    (Column::Url, &["url"]),
    (Column::Host, &["host", "ip", "ip address", "address", "hostname"]),
    (Column::Port, &["port"]),
    (Column::Path, &["path"]),
    (Column::Name, &["name"]),
    (Column::Group, &["group"]),
    (Column::Enabled, &["enabled"]),
    (Column::Interval, &["interval_seconds"]),
    (Column::Timeout, &["timeout_seconds"]),
    (Column::KeepAlive, &["keep_alive"]),
    (Column::Sha256, &["sha256"]),
];
pub const COLUMNS: usize = HEADINGS.len();

impl Column {
    pub fn key(self) -> &'static str {
        HEADINGS[self as usize].1[0]
    }
}

/// The heading of each column: the one in `http_polling.columns`, else the usual ones.
pub struct Headings {
    mapped: Vec<(Column, String)>,
    /// Simplified, and the mapped ones first.
    known: Vec<(Column, String)>,
}

/// What a table's header says.
pub struct Layout {
    indexes: [Option<usize>; COLUMNS],
    pub ignored: Vec<String>,
}

impl Headings {
    pub fn read(mut section: Section) -> Self {
        let (mut mapped, mut usual) = (Vec::new(), Vec::new());
        for (column, headings) in HEADINGS {
            match section.raw(column.key()).map(|value| (value, reader::string(value))) {
                None => usual.extend(headings.iter().map(|heading| (column, simplify(heading)))),
                Some((_, Some(heading))) if !simplify(heading).is_empty() => {
                    mapped.push((column, heading.to_owned()));
                }
                Some((value, _)) => section.findings.refuse_value(
                    &section.path_of(column.key()),
                    reader::show(value),
                    "allowed: a heading of the table, in quotes",
                ),
            }
        }
        let known = mapped.iter().map(|(column, heading)| (*column, simplify(heading)));
        Self { known: known.chain(usual).collect(), mapped }
    }

    pub fn has_mapping(&self) -> bool {
        !self.mapped.is_empty()
    }

    /// One heading can be mapped to several columns, such as `host` and `name`.
    fn columns_of(&self, heading: &str) -> Vec<Column> {
        let heading = simplify(heading);
        let among = |known: &[(Column, String)]| {
            Vec::from_iter(known.iter().filter(|known| known.1 == heading).map(|known| known.0))
        };
        let (mapped, usual) = self.known.split_at(self.mapped.len());
        Some(among(mapped)).filter(|columns| !columns.is_empty()).unwrap_or_else(|| among(usual))
    }

    /// How many of `cells` are known headings. Zero unless one is that of an address.
    pub fn score<'a>(&self, cells: impl Iterator<Item = &'a str>) -> usize {
        let columns = Vec::from_iter(cells.flat_map(|cell| self.columns_of(cell)));
        let has_address = columns.contains(&Column::Url) || columns.contains(&Column::Host);
        if has_address { columns.len() } else { 0 }
    }

    pub fn layout(&self, header: &[&str]) -> Result<Layout, String> {
        let mut layout = Layout { indexes: [None; COLUMNS], ignored: Vec::new() };
        for (index, heading) in header.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
            let columns = self.columns_of(heading);
            if columns.is_empty() {
                layout.ignored.push((*heading).to_owned());
            }
            for column in columns {
                if let Some(first) = layout.indexes[column as usize].replace(index) {
                    return Err(ambiguity(column, header[first], heading));
                }
            }
        }
        match self.mapped.iter().find(|(column, _)| layout.index_of(*column).is_none()) {
            Some((column, heading)) => Err(format!(
                "no column has the heading \"{}\" that http_polling.columns.{} names; found {}",
                text::excerpt(heading),
                column.key(),
                list(header)
            )),
            None => Ok(layout),
        }
    }
}

impl Layout {
    pub fn index_of(&self, column: Column) -> Option<usize> {
        self.indexes[column as usize]
    }

    /// A row's cells in the order of [`Column`].
    pub fn pick(&self, cells: &[&str]) -> [Box<str>; COLUMNS] {
        self.indexes.map(|index| index.and_then(|index| cells.get(index)).map_or("", |c| c).into())
    }
}

fn ambiguity(column: Column, first: &str, second: &str) -> String {
    let key = column.key();
    if simplify(first) == simplify(second) {
        return format!("two columns have the heading \"{}\"; rename one", text::excerpt(first));
    }
    format!(
        "both \"{first}\" and \"{second}\" could be the {key}; \
         choose one in http_polling.columns, such as {{ \"{key}\": \"{second}\" }}"
    )
}

/// `"Name", "IP"`.
pub fn list(headings: &[impl AsRef<str>]) -> String {
    let headings = Vec::from_iter(headings.iter().map(AsRef::as_ref).filter(|h| !h.is_empty()));
    text::first_few(headings.iter().map(|h| format!("\"{}\"", text::excerpt(h))), MAX_NAMED)
}

/// Makes `IP-Address`, `ip address` and `IP_ADDRESS` the same.
fn simplify(heading: &str) -> String {
    heading.to_lowercase().replace(|c: char| c.is_whitespace() || "-_".contains(c), "")
}
