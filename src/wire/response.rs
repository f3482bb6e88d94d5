//! What a response says about its request.

use prost_reflect::prost::Message;
use prost_reflect::{DynamicMessage, MessageDescriptor, SerializeOptions, Value};

use super::code::{CodeField, for_each_field};
use super::{Mismatch, Schema, Settings};
use crate::text;

const MAX_SHOWN_CHARS: usize = 1000;
/// Decoding costs many times a response's size in memory, and only its start is shown.
const MAX_DECODED_BYTES: usize = 256 * 1024;

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Accepted,
    /// With the whole response as text.
    Refused(String),
}

/// Which field of the response has the code, and which codes accept.
#[derive(Debug)]
pub struct ResponseLayout {
    response: MessageDescriptor,
    /// `None` for a response with no fields, which accepts by arriving.
    code: Option<(CodeField, Vec<Value>)>,
    /// The built-in definition is only an assumption about the Core, which any other field
    /// disproves. With the Core's own file, such a field comes from a newer version.
    refuses_unknown_fields: bool,
}

impl ResponseLayout {
    pub(super) fn new(
        schema: &Schema,
        response: &MessageDescriptor,
        settings: &Settings,
    ) -> Result<Self, Mismatch> {
        let is_built_in = schema.path.is_none();
        let name = format!("{} in {}", response.name(), schema.name());
        let code = if response.fields().len() > 0 {
            let field = CodeField::select(response, settings.code_field.as_deref(), &name)?;
            let accepted = accepted_codes(&field, settings, is_built_in)?;
            Some((field, accepted))
        } else if settings.code_field.is_some() || settings.accepted_codes.is_some() {
            let setting =
                if settings.code_field.is_some() { "code_field" } else { "accepted_codes" };
            let problem = format!("{name} has no fields, so any response accepts; remove this key");
            return Err(Mismatch::new(setting, problem));
        } else {
            None
        };
        Ok(Self { response: response.clone(), code, refuses_unknown_fields: is_built_in })
    }

    /// An error means that the response does not fit the definition, and says nothing.
    pub fn verdict(&self, response: &[u8]) -> Result<Verdict, String> {
        self.judge(response).map_err(|fault| {
            let (name, shown) = (self.response.name(), as_bytes(response));
            let advice = if self.refuses_unknown_fields {
                "set grpc.proto_file to the Core's .proto file"
            } else {
                "check that grpc.proto_file is the file that the Core was built from"
            };
            format!("its response {shown} is not a {name} ({fault}); {advice}")
        })
    }

    fn judge(&self, response: &[u8]) -> Result<Verdict, String> {
        for_each_field(response, |number, _, _| {
            if self.refuses_unknown_fields && self.response.get_field(number).is_none() {
                return Err(format!("that has no field {number}"));
            }
            Ok(false)
        })?;
        let Some((field, accepted)) = &self.code else { return Ok(Verdict::Accepted) };
        Ok(match field.read(response)? {
            Some(code) if accepted.contains(&code) => Verdict::Accepted,
            Some(_) => Verdict::Refused(self.show(response)),
            None => Verdict::Refused(format!("{} (no {})", self.show(response), field.name())),
        })
    }

    /// As JSON, and as bytes where that does not show all of it.
    fn show(&self, response: &[u8]) -> String {
        let decode = || DynamicMessage::decode(self.response.clone(), response).ok();
        let message = (response.len() <= MAX_DECODED_BYTES).then(decode).flatten();
        let is_known = message.iter().all(|message| message.unknown_fields().next().is_none());
        let shown = match message.as_ref().and_then(as_json) {
            Some(json) if is_known => json,
            Some(json) => format!("{json} in the bytes {}", as_bytes(response)),
            None => as_bytes(response),
        };
        text::shorten(&shown, MAX_SHOWN_CHARS)
    }

    /// An encoded response with this verdict, for `hsp sink`. Some definitions have no refusal.
    pub fn example(&self, accepts: bool) -> Option<Vec<u8>> {
        let mut response = DynamicMessage::new(self.response.clone());
        let Some((field, accepted)) = &self.code else { return accepts.then(Vec::new) };
        let mut codes = accepted.iter().cloned().chain(field.examples());
        field.write(&mut response, codes.find(|code| accepted.contains(code) == accepts)?);
        Some(response.encode_to_vec())
    }

    /// "Answer: accepts if status is ACCEPTED".
    pub fn describe(&self) -> String {
        let name = self.response.name();
        let Some((field, accepted)) = &self.code else {
            return format!("{name}: has no fields, so any response accepts");
        };
        let codes = Vec::from_iter(accepted.iter().map(|code| field.show(code))).join(" or ");
        format!("{name}: accepts if {} is {codes}", field.name())
    }
}

fn accepted_codes(
    field: &CodeField,
    settings: &Settings,
    is_built_in: bool,
) -> Result<Vec<Value>, Mismatch> {
    let mismatch = |found| Mismatch::new("accepted_codes", format!("{found} {}", field.allowed()));
    let codes = match &settings.accepted_codes {
        Some(codes) => codes.as_slice(),
        None if is_built_in => &[0.into()],
        None => return Err(mismatch("not set, and HSP does not guess; list".to_owned())),
    };
    let parse = |code: &serde_json::Value| {
        let found = || format!("found {}; allowed:", text::excerpt(&code.to_string()));
        field.parse(code).ok_or_else(|| mismatch(found()))
    };
    codes.iter().map(parse).collect()
}

fn as_bytes(response: &[u8]) -> String {
    let start = &response[..response.len().min(MAX_SHOWN_CHARS)];
    text::shorten(&format!("\"{}\"", start.escape_ascii()), MAX_SHOWN_CHARS)
}

fn as_json(message: &DynamicMessage) -> Option<String> {
    let options = SerializeOptions::new()
        .skip_default_fields(false)
        .use_proto_field_name(true)
        .stringify_64_bit_integers(false);
    let mut json = serde_json::Serializer::new(Vec::new());
    message.serialize_with_options(&mut json, &options).ok()?;
    String::from_utf8(json.into_inner()).ok()
}
