//! Output for a person: coloured and wrapped on a terminal, plain lines anywhere else.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::{AnsiColor, Style};
use textwrap::WordSplitter;

use crate::text;

const LABEL_WIDTH: usize = 11;
/// Up to this many failures are all listed.
const MOST_LISTED: usize = 24;
const MOST_CAUSES: usize = 6;

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Bad,
    Good,
    Warning,
}

impl Tone {
    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Bad => AnsiColor::Red.on_default(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Warning => AnsiColor::Yellow.on_default(),
        }
    }
}

/// Text that is gathered, and printed in one write.
pub struct Page {
    text: String,
    /// `None` if this is no terminal.
    width: Option<usize>,
    height: Option<usize>,
    has_colour: bool,
}

impl Page {
    pub fn new() -> Self {
        Self::on(io::stdout())
    }

    fn on(stream: impl AsFd + RawStream) -> Self {
        let size = rustix::termios::tcgetwinsize(&stream).ok();
        let width = size.map(|size| if size.ws_col > 0 { size.ws_col.into() } else { 80 });
        let height = size.map(|size| size.ws_row.into()).filter(|rows| *rows > 2);
        Self {
            text: String::new(),
            width,
            height,
            has_colour: AutoStream::choice(&stream) != ColorChoice::Never,
        }
    }

    /// Makes this page replace the one before it.
    pub fn start_afresh(&mut self) {
        self.text += if self.width.is_some() { "\x1b[H\x1b[2J" } else { "\n" };
    }

    /// Keeps the top of the page from scrolling away.
    pub fn cut_to_screen(&mut self) {
        let last_row = self.height.and_then(|height| self.text.match_indices('\n').nth(height - 3));
        if let Some((end, _)) = last_row.filter(|(end, _)| self.text[end + 1..].lines().count() > 1)
        {
            self.text.replace_range(end.., "\n... run without --watch for the rest\n");
        }
    }

    pub fn blank(&mut self) {
        self.text.push('\n');
    }

    pub fn json(&mut self, value: &impl serde::Serialize) {
        self.text += &serde_json::to_string(value).expect("our types have only string keys");
        self.blank();
    }

    /// A line that a program reads.
    pub fn unwrapped(&mut self, line: &str) {
        self.text += &text::printable(line);
        self.blank();
    }

    pub fn line(&mut self, words: &str) {
        self.marked(Tone::Plain, "", words);
    }

    /// A line that belongs to the count above it.
    pub fn detail(&mut self, words: &str) {
        self.marked(Tone::Plain, "         ", words);
    }

    /// A label, and a value in the column beside it.
    pub fn field(&mut self, label: &str, value: &str) {
        self.marked(Tone::Plain, &format!("{label:LABEL_WIDTH$}"), value);
    }

    /// `mark` in colour, then `words`, which wrap to stay clear of it.
    pub fn marked(&mut self, tone: Tone, mark: &str, words: &str) {
        let style = if self.has_colour { tone.style() } else { Style::new() };
        let (indent, mut words) = (mark.chars().count(), text::printable(words));
        if let Some(width) = self.width {
            // A URL or a path stays in one piece, so that it can be copied.
            let options = textwrap::Options::new(width.saturating_sub(indent))
                .break_words(false)
                .word_splitter(WordSplitter::NoHyphenation);
            words = textwrap::wrap(&words, options).join(&format!("\n{:indent$}", ""));
        }
        self.text += &format!("{style}{mark}{style:#}{words}\n");
    }

    /// Failures under their causes, the commonest first, within a screenful unless `all` is set.
    pub fn failures<'a>(&mut self, failures: impl Iterator<Item = (&'a str, String)>, all: bool) {
        let causes = text::by_cause(failures);
        let all =
            all || causes.iter().map(|(_, failures)| failures.len()).sum::<usize>() <= MOST_LISTED;
        let shown = if all { causes.len() } else { causes.len().min(MOST_CAUSES) };
        let each = if all { usize::MAX } else { (MOST_LISTED / 2 / shown).min(5) };
        for (cause, failures) in &causes[..shown] {
            self.marked(Tone::Bad, &format!("{:5}  ", failures.len()), cause);
            for failure in failures.iter().take(each) {
                self.detail(failure);
            }
            if failures.len() > each {
                self.detail(&format!("and {} more", failures.len() - each));
            }
        }
        if shown < causes.len() {
            let rest: usize = causes[shown..].iter().map(|(_, failures)| failures.len()).sum();
            self.marked(
                Tone::Bad,
                &format!("{rest:5}  "),
                &text::count(causes.len() - shown, "other cause"),
            );
        }
        if !all {
            self.line("--all lists every one.");
        }
    }

    /// For a command whose exit code is a verdict, which a closed pipe must not change.
    pub fn print_if_wanted(self) -> io::Result<()> {
        self.print().or_else(|error| {
            if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) }
        })
    }

    pub fn print(self) -> io::Result<()> {
        io::stdout().write_all(self.text.as_bytes())
    }
}

/// Writes a problem and its details to stderr.
pub fn complain(tone: Tone, mark: &str, lines: &[String]) {
    let mut page = Page::on(io::stderr());
    for (index, line) in lines.iter().enumerate() {
        page.marked(tone, if index == 0 { mark } else { "  - " }, line);
    }
    let _ = io::stderr().write_all(page.text.as_bytes());
}

/// A line on stderr, which stays out of what a script reads.
pub fn remark(line: &str) {
    let _ = writeln!(io::stderr(), "{}", text::printable(line));
}

/// Replaces the line of progress, on a terminal. An empty one clears it.
pub fn progress(line: &str) {
    if io::stderr().is_terminal() {
        let _ = write!(io::stderr(), "\r\x1b[K{line}");
    }
}
