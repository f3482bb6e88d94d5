//! The `grpc` section.

use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jsonc_parser::ast::Value;
use serde_json::{Map, Value as Json};

use super::endpoint::{self, Device};
use super::reader::{self, SECONDS, Section};
use crate::wire::{self, Definition, Envelope, Schema, Settings, Shape};

pub const DEFAULT_CORE_PORT: u16 = 50_051;

#[derive(Clone, Debug)]
pub struct Grpc {
    pub server: Device,
    pub definition: Arc<Definition>,
    /// Whether each request gets exactly one response. With a unary method, it always does.
    pub acknowledgements: bool,
    pub timeout: Duration,
    pub reconnect_delay: Duration,
    pub max_request_bytes: usize,
    pub max_batch_delay: Duration,
}

impl Grpc {
    pub fn envelope(&self) -> Envelope {
        self.definition.request.envelope()
    }

    /// Otherwise one long stream carries all requests.
    pub fn has_one_call_per_request(&self) -> bool {
        self.acknowledgements && self.definition.shape != Shape::Bidirectional
    }
}

pub(super) fn read(mut section: Section, base: &Path) -> Grpc {
    let host = section.value(
        "server_address",
        Ipv4Addr::LOCALHOST.to_string(),
        "a host name or IP address, with no scheme or port",
        |value| endpoint::canonical_host(reader::string(value)?),
    );
    let port = section.whole("server_port", DEFAULT_CORE_PORT, 1..=u16::MAX);
    let definition = definition(&mut section, base).unwrap_or_else(Definition::built_in);
    Grpc {
        server: Device { host: host.into(), port },
        acknowledgements: section.flag("acknowledgements", true)
            || definition.shape == Shape::Unary,
        definition: Arc::new(definition),
        timeout: section.seconds("timeout_seconds", 30.0, SECONDS),
        reconnect_delay: section.seconds("reconnect_delay_seconds", 5.0, SECONDS),
        max_request_bytes: section.whole("max_request_bytes", 4 << 20, 1024..=wire::WINDOW_BYTES),
        max_batch_delay: section.seconds("max_batch_delay_seconds", 1.0, SECONDS),
    }
}

/// `None` after a refusal.
fn definition(section: &mut Section, base: &Path) -> Option<Definition> {
    let findings = section.findings;
    let proto_file = section.optional_path("proto_file", base);
    let settings = settings(section);
    let schema = match proto_file {
        Some(path) => compile(&path, section)?,
        None if findings.has_refused(&section.path_of("proto_file")) => return None,
        None => Schema::built_in(),
    };
    let refuse = |wire::Mismatch { setting, problem }| {
        // A value of the wrong form was left out, and would now be reported as not set.
        let path = section.path_of(setting);
        if !findings.has_refused(&path) {
            findings.refuse(&path, problem);
        }
    };
    Definition::new(schema, &settings).map_err(|all| all.into_iter().for_each(refuse)).ok()
}

fn compile(path: &Path, section: &Section) -> Option<Schema> {
    let (key, findings) = (section.path_of("proto_file"), section.findings);
    let compiled = Schema::compile(path, super::read_text);
    let schema = compiled.map_err(|problem| findings.refuse(&key, problem)).ok()?;
    // So that a reload notices a change inside the file, which needs a restart.
    let checksum = schema.checksum().to_string();
    findings.hash.borrow_mut().update(checksum.as_bytes());
    findings.settings.borrow_mut().entry(key).and_modify(|setting| setting.value += &checksum);
    Some(schema)
}

fn settings(section: &mut Section) -> Settings {
    let name = |value| Some(reader::string(value)?.to_owned());
    Settings {
        method: optional(section, "method", "a string of the form /package.Service/Method", |v| {
            name(v).filter(|method| is_method(method))
        }),
        data_field: optional(section, "data_field", "a string with a field's name", name),
        receiver_id: optional(section, "receiver_id", "a whole number or a string", |value| {
            json(value).filter(|id| id.is_i64() || id.is_u64() || id.is_string())
        }),
        fields: section.value("fields", Map::new(), "an object with each key once", |value| {
            json(value)?.as_object().cloned()
        }),
        code_field: optional(section, "code_field", "a string with a field's name", name),
        accepted_codes: optional(section, "accepted_codes", "one or more codes in [ ]", |value| {
            json(value)?.as_array().filter(|codes| !codes.is_empty()).cloned()
        }),
    }
}

/// A key whose default depends on the definition.
fn optional<'a, T: serde::Serialize>(
    section: &mut Section<'a>,
    key: &'static str,
    allowed: &str,
    convert: impl FnOnce(&'a Value<'a>) -> Option<T>,
) -> Option<T> {
    let allowed = format_args!("{allowed}, or null");
    section.value(key, None, allowed, |value| reader::or_null(value, convert))
}

/// `None` if an object repeats a key.
fn json(value: &Value) -> Option<Json> {
    Some(match value {
        Value::StringLit(string) => string.value.as_ref().into(),
        Value::NumberLit(number) => match number.value.parse().ok()? {
            // Some tools write 200 as 200.0.
            Json::Number(number) if number.is_f64() => {
                let whole = reader::whole(value, &(i32::MIN..=i32::MAX));
                whole.map_or(number.into(), Json::from)
            }
            exact => exact,
        },
        Value::BooleanLit(flag) => flag.value.into(),
        Value::NullKeyword(_) => Json::Null,
        Value::Array(array) => array.elements.iter().map(json).collect::<Option<_>>()?,
        Value::Object(object) => {
            let members = object.properties.iter();
            let members = members.map(|m| Some((m.name.as_str().to_owned(), json(&m.value)?)));
            let members: Map<_, _> = members.collect::<Option<_>>()?;
            (members.len() == object.properties.len()).then_some(members)?.into()
        }
    })
}

fn is_method(method: &str) -> bool {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c))
    };
    let names = method.strip_prefix('/').and_then(|names| names.split_once('/'));
    names.is_some_and(|(service, method)| is_name(service) && is_name(method))
}
