//! The Core's gRPC interface: its definition, a request's bytes, and a response's verdict.
//!
//! A `.proto` file becomes a [`Schema`]. The settings select a method and its fields from that,
//! which gives the [`Definition`]. The built-in definition takes the same path.

mod code;
mod definition;
mod request;
mod response;
mod schema;
#[cfg(test)]
mod tests;

use std::io::Read;

use grpcio::Marshaller;
use prost_reflect::{FieldDescriptor, Kind};

use crate::text;
pub use definition::{Definition, Settings, Shape};
pub use request::{Encoded, Envelope};
pub use response::Verdict;
pub use schema::Schema;

/// The most that the requests under way hold together, and so the largest request.
pub const WINDOW_BYTES: usize = 16 * 1024 * 1024;

/// Passes encoded messages to and from gRPC as they are.
pub const RAW_BYTES: Marshaller<Vec<u8>> = Marshaller {
    ser: |bytes, slice| {
        *slice = bytes.as_slice().into();
        Ok(())
    },
    de: |mut reader| {
        let mut bytes = Vec::with_capacity(reader.len());
        reader.read_to_end(&mut bytes).map_err(|error| grpcio::Error::Codec(error.into()))?;
        Ok(bytes)
    },
};

const MAX_LISTED_CANDIDATES: usize = 20;

/// A setting that does not fit the definition.
#[derive(Debug)]
pub struct Mismatch {
    /// The key in the `grpc` section.
    pub setting: &'static str,
    pub problem: String,
}

impl Mismatch {
    fn new(setting: &'static str, problem: impl Into<String>) -> Self {
        Self { setting, problem: problem.into() }
    }

    /// The setting is missing, or it names nothing that is allowed.
    fn choose(
        setting: &'static str,
        given: Option<&str>,
        what: &str,
        candidates: impl Iterator<Item = String>,
    ) -> Self {
        let found = match given {
            Some(given) => format!("found \"{}\"; allowed:", text::excerpt(given)),
            None => "not set, and HSP does not guess; set it to".to_owned(),
        };
        Self::new(setting, format!("{found} {what}: {}", list(candidates)))
    }
}

fn list(candidates: impl Iterator<Item = String>) -> String {
    match Vec::from_iter(candidates) {
        all if all.is_empty() => "there is none".to_owned(),
        all => text::first_few(all.into_iter(), MAX_LISTED_CANDIDATES),
    }
}

/// The item, if there is exactly one.
fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// "bytes", "repeated int32", "Status".
fn type_name(field: &FieldDescriptor) -> String {
    let name = match field.kind() {
        Kind::Message(_) if field.is_map() => "map".to_owned(),
        Kind::Message(message) => message.name().to_owned(),
        Kind::Enum(values) => values.name().to_owned(),
        scalar => format!("{scalar:?}"),
    };
    if field.is_list() { format!("repeated {name}") } else { name }
}

/// "content (bytes)".
fn describe(field: &FieldDescriptor) -> String {
    format!("{} ({})", field.name(), type_name(field))
}

/// Whether setting one of the fields clears the other.
fn share_a_oneof(field: &FieldDescriptor, other: &FieldDescriptor) -> bool {
    field != other
        && field.containing_oneof().is_some_and(|oneof| Some(oneof) == other.containing_oneof())
}
