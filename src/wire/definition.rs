//! The method that HSP calls, and how it uses the method's request and response.

use std::fmt;

use prost_reflect::MethodDescriptor;
use serde_json::{Map, Value as Json};

use super::request::RequestLayout;
use super::response::ResponseLayout;
use super::{Mismatch, Schema, only};
use crate::text;

/// The `grpc` settings that refer to the definition. `None` means that a key is not set.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub method: Option<String>,
    pub data_field: Option<String>,
    pub receiver_id: Option<Json>,
    pub fields: Map<String, Json>,
    pub code_field: Option<String>,
    pub accepted_codes: Option<Vec<Json>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Unary,
    ClientStreaming,
    Bidirectional,
}

#[derive(Debug)]
pub struct Definition {
    schema: Schema,
    /// `/package.Service/Method`.
    pub method: String,
    pub shape: Shape,
    pub request: RequestLayout,
    pub response: ResponseLayout,
}

impl Definition {
    pub fn new(schema: Schema, settings: &Settings) -> Result<Self, Vec<Mismatch>> {
        let method = select_method(&schema, settings.method.as_deref()).map_err(|m| vec![m])?;
        let shape = shape_of(&method).map_err(|m| vec![m])?;
        let request = RequestLayout::new(&schema, &method.input(), settings);
        let response = ResponseLayout::new(&schema, &method.output(), settings);
        match (request, response) {
            (Ok(request), Ok(response)) => {
                Ok(Self { schema, method: path_of(&method), shape, request, response })
            }
            (request, response) => Err(request.err().into_iter().chain(response.err()).collect()),
        }
    }

    pub fn built_in() -> Self {
        Self::new(Schema::built_in(), &Settings::default()).expect("it needs no setting")
    }

    /// Where the definition comes from.
    pub fn origin(&self) -> String {
        match &self.schema.path {
            Some(path) => path.display().to_string(),
            None => "built in (set grpc.proto_file to the Core's own file)".to_owned(),
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Unary => "unary",
            Self::ClientStreaming => "client-streaming",
            Self::Bidirectional => "bidirectional",
        })
    }
}

fn path_of(method: &MethodDescriptor) -> String {
    format!("/{}/{}", method.parent_service().full_name(), method.name())
}

fn select_method(schema: &Schema, given: Option<&str>) -> Result<MethodDescriptor, Mismatch> {
    let services = schema.file.parent_pool().services();
    let methods = Vec::from_iter(services.flat_map(|service| Vec::from_iter(service.methods())));
    let selected = match given {
        Some(given) => methods.iter().find(|method| path_of(method) == given),
        None => only(methods.iter().filter(|method| method.parent_file() == schema.file)),
    };
    selected.cloned().ok_or_else(|| match given {
        Some(given) if schema.path.is_none() => {
            let problem = format!(
                "not set, but grpc.method is \"{}\", whose fields HSP does not know; set it to \
                 the Core's .proto file",
                text::excerpt(given)
            );
            Mismatch::new("proto_file", problem)
        }
        _ if methods.is_empty() => {
            let problem =
                format!("{} has no method; name the file with the service", schema.name());
            Mismatch::new("proto_file", problem)
        }
        _ => {
            let what = format!("a method of {}", schema.name());
            Mismatch::choose("method", given, &what, methods.iter().map(path_of))
        }
    })
}

fn shape_of(method: &MethodDescriptor) -> Result<Shape, Mismatch> {
    match (method.is_client_streaming(), method.is_server_streaming()) {
        (false, false) => Ok(Shape::Unary),
        (true, false) => Ok(Shape::ClientStreaming),
        (true, true) => Ok(Shape::Bidirectional),
        (false, true) => {
            let problem = format!(
                "{} answers one request with a stream, so no single response accepts it; \
                 allowed: a unary, client-streaming or bidirectional method",
                path_of(method)
            );
            Err(Mismatch::new("method", problem))
        }
    }
}
