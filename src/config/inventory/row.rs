//! One row of the inventory, and the endpoint that its cells describe.

use std::time::Duration;

use super::columns::{COLUMNS, Column};
use super::groups::Groups;
use super::{ALLOWED_LABEL, label, list};
use crate::config::certificates::{ALLOWED_FINGERPRINT, Fingerprint};
use crate::config::endpoint::Endpoint;
use crate::config::reader::SECONDS;
use crate::config::tls::Tls;
use crate::text;

pub struct Row {
    pub line: usize,
    cells: [Box<str>; COLUMNS],
    /// No heading says that it is an address.
    is_listed: bool,
    pub has_extra_cells: bool,
}

/// What is wrong with a row. `rule` is the same for all rows with this mistake.
pub struct Mistake {
    pub found: String,
    pub rule: String,
}

/// An address, cut into its parts.
struct Address<'a> {
    scheme: Option<&'a str>,
    host: &'a str,
    port: Option<&'a str>,
    path: &'a str,
}

impl Row {
    /// In a table with both `url` and `host`, the port and the path belong to the host.
    pub fn new(line: usize, mut cells: [Box<str>; COLUMNS], has_both_addresses: bool) -> Self {
        if has_both_addresses && !cells[Column::Url as usize].is_empty() {
            cells[Column::Port as usize] = "".into();
            cells[Column::Path as usize] = "".into();
        }
        Self { line, cells, is_listed: false, has_extra_cells: false }
    }

    /// A line of a plain list, or of a table with one column and no header.
    pub fn listed(line: usize, address: &str) -> Self {
        let mut cells: [Box<str>; COLUMNS] = Default::default();
        cells[Column::Url as usize] = address.into();
        Self { line, cells, is_listed: true, has_extra_cells: false }
    }

    /// The URL or host. A spreadsheet's `#N/A`, or an address that is commented out, is none.
    pub fn address(&self) -> Option<&str> {
        self.cell(Column::Url).or(self.cell(Column::Host)).filter(|cell| !cell.starts_with('#'))
    }

    /// Whether the address is a word such as `DHCP` or `Total`, which may not be meant as a host.
    pub fn address_is_a_word(&self) -> bool {
        let marks_a_host = |c: char| c.is_ascii_digit() || ".:".contains(c);
        self.address()
            .is_some_and(|word| !word.contains(marks_a_host) && !word.starts_with("localhost"))
    }

    /// Whether the row gives only a host, so that its path is a matter of settings.
    pub fn has_only_a_host(&self) -> bool {
        self.cell(Column::Path).is_none() && self.address().is_some_and(|a| !a.contains(['/', '?']))
    }

    /// Applies the cells to the settings of the row's group. A new column gets its line here.
    pub fn endpoint(&self, groups: &mut Groups) -> Result<Endpoint, Mistake> {
        let label = |cell: &str| label(cell).ok_or(ALLOWED_LABEL);
        let mut own = groups.settings_of(self.parse(Column::Group, label)?.as_deref());
        let url = self.url(&own)?;
        own.name = self.parse(Column::Name, label)?.map(Into::into);
        own.enabled = self.parse(Column::Enabled, yes_or_no)?.unwrap_or(own.enabled);
        own.interval = self.parse(Column::Interval, seconds)?.unwrap_or(own.interval);
        own.timeout = self.parse(Column::Timeout, seconds)?.unwrap_or(own.timeout);
        own.keep_alive = self.parse(Column::KeepAlive, yes_or_no)?.unwrap_or(own.keep_alive);
        let pin =
            self.parse(Column::Sha256, |hex| Fingerprint::parse(hex).ok_or(ALLOWED_FINGERPRINT))?;
        own.tls = pin.map_or(own.tls, Tls::pinned);
        own.with_url(&url).map_err(|rule| self.bad_address(rule))
    }

    fn url(&self, settings: &Endpoint) -> Result<String, Mistake> {
        let written = self.address().unwrap_or_default();
        if self.has_extra_cells {
            return Err(self.bad_address(
                "the row has more cells than the header; put quotes around a cell that holds the \
                 delimiter, such as a decimal comma",
            ));
        }
        if self.is_listed && list::is_table_row(written) {
            return Err(self.bad_address(
                "this is a table's row; a table's name has to end in .csv or .tsv, and a list \
                 has one address per line",
            ));
        }
        if self.is_listed && self.address_is_a_word() && !settings.has_default_path() {
            return Err(self.bad_address(
                "allowed: a URL that starts with http:// or https://, or a host if http_polling.path is set",
            ));
        }
        let Address { scheme, host, port, path } = Address::new(written);
        let scheme = match self.cell(Column::Sha256) {
            Some(_) if scheme.is_none_or(|scheme| scheme.eq_ignore_ascii_case("http")) => "https",
            _ => scheme.unwrap_or("http"),
        };
        let port_cell = self.parse(Column::Port, self::port)?.map(|port| port.to_string());
        let path_cell = self.cell(Column::Path).map(Endpoint::absolute_path);
        let port = self.either(port, port_cell.as_deref(), Column::Port)?;
        let path = Some(path).filter(|path| !path.is_empty());
        let path = self.either(path, path_cell.as_deref(), Column::Path)?.unwrap_or_default();
        let is_bare_ipv6 = host.matches(':').count() > 1 && !host.contains(['[', '@']);
        let host = if is_bare_ipv6 { &format!("[{host}]") } else { host };
        let port = port.map(|port| format!(":{port}")).unwrap_or_default();
        Ok(format!("{scheme}://{host}{port}{path}"))
    }

    /// A part of the URL, which the address and a column of its own can both give.
    fn either<'a>(
        &self,
        in_address: Option<&'a str>,
        in_column: Option<&'a str>,
        column: Column,
    ) -> Result<Option<&'a str>, Mistake> {
        if in_address.zip(in_column).is_some_and(|(one, other)| one != other) {
            let key = column.key();
            return Err(
                self.bad_address(&format!("the {key} column gives another {key}; keep one"))
            );
        }
        Ok(in_address.or(in_column))
    }

    fn cell(&self, column: Column) -> Option<&str> {
        Some(&*self.cells[column as usize]).filter(|cell| !cell.is_empty())
    }

    /// `None` for an empty cell. The error of `parse` says what is allowed.
    fn parse<T>(
        &self,
        column: Column,
        parse: impl FnOnce(&str) -> Result<T, &'static str>,
    ) -> Result<Option<T>, Mistake> {
        let Some(cell) = self.cell(column) else { return Ok(None) };
        parse(cell).map(Some).map_err(|allowed| Mistake {
            found: quoted(cell),
            rule: format!("allowed as {}: {allowed}", column.key()),
        })
    }

    fn bad_address(&self, rule: &str) -> Mistake {
        let address = self.address().unwrap_or_default();
        // The other cells of a table's row can hold a password.
        let found = match address.find([';', ',', '\t']).filter(|_| list::is_table_row(address)) {
            Some(end) => quoted(&format!("{}...", &address[..=end])),
            None => quoted(address),
        };
        Mistake { found, rule: rule.to_owned() }
    }
}

impl<'a> Address<'a> {
    fn new(written: &'a str) -> Self {
        let split = written.split_once("://").filter(|(scheme, _)| !scheme.contains(['/', '?']));
        let (scheme, rest) = split.map_or((None, written), |(scheme, rest)| (Some(scheme), rest));
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let is_host = |host: &str| host.ends_with(']') || !host.contains(':');
        match authority.rsplit_once(':').filter(|(host, _)| is_host(host)) {
            Some((host, port)) => Self { scheme, host, port: Some(port), path },
            None => Self { scheme, host: authority, port: None, path },
        }
    }
}

pub fn quoted(cell: &str) -> String {
    format!("\"{}\"", text::excerpt(cell))
}

/// Also takes off the invisible characters that come with pasted text.
pub fn trim(cell: &str) -> &str {
    cell.trim_matches(|c: char| {
        c.is_whitespace() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{feff}')
    })
}

fn yes_or_no(cell: &str) -> Result<bool, &'static str> {
    match cell.to_ascii_lowercase().as_str() {
        "yes" | "true" | "1" => Ok(true),
        "no" | "false" | "0" => Ok(false),
        _ => Err("yes, true, 1, no, false or 0"),
    }
}

fn seconds(cell: &str) -> Result<Duration, &'static str> {
    let seconds = number(cell)?.filter(|seconds| SECONDS.contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("a number from 0.001 to 86400, with no unit")
}

fn port(cell: &str) -> Result<u16, &'static str> {
    let port = number(cell)?.and_then(|port| port.to_string().parse().ok());
    port.filter(|port| *port > 0).ok_or("a whole number from 1 to 65535")
}

/// With a decimal point or comma. `3.600` is refused, since it is 3600 in half of the world.
fn number(cell: &str) -> Result<Option<f64>, &'static str> {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    if let Some((whole, fraction)) = cell.split_once(['.', ','])
        && (1..=3).contains(&whole.len())
        && !whole.starts_with('0')
        && fraction.len() == 3
        && is_digits(whole)
        && is_digits(fraction)
    {
        return Err("a number that cannot be read in two ways; write 1500 or 1.5, not 1,500");
    }
    Ok(cell.replace(',', ".").parse().ok())
}
