//! Reads typed values out of the parsed JSON. A bad value is noted by its path and replaced by
//! the default, so that one pass finds every problem.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use jsonc_parser::ast::{ObjectProp, Value};

use super::certificates::CaFiles;
use super::repeats::Repeats;
use crate::text;

/// From a millisecond to a day.
pub const SECONDS: RangeInclusive<f64> = 0.001..=86_400.0;

/// A key as the manual lists it, and the value that this configuration gives it.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub value: String,
    pub allowed: String,
}

/// What reading has found so far.
pub struct Findings {
    problems: RefCell<Repeats>,
    pub notes: RefCell<Vec<String>>,
    pub settings: RefCell<BTreeMap<String, Setting>>,
    pub hash: RefCell<crc32fast::Hasher>,
    /// The directory that relative paths start from.
    pub base: PathBuf,
    pub ca_files: RefCell<CaFiles>,
}

impl Findings {
    pub fn new(text: &str, path: &Path) -> Self {
        let mut hash = crc32fast::Hasher::new();
        hash.update(text.as_bytes());
        Self {
            problems: RefCell::default(),
            notes: RefCell::default(),
            settings: RefCell::default(),
            hash: RefCell::new(hash),
            base: path.parent().unwrap_or(path).to_owned(),
            ca_files: RefCell::default(),
        }
    }

    pub fn refuse(&self, path: &str, problem: impl Display) {
        self.refuse_key(path, &problem, || format!("{path}: {problem}"));
    }

    /// `rule` says what is wrong without the value, so that a mistake that repeats is recognised.
    pub fn refuse_value(&self, path: &str, found: impl Display, rule: impl Display) {
        self.refuse_key(path, &rule, || format!("{path}: found {found}; {rule}"));
    }

    /// The same rule at the same key of an array's entries is one mistake.
    fn refuse_key(&self, path: &str, rule: &dyn Display, message: impl FnOnce() -> String) {
        let (array, rest) = path.split_once('[').unwrap_or((path, ""));
        let (index, key) = rest.split_once(']').unwrap_or_default();
        let place = if index.is_empty() { path } else { &format!("[{index}]") };
        self.refuse_repeated(&format!("{array}{key}: {rule}"), place, message);
    }

    pub fn refuse_repeated(&self, kind: &str, place: &str, message: impl FnOnce() -> String) {
        self.problems.borrow_mut().add(kind, place, message);
    }

    pub fn note(&self, note: String) {
        self.notes.borrow_mut().push(note);
    }

    pub fn has_refused(&self, path: &str) -> bool {
        self.problems.borrow().kinds().any(|kind| kind.starts_with(&format!("{path}: ")))
    }

    pub fn into_problems(self) -> Vec<String> {
        self.problems.into_inner().into_messages()
    }
}

/// One JSON object. Dropping it refuses the keys that nobody asked for.
pub struct Section<'a> {
    path: String,
    properties: &'a [ObjectProp<'a>],
    known: Vec<&'static str>,
    pub findings: &'a Findings,
}

impl<'a> Section<'a> {
    pub fn new(path: String, value: Option<&'a Value<'a>>, findings: &'a Findings) -> Self {
        let properties = properties(&path, value, findings);
        Self { path, properties, known: Vec::new(), findings }
    }

    pub fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }

    /// The value under `key`, as it is written in the file.
    pub fn raw(&mut self, key: &'static str) -> Option<&'a Value<'a>> {
        self.known.push(key);
        let mut found = self.properties.iter().filter(|property| property.name.as_str() == key);
        let first = found.next()?;
        if found.next().is_some() {
            self.findings.refuse(&self.path_of(key), "the key appears twice; keep one");
        }
        Some(&first.value)
    }

    pub fn section(&mut self, key: &'static str) -> Section<'a> {
        Section::new(self.path_of(key), self.raw(key), self.findings)
    }

    /// Accepts a key that has no effect.
    pub fn idle(&mut self, key: &'static str) {
        if self.raw(key).is_some() {
            self.findings.note(format!("{} has no effect", self.path_of(key)));
        }
    }

    /// The value under `key` if `convert` accepts it, else `default`.
    pub fn value<T: serde::Serialize>(
        &mut self,
        key: &'static str,
        default: T,
        allowed: impl Display,
        convert: impl FnOnce(&'a Value<'a>) -> Option<T>,
    ) -> T {
        let given = self.raw(key).and_then(|found| {
            let converted = convert(found);
            if converted.is_none() {
                let is_quoted_number =
                    string(found).is_some_and(|text| text.parse::<f64>().is_ok());
                let wants_number = serde_json::json!(default).is_number();
                let hint = if is_quoted_number && wants_number { ", without quotes" } else { "" };
                let rule = format_args!("allowed: {allowed}{hint}");
                self.findings.refuse_value(&self.path_of(key), show(found), rule);
            }
            converted
        });
        let value = given.unwrap_or(default);
        // An endpoint's own keys repeat the common ones, up to 50,000 times.
        if !self.path.contains(']') {
            let setting = Setting {
                value: serde_json::to_string(&value).unwrap_or_default(),
                allowed: allowed.to_string(),
            };
            self.findings.settings.borrow_mut().insert(self.path_of(key), setting);
        }
        value
    }

    pub fn flag(&mut self, key: &'static str, default: bool) -> bool {
        self.value(key, default, "true or false", |value| Some(value.as_boolean_lit()?.value))
    }

    pub fn whole<T>(&mut self, key: &'static str, default: T, range: RangeInclusive<T>) -> T
    where
        T: FromStr + PartialOrd + Display + serde::Serialize,
    {
        let allowed = format_args!("a whole number from {} to {}", range.start(), range.end());
        self.value(key, default, allowed, |value| whole(value, &range))
    }

    /// The default is `null`.
    pub fn whole_or_null<T>(&mut self, key: &'static str, range: RangeInclusive<T>) -> Option<T>
    where
        T: FromStr + PartialOrd + Display + serde::Serialize,
    {
        let allowed =
            format_args!("a whole number from {} to {}, or null", range.start(), range.end());
        self.value(key, None, allowed, |value| or_null(value, |value| whole(value, &range)))
    }

    pub fn number(&mut self, key: &'static str, default: f64, range: RangeInclusive<f64>) -> f64 {
        let allowed = format_args!("{} to {}", range.start(), range.end());
        self.value(key, default, allowed, |value| number(value).filter(|n| range.contains(n)))
    }

    pub fn seconds(
        &mut self,
        key: &'static str,
        default: f64,
        range: RangeInclusive<f64>,
    ) -> Duration {
        Duration::from_secs_f64(self.number(key, default, range))
    }

    /// One of `choices`, of which the first is the default.
    pub fn choice<T: Copy>(&mut self, key: &'static str, choices: &[(&'static str, T)]) -> T {
        let find = |name: &str| choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(name));
        let names: Vec<_> = choices.iter().map(|(name, _)| format!("\"{name}\"")).collect();
        let name =
            self.value(key, choices[0].0, names.join(", "), |value| Some(find(string(value)?)?.0));
        find(name).unwrap_or(&choices[0]).1
    }

    /// A path that is relative to `base`, or `null`, which is the default.
    pub fn optional_path(&mut self, key: &'static str, base: &Path) -> Option<PathBuf> {
        // U+FFFD stands for bytes that were not UTF-8: the path would name another file.
        let is_path = |path: &&str| !path.is_empty() && !path.contains(['\0', '\u{fffd}']);
        let given = self.value(key, None, "a path in UTF-8, or null", |value| {
            or_null(value, |value| string(value).filter(is_path))
        });
        given.map(|path| base.join(path).components().collect())
    }
}

impl Drop for Section<'_> {
    fn drop(&mut self) {
        let names = self.properties.iter().map(|property| property.name.as_str());
        for name in names.filter(|name| !self.known.contains(name)) {
            let name = text::excerpt(name);
            let advice = match text::nearest(&name, self.known.iter().copied()) {
                _ if name.contains('\u{fffd}') => "save the file as UTF-8".to_owned(),
                Some(known) => format!("did you mean \"{known}\"?"),
                None => format!("allowed here: {}", self.known.join(", ")),
            };
            self.findings.refuse(&self.path_of(&name), format_args!("unknown key; {advice}"));
        }
    }
}

/// The keys and values of what has to be an object.
pub fn properties<'a>(
    path: &str,
    value: Option<&'a Value<'a>>,
    findings: &Findings,
) -> &'a [ObjectProp<'a>] {
    match value {
        Some(Value::Object(object)) => &object.properties,
        Some(other) => {
            let path = if path.is_empty() { "the file" } else { path };
            findings.refuse_value(path, kind(other), "allowed: an object");
            &[]
        }
        None => &[],
    }
}

pub fn string<'a>(value: &'a Value) -> Option<&'a str> {
    Some(value.as_string_lit()?.value.trim())
}

fn number(value: &Value) -> Option<f64> {
    value.as_number_lit()?.value.parse().ok()
}

/// Takes `300.0` and `3e2` too, as some tools write them.
pub fn whole<T: FromStr + PartialOrd>(value: &Value, range: &RangeInclusive<T>) -> Option<T> {
    number(value)?.to_string().parse().ok().filter(|n| range.contains(n))
}

pub fn or_null<'a, T>(
    value: &'a Value<'a>,
    convert: impl FnOnce(&'a Value<'a>) -> Option<T>,
) -> Option<Option<T>> {
    if value.as_null_keyword().is_some() { Some(None) } else { convert(value).map(Some) }
}

pub fn show(value: &Value) -> String {
    match value {
        Value::StringLit(string) => format!("\"{}\"", text::excerpt(&string.value)),
        Value::NumberLit(number) => text::excerpt(number.value),
        Value::BooleanLit(flag) => flag.value.to_string(),
        Value::Array(array) if array.elements.is_empty() => "[]".to_owned(),
        other => kind(other).to_owned(),
    }
}

/// Describes a value that may be a secret.
pub fn kind(value: &Value) -> &'static str {
    match value {
        Value::StringLit(_) => "a string",
        Value::NumberLit(_) => "a number",
        Value::BooleanLit(_) => "a boolean",
        Value::Object(_) => "an object",
        Value::Array(_) => "an array",
        Value::NullKeyword(_) => "null",
    }
}
