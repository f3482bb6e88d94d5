//! The field of a response that says whether the Core has accepted the request.

use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, Value};
use protobuf::CodedInputStream;
use protobuf::rt::{WireType, skip_field_for_tag};
use serde_json::Value as Json;

use super::{Mismatch, list, only, share_a_oneof, type_name};
use crate::text;

const WIRE_TYPE_BITS: u32 = 3;

#[derive(Debug)]
pub struct CodeField {
    /// The message fields that lead to a nested code, such as `status` for `status.code`.
    parents: Vec<FieldDescriptor>,
    field: FieldDescriptor,
}

impl CodeField {
    pub fn select(
        response: &MessageDescriptor,
        given: Option<&str>,
        name: &str,
    ) -> Result<Self, Mismatch> {
        let selected = match given {
            Some(given) => Self::find(response, given),
            None => only(Self::all_in(response).filter(|code| code.field.kind() != Kind::String)),
        };
        selected.ok_or_else(|| {
            let nested = response.fields().flat_map(|parent| {
                let codes = message_in(&parent).map(|inner| Vec::from_iter(Self::all_in(&inner)));
                let codes = codes.into_iter().flatten();
                codes.map(move |code| Self { parents: vec![parent.clone()], ..code })
            });
            let candidates = Self::all_in(response).chain(nested);
            let shown = |code: Self| format!("{} ({})", code.name(), type_name(&code.field));
            let what = format!("an integer, enum, bool or string field of {name}");
            Mismatch::choose("code_field", given, &what, candidates.map(shown))
        })
    }

    fn all_in(message: &MessageDescriptor) -> impl Iterator<Item = Self> {
        message.fields().filter(can_be_a_code).map(|field| Self { parents: Vec::new(), field })
    }

    fn find(response: &MessageDescriptor, path: &str) -> Option<Self> {
        let mut names = path.split('.');
        let (mut parents, mut field) = (Vec::new(), response.get_field_by_name(names.next()?)?);
        for name in names {
            let inner = message_in(&field)?.get_field_by_name(name)?;
            parents.push(std::mem::replace(&mut field, inner));
        }
        can_be_a_code(&field).then_some(Self { parents, field })
    }

    pub fn name(&self) -> String {
        let path = self.parents.iter().chain([&self.field]);
        Vec::from_iter(path.map(FieldDescriptor::name)).join(".")
    }

    /// What `accepted_codes` may hold.
    pub fn allowed(&self) -> String {
        let values = match self.field.kind() {
            Kind::Enum(values) => {
                list(values.values().map(|value| format!("\"{}\"", value.name())))
            }
            Kind::Bool => "true, false".to_owned(),
            Kind::String => "strings".to_owned(),
            integer => format!("whole numbers that fit {integer:?}"),
        };
        format!("the values of {} that mean acceptance, from: {values}", self.name())
    }

    /// An element of `accepted_codes`, if it is a value of this field.
    pub fn parse(&self, code: &Json) -> Option<Value> {
        Some(match (self.field.kind(), code) {
            (Kind::Enum(values), Json::String(name)) => {
                Value::EnumNumber(values.get_value_by_name(name)?.number())
            }
            (Kind::Enum(values), _) => {
                Value::EnumNumber(values.get_value(code.as_i64()?.try_into().ok()?)?.number())
            }
            (kind, _) => match kind.default_value() {
                Value::I32(_) => Value::I32(code.as_i64()?.try_into().ok()?),
                Value::I64(_) => Value::I64(code.as_i64()?),
                Value::U32(_) => Value::U32(code.as_u64()?.try_into().ok()?),
                Value::U64(_) => Value::U64(code.as_u64()?),
                Value::Bool(_) => Value::Bool(code.as_bool()?),
                _ => Value::String(code.as_str()?.to_owned()),
            },
        })
    }

    pub fn show(&self, code: &Value) -> String {
        let name = || self.field.kind().as_enum()?.get_value(code.as_enum_number()?);
        name().map_or_else(|| text::excerpt(&code.to_string()), |value| value.name().to_owned())
    }

    /// A few values of this field, in the order in which `hsp sink` tries them for a refusal.
    pub fn examples(&self) -> Vec<Value> {
        if let Kind::Enum(values) = self.field.kind() {
            // By convention, the lowest value means "not set".
            let numbers = Vec::from_iter(values.values().map(|value| value.number()));
            return numbers.into_iter().rev().map(Value::EnumNumber).collect();
        }
        let codes = [1.into(), 0.into(), false.into(), true.into(), "refused".into()];
        codes.iter().filter_map(|code| self.parse(code)).collect()
    }

    pub fn write(&self, response: &mut DynamicMessage, code: Value) {
        let message = self.parents.iter().fold(response, |message, parent| {
            message.get_field_mut(parent).as_message_mut().expect("a parent is a message")
        });
        message.set_field(&self.field, code);
    }

    /// The code in an encoded response, or `None` if the Core has not set it.
    pub fn read(&self, response: &[u8]) -> Result<Option<Value>, String> {
        let mut message = response.to_vec();
        for parent in &self.parents {
            let parts = values_of(parent, &message, |input| input.read_bytes())?;
            if parts.is_empty() {
                return Ok(None);
            }
            // The parts of a message merge.
            message = parts.concat();
        }
        let field = &self.field;
        let last = values_of(field, &message, |input| read_scalar(&field.kind(), input))?.pop();
        // An absent field has a value only where the definition gives it one: the zero that proto3
        // leaves off the wire, or a `[default = ...]`. An `optional` or a `oneof` can be unset.
        let declares_default = field.field_descriptor_proto().default_value.is_some();
        let has_default =
            !field.supports_presence() || declares_default && field.containing_oneof().is_none();
        Ok(last.or_else(|| has_default.then(|| field.default_value())))
    }
}

fn can_be_a_code(field: &FieldDescriptor) -> bool {
    !field.is_list()
        && !matches!(field.kind(), Kind::Float | Kind::Double | Kind::Bytes | Kind::Message(_))
}

fn message_in(field: &FieldDescriptor) -> Option<MessageDescriptor> {
    let is_single = !(field.is_list() || field.is_map() || field.is_group());
    field.kind().as_message().filter(|_| is_single).cloned()
}

/// Calls `visit` with the number of each field in an encoded message. It returns whether it has
/// read the value.
pub fn for_each_field(
    message: &[u8],
    mut visit: impl FnMut(u32, Option<WireType>, &mut CodedInputStream) -> Result<bool, String>,
) -> Result<(), String> {
    let mut input = CodedInputStream::from_bytes(message);
    while let Some(tag) = input.read_raw_tag_or_eof().map_err(malformed)? {
        let wire_type = WireType::new(tag % (1 << WIRE_TYPE_BITS));
        if !visit(tag >> WIRE_TYPE_BITS, wire_type, &mut input)? {
            skip_field_for_tag(tag, &mut input).map_err(malformed)?;
        }
    }
    Ok(())
}

/// Each occurrence of `field` in an encoded message, since the last other member of its `oneof`.
fn values_of<T>(
    field: &FieldDescriptor,
    message: &[u8],
    read: impl Fn(&mut CodedInputStream) -> protobuf::Result<T>,
) -> Result<Vec<T>, String> {
    let mut values = Vec::new();
    for_each_field(message, |number, wire_type, input| {
        if number != field.number() {
            let other = field.parent_message().get_field(number);
            if other.is_some_and(|other| share_a_oneof(field, &other)) {
                values.clear();
            }
            return Ok(false);
        }
        // A generated decoder would skip such a field, and then read the code as 0.
        if wire_type != WireType::new(field.kind().wire_type() as u32) {
            return Err(format!("its field {number} is not of the type {}", type_name(field)));
        }
        values.push(read(input).map_err(malformed)?);
        Ok(true)
    })?;
    Ok(values)
}

fn read_scalar(kind: &Kind, input: &mut CodedInputStream) -> protobuf::Result<Value> {
    Ok(match kind {
        Kind::Int32 => Value::I32(input.read_int32()?),
        Kind::Sint32 => Value::I32(input.read_sint32()?),
        Kind::Sfixed32 => Value::I32(input.read_sfixed32()?),
        Kind::Int64 => Value::I64(input.read_int64()?),
        Kind::Sint64 => Value::I64(input.read_sint64()?),
        Kind::Sfixed64 => Value::I64(input.read_sfixed64()?),
        Kind::Uint32 => Value::U32(input.read_uint32()?),
        Kind::Fixed32 => Value::U32(input.read_fixed32()?),
        Kind::Uint64 => Value::U64(input.read_uint64()?),
        Kind::Fixed64 => Value::U64(input.read_fixed64()?),
        Kind::Bool => Value::Bool(input.read_bool()?),
        Kind::Enum(_) => Value::EnumNumber(input.read_int32()?),
        _ => Value::String(input.read_string()?),
    })
}

fn malformed(error: protobuf::Error) -> String {
    format!("it is not a protobuf message: {error}")
}
