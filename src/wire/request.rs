//! A request's bytes: the constant fields, which are encoded once, and then the data.

use std::ops::Range;
use std::sync::Arc;

use prost_reflect::bytes::Bytes;
use prost_reflect::prost::Message;
use prost_reflect::{
    DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, ReflectMessage, Value,
};
use protobuf::CodedOutputStream;
use protobuf::rt::{WireType, compute_raw_varint64_size};
use serde_json::{Value as Json, json};

use super::{Mismatch, Schema, Settings, describe, list, only, share_a_oneof, type_name};
use crate::text;

const DEFAULT_RECEIVER_ID: i32 = 99;

/// An encoded request, shared by the sender and gRPC.
#[derive(Clone, Debug)]
pub struct Encoded {
    pub buffer: Arc<Vec<u8>>,
    pub range: Range<usize>,
}

/// The bytes that come before the data in an encoded request.
///
/// The messages are written directly behind them, so no encoder has to copy the data.
#[derive(Clone, Debug)]
pub struct Envelope {
    /// The constant fields, then the tag of the data field.
    prefix: Vec<u8>,
}

impl Envelope {
    /// The encoded size of a request with this much data.
    pub fn request_len(&self, data_len: usize) -> usize {
        self.prefix.len() + compute_raw_varint64_size(data_len as u64) as usize + data_len
    }

    pub fn head(&self, data_len: usize) -> Vec<u8> {
        append(self.prefix.clone(), |out| out.write_raw_varint64(data_len as u64))
    }
}

fn append(
    mut bytes: Vec<u8>,
    write: impl FnOnce(&mut CodedOutputStream) -> protobuf::Result<()>,
) -> Vec<u8> {
    let mut out = CodedOutputStream::vec(&mut bytes);
    write(&mut out).and_then(|()| out.flush()).expect("a Vec takes any bytes");
    drop(out);
    bytes
}

/// Which field of the request has the data, and what the others hold.
#[derive(Debug)]
pub struct RequestLayout {
    data_field: FieldDescriptor,
    constants: DynamicMessage,
    /// "name = value", also for a zero, which proto3 leaves off the wire.
    shown_constants: Vec<String>,
}

impl RequestLayout {
    pub(super) fn new(
        schema: &Schema,
        request: &MessageDescriptor,
        settings: &Settings,
    ) -> Result<Self, Mismatch> {
        let name = format!("{} in {}", request.name(), schema.name());
        let data_field = select_data_field(request, settings.data_field.as_deref(), &name)?;
        let mut constants = Vec::new();
        for (key, value) in &settings.fields {
            let field = request.get_field_by_name(key).or(request.get_field_by_json_name(key));
            let field = field.ok_or_else(|| {
                let others = request.fields().filter(|field| *field != data_field);
                let what = format!("a field of {name}");
                Mismatch::choose("fields", Some(key), &what, others.map(|field| describe(&field)))
            })?;
            constants.push(Constant { setting: "fields", field, value: value.clone() });
        }
        constants.extend(receiver(request, settings, &constants, &name)?);

        let mut layout = Self {
            data_field,
            constants: DynamicMessage::new(request.clone()),
            shown_constants: Vec::new(),
        };
        for (index, constant) in constants.iter().enumerate() {
            constant.check_is_free(&layout.data_field, &constants[..index])?;
            layout.set(constant)?;
        }
        let missing = missing_required(&layout.constants);
        let missing = Vec::from_iter(missing.into_iter().filter(|f| *f != layout.data_field));
        if !missing.is_empty() {
            let names = list(missing.iter().map(describe));
            return Err(Mismatch::new("fields", format!("{name} requires a value for {names}")));
        }
        Ok(layout)
    }

    fn set(&mut self, Constant { setting, field, value }: &Constant) -> Result<(), Mismatch> {
        let shown = text::excerpt(&value.to_string());
        let one_field = json!({ field.name(): value });
        let mut parsed = DynamicMessage::deserialize(self.constants.descriptor(), one_field)
            .map_err(|error| {
                let (field, error) = (describe(field), text::excerpt(&error.to_string()));
                Mismatch::new(setting, format!("{shown} does not fit the field {field}: {error}"))
            })?;
        if let Some(value) = parsed.take_field(field) {
            self.constants.set_field(field, value);
        }
        self.shown_constants.push(format!("{} = {shown}", field.name()));
        Ok(())
    }

    pub fn envelope(&self) -> Envelope {
        let write_tag = |out: &mut CodedOutputStream| {
            out.write_tag(self.data_field.number(), WireType::LengthDelimited)
        };
        Envelope { prefix: append(self.constants.encode_to_vec(), write_tag) }
    }

    /// The data in an encoded request, as a Core reads it.
    pub fn data_of(&self, request: Vec<u8>) -> Result<Bytes, String> {
        let descriptor = self.constants.descriptor();
        let name = descriptor.name();
        let mut message = DynamicMessage::decode(descriptor.clone(), Bytes::from(request))
            .map_err(|error| format!("it is not a {name}: {error}"))?;
        let value = match message.take_field(&self.data_field) {
            Some(Value::List(values)) => only(values.into_iter()),
            value => value,
        };
        match value {
            Some(Value::Bytes(bytes)) => Ok(bytes),
            Some(Value::String(text)) => Ok(text.into()),
            _ => Err(format!("{name}.{} is empty", self.data_field.name())),
        }
    }

    /// "Chunk: the samples in content (bytes, field 4), source = "hall-3"".
    pub fn describe(&self) -> String {
        let field = &self.data_field;
        let (name, kind, number) = (field.name(), type_name(field), field.number());
        let data = format!("the samples in {name} ({kind}, field {number})");
        let parts = [&[data], self.shown_constants.as_slice()].concat();
        format!("{}: {}", field.parent_message().name(), parts.join(", "))
    }
}

#[cfg(test)]
impl Encoded {
    /// The data in a request of the built-in definition.
    pub fn data(&self) -> Vec<u8> {
        let request = self.buffer[self.range.clone()].to_vec();
        super::Definition::built_in().request.data_of(request).unwrap().into()
    }
}

/// A field that has the same value in every request.
struct Constant {
    setting: &'static str,
    field: FieldDescriptor,
    value: Json,
}

impl Constant {
    fn check_is_free(&self, data_field: &FieldDescriptor, others: &[Self]) -> Result<(), Mismatch> {
        let mut taken = others.iter().map(|other| &other.field).chain([data_field]);
        let name = self.field.name();
        let problem = match taken.find(|f| **f == self.field || share_a_oneof(f, &self.field)) {
            None => return Ok(()),
            Some(_) if self.field == *data_field => format!("{name} carries the samples"),
            Some(field) if *field == self.field => format!("{name} is set twice"),
            Some(field) => format!("{name} is in one oneof with {}, which is in use", field.name()),
        };
        Err(Mismatch::new(self.setting, format!("{problem}; remove it here")))
    }
}

fn select_data_field(
    request: &MessageDescriptor,
    given: Option<&str>,
    name: &str,
) -> Result<FieldDescriptor, Mismatch> {
    let candidates = || request.fields().filter(|f| matches!(f.kind(), Kind::Bytes | Kind::String));
    let selected = match given {
        Some(given) => candidates().find(|field| field.name() == given),
        // A list may be meant for one sample per element, so it has to be named.
        None => only(candidates().filter(|f| f.kind() == Kind::Bytes)).filter(|f| !f.is_list()),
    };
    selected.ok_or_else(|| {
        let what = format!("a bytes or string field of {name}");
        Mismatch::choose("data_field", given, &what, candidates().map(|field| describe(&field)))
    })
}

/// The constant for `grpc.receiver_id`. Its default applies only to a field that is still free.
fn receiver(
    request: &MessageDescriptor,
    settings: &Settings,
    constants: &[Constant],
    name: &str,
) -> Result<Option<Constant>, Mismatch> {
    let named = request.get_field_by_name("receiver_id");
    let field = named.or(request.get_field_by_json_name("receiverId"));
    let is_set =
        |field: &FieldDescriptor| constants.iter().any(|constant| constant.field == *field);
    let value = match (&field, &settings.receiver_id) {
        (_, Some(given)) => given.clone(),
        (Some(field), None) if !is_set(field) => DEFAULT_RECEIVER_ID.into(),
        (_, None) => return Ok(None),
    };
    let field = field.ok_or_else(|| {
        let fields = list(request.fields().map(|field| describe(&field)));
        let problem = format!(
            "{name} has no field receiver_id; remove this key, and use grpc.fields for any of: \
             {fields}"
        );
        Mismatch::new("receiver_id", problem)
    })?;
    let value = match (field.kind(), value) {
        (Kind::String, Json::Number(number)) => number.to_string().into(),
        (_, value) => value,
    };
    Ok(Some(Constant { setting: "receiver_id", field, value }))
}

/// The `required` fields of proto2 that have no value, at any depth. A Core cannot read a request
/// without them.
fn missing_required(message: &DynamicMessage) -> Vec<FieldDescriptor> {
    fn inside(value: &Value) -> Vec<FieldDescriptor> {
        match value {
            Value::Message(message) => missing_required(message),
            Value::List(values) => values.iter().flat_map(inside).collect(),
            Value::Map(entries) => entries.values().flat_map(inside).collect(),
            _ => Vec::new(),
        }
    }

    let descriptor = message.descriptor();
    let own = descriptor.fields().filter(|field| field.is_required() && !message.has_field(field));
    own.chain(message.fields().flat_map(|(_, value)| inside(value))).collect()
}
